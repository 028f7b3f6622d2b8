"""Ask for a fresh list over Kafka: python ask_lookup_agent.py USER"""

import json
import os
import sys
import time
import uuid

from confluent_kafka import Consumer, Producer, TopicPartition

NAMESPACE = os.getenv("MATINEE_NAMESPACE", "matinee")
KAFKA = {"bootstrap.servers": os.getenv("MATINEE_KAFKA", "127.0.0.1:9092")}
REPLIES = f"{NAMESPACE}.replies"

# Note where the replies end before asking, so that a quick answer cannot be missed.
consumer = Consumer(KAFKA | {"group.id": "example", "enable.auto.commit": False})
_, end = consumer.get_watermark_offsets(TopicPartition(REPLIES, 0), timeout=30)
consumer.assign([TopicPartition(REPLIES, 0, end)])

# Any field of a query can go here: `where`, `exclude`, `diversity`, `explain`, ...
request = {"id": uuid.uuid4().hex, "user": sys.argv[1], "n": 5}
producer = Producer(KAFKA)
producer.produce(f"{NAMESPACE}.requests", json.dumps(request))
producer.flush(timeout=30)

reply, deadline = {"error": "No reply came: are the agents running?"}, time.monotonic() + 30
while time.monotonic() < deadline:
    message = consumer.poll(1)
    if message is not None and message.key() == request["id"].encode():
        reply = json.loads(message.value())
        break
consumer.close()

if "error" in reply:
    sys.exit(reply["error"])
for entry in reply["items"]:
    print(f"{entry['score']:.3f}  {entry['title'] or entry['item']}")
