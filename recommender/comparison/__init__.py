"""Scoring the rating predictors against each other, offline.

data      a file's events as ratings, and the ways to split them
metrics   errors, precision and recall
genres    how well a method's top films fit the user's favourite genres
jobs      one method on one split
runner    many jobs on several cores, within the memory that there is
search    settings to try: the grids of `--tune`, and the report's curves
study     a whole comparison
"""
