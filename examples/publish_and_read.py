"""Publish ratings to Kafka with confluent-kafka, and read a list from Redis with redis-py."""

import json
import os
import sys
import time

import redis
from confluent_kafka import Producer

NAMESPACE = os.getenv("MATINEE_NAMESPACE", "matinee")
producer = Producer({"bootstrap.servers": os.getenv("MATINEE_KAFKA", "127.0.0.1:9092")})
store = redis.Redis.from_url(os.getenv("MATINEE_REDIS", "redis://127.0.0.1:6379"))

TITLES = {"alien": "Alien", "aliens": "Aliens", "the-thing": "The Thing"}
RATINGS = [
    ("fan-1", "alien", 5),
    ("fan-1", "aliens", 4.5),
    ("fan-2", "alien", 4),
    ("fan-2", "aliens", 5),
    ("fan-2", "the-thing", 4),
    ("newcomer", "alien", 5),
]

for item, title in TITLES.items():
    producer.produce(f"{NAMESPACE}.items", json.dumps({"item": item, "title": title}))
for user, item, rating in RATINGS:
    event = {"user": user, "item": item, "rating": rating}
    # Any key gives the same lists. The user's id is the fastest.
    producer.produce(f"{NAMESPACE}.ratings", json.dumps(event), key=user)
if producer.flush(timeout=30):
    sys.exit("Kafka did not take the records.")

# Only this script has to wait, as it asks in the same instant that it rates.
for _ in range(300):
    if store.exists(f"{NAMESPACE}:recs:newcomer"):
        break
    time.sleep(0.1)

# All that a site needs: the user's own list, or else the one for everybody.
raw = store.get(f"{NAMESPACE}:recs:newcomer") or store.get(f"{NAMESPACE}:trending")
if raw is None:
    sys.exit("There are no lists: is `matinee serve` running on these servers?")
for entry in json.loads(raw)["items"][:5]:
    print(f"{entry['score']:.3f}  {entry['title'] or entry['item']}")
