"""Predictors that publish next to nothing, and read everyone's current ratings when asked."""
