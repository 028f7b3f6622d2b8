"""Learning a model from the store's own history.

history   every kept event in time order, and a state that lives through them again
samples   what the ranker saw before each of the user's picks
network   fitting the blend to those
trial     scoring the new model beside the one in use
trainer   the steps in order
"""

from matinee.recommender.learning.trainer import Outcome, train

__all__ = ["Outcome", "train"]
