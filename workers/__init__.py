"""Background work: following the store, writing lists and retraining."""
