"""Learning a model from the store's own history.

replay         every kept event in time order, and a state that learns them one by one
samples        the features as they stood before each of the user's picks
network        fitting the ranking model to those
validation     scoring the new model beside the one in use
ranking_fit    those four in order
predictor_fit  the rating predictors, from all ratings at once or from a stream of them
trainer        the whole training, in bounded memory
"""

from matinee.recommender.learning.trainer import Training, TrainingOutcome, train

__all__ = ["Training", "TrainingOutcome", "train"]
