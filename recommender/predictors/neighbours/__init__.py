"""Predictors that store at most item biases, and read everyone's current ratings when asked."""
