"""Surprise's SVD beside matinee's, on one split: python from_surprise.py ratings.csv

The file has a header, then user,item,rating,timestamp, with ratings from 0.5 to 5.
"""

import math
import sys

from surprise import SVD, Dataset, Reader, accuracy
from surprise.model_selection import train_test_split

from matinee import Recommender

reader = Reader(
    line_format="user item rating timestamp", sep=",", rating_scale=(0.5, 5), skip_lines=1
)
data = Dataset.load_from_file(sys.argv[1], reader)
trainset, testset = train_test_split(
    data, test_size=min(500, len(data.raw_ratings) // 5), random_state=0
)

# Surprise: fit, then predict.
predictions = SVD(random_state=0).fit(trainset).test(testset)
print(f"Surprise RMSE {accuracy.rmse(predictions, verbose=False):.3f}")

# matinee: the same. `fit` also takes a path or a data frame.
held_out = {(user, item) for user, item, _ in testset}
events = [
    {"user": user, "item": item, "rating": rating, "timestamp": int(timestamp)}
    for user, item, rating, timestamp in data.raw_ratings
    if (user, item) not in held_out
]
model = Recommender().fit(events)
errors = [model.predict(user, item, "svd").rating - rating for user, item, rating in testset]
print(f"matinee RMSE {math.sqrt(sum(error**2 for error in errors) / len(errors)):.3f}")

# In place of predicting the whole anti-testset and sorting it:
user = testset[0][0]
print(f"For user {user}: {', '.join(entry.item for entry in model.recommend(user, n=5).items)}")
