"""Learning a model from the store's own history.

replay         every kept event in time order, and a state that learns them one by one
tasks          where in it a list is asked for, and the right answers
collection     one pass that gathers `samples`, `type_worth` and `low_ratings`
item_signals   what whole histories, first picks and repeats say of each item
network        fitting a ranking model to samples
validation     scoring the new model beside the one in use
ranking_fit    all of those in order
predictor_fit  the rating predictors, from all ratings at once or from a stream of them
trainer        the whole training, in bounded memory
"""

from matinee.recommender.learning.trainer import Training, TrainingOutcome, train

__all__ = ["Training", "TrainingOutcome", "train"]
