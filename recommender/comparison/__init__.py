"""Scoring the rating predictors against each other, offline. Start at `study.compare`."""
