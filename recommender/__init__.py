"""The maths: events, profiles, similarity, predictors and ranking. No I/O and no clock."""
