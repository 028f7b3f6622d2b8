"""Surprise's SVD beside matinee's, on one split: python from_surprise.py ratings.csv

The file has a header, then user,item,rating,timestamp, with ratings from 0.5 to 5.
"""

import math
import os
import sys

import httpx
from surprise import SVD, Dataset, Reader, accuracy
from surprise.model_selection import train_test_split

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

# matinee: send the ratings, retrain, then predict.
key = os.getenv("MATINEE_API_KEY")
matinee = httpx.Client(
    base_url=os.getenv("MATINEE_URL", "http://127.0.0.1:8400"),
    headers={"Authorization": f"Bearer {key}"} if key else {},
    timeout=None,
)


def get(path, **query):
    return matinee.get(path, params=query).raise_for_status().json()


held_out = {(user, item) for user, item, _ in testset}
events = [
    {"user": user, "item": item, "rating": rating, "timestamp": int(timestamp)}
    for user, item, rating, timestamp in data.raw_ratings
    if (user, item) not in held_out
]
for start in range(0, len(events), 10_000):
    matinee.post("/v1/events", json=events[start : start + 10_000]).raise_for_status()
matinee.post("/v1/retrain").raise_for_status()

errors = [
    get("/v1/predict", user=user, item=item, method="svd")["rating"] - rating
    for user, item, rating in testset
]
print(f"matinee RMSE {math.sqrt(sum(error**2 for error in errors) / len(errors)):.3f}")

# In place of predicting the whole anti-testset and sorting it:
user = testset[0][0]
found = get("/v1/recommendations", user=user, n=5)
print(f"For user {user}: {', '.join(entry['item'] for entry in found['items'])}")
