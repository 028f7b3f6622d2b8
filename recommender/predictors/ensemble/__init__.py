"""The most accurate predictor: factors, a Gaussian process for each user, and a stacked network."""
