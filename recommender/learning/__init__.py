"""Learning a model from the store's own history.

replay      every kept event in time order, and a state that learns them one by one
samples     the features as they stood before each of the user's picks
network     fitting the ranking model to those
validation  scoring the new model beside the one in use
trainer     the steps in order
"""

from matinee.recommender.learning.trainer import TrainingOutcome, train

__all__ = ["TrainingOutcome", "train"]
