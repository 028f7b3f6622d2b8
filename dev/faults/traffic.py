"""A steady, seeded load from another client than the service's own."""

import json
import random
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from confluent_kafka import Producer

from dev.faults.households import household
from dev.faults.ledger import Event, Ledger
from matinee.recommender.schema.errors import MatineeError
from matinee.streams.broker import Topics

_FIRST_TIME_MS = 1_600_000_000_000
_EVENTS_PER_USER, _EVENTS_PER_ITEM = 500, 1000
_LATEST_BY = 5000
_HOUSEHOLD_SHARE, _HOUSEHOLDS_AT_ONCE = 0.25, 20
_TICK_SECONDS = 0.05
_FLUSH_SECONDS = 300


def seeded_events(total: int, seed: int) -> Iterator[Event]:
    """Ratings, re-ratings, views, purchases, removals and repeats, a tenth of them late.

    A quarter come from households, many at a time, so that each one's events span some faults.
    """
    rng = random.Random(seed)
    users, items = max(50, total // _EVENTS_PER_USER), item_count(total)
    recent: deque[Event] = deque(maxlen=1000)
    households = [deque[Event]() for _ in range(_HOUSEHOLDS_AT_ONCE)]
    for step in range(total):
        if rng.random() < _HOUSEHOLD_SHARE:
            if not (unsent := rng.choice(households)):
                unsent += household(rng, items, _FIRST_TIME_MS + step * _LATEST_BY)
            yield unsent.popleft()
            continue
        draw = rng.random()
        if recent and draw < 0.03:
            yield rng.choice(recent)
            continue
        # The remainder tells how late an event is, so no two share a time.
        late = rng.randrange(_LATEST_BY) if rng.random() < 0.1 else 0
        event: Event = {"timestamp": _FIRST_TIME_MS + (step - late) * _LATEST_BY + late}
        if recent and draw < 0.18:
            earlier = rng.choice(recent)
            event |= {"user": earlier["user"], "item": earlier.get("item", "m0")}
        else:
            item = int(items * rng.random() ** 2)
            event |= {"user": f"u{rng.randrange(users)}", "item": f"m{item}"}
        if draw < 0.07:
            event["type"] = "unrate"
        elif draw > 0.999:
            event = {"type": "forget", "user": event["user"], "timestamp": event["timestamp"]}
        elif (kind := rng.random()) < 0.15:
            event["type"] = "view" if kind < 0.1 else "purchase"
        else:
            event["rating"] = rng.randint(1, 10) / 2
        recent.append(event)
        yield event


def item_count(events: int) -> int:
    return max(100, events // _EVENTS_PER_ITEM)


class Traffic:
    """Sends events, half of them keyed, and one catalogue patch each second.

    It goes at the rate that would spread those left over `seconds`, and so never runs dry.
    """

    def __init__(self, kafka: str, topics: Topics, total: int, seed: int) -> None:
        self.ledger, self.left, self.seconds, self.poisoned = Ledger(), total, float("inf"), 0
        self._topics, self._events = topics, seeded_events(total, seed)
        self._rng, self._items = random.Random(seed), item_count(total)
        self._probes = count()
        self._undelivered: list[Any] = []
        self._producer = Producer(
            {
                "bootstrap.servers": kafka,
                "enable.idempotence": True,
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 300,
                "topic.metadata.refresh.interval.ms": 1000,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._undelivered.append(error),
                "log_level": 0,
            }
        )
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        for item in range(self._items):
            self._patch(item, title=f"Film {item}", attributes={"genres": [f"g{item % 7}"]})
        self._thread.start()

    def stop(self) -> None:
        self._ending.set()
        self._thread.join()

    def finish(self) -> None:
        """Send the rest at once, and wait for Kafka to acknowledge everything."""
        self._send(self.left)
        if self._producer.flush(_FLUSH_SECONDS) or self._undelivered:
            raise MatineeError(f"Kafka did not take every record: {self._undelivered[:3]}")

    def poison(self, value: bytes | None) -> None:
        self._producer.produce(self._topics.ratings, value)
        self.poisoned += 1

    def probe(self, partition: int) -> str:
        """Send a new user's first rating, and return that user."""
        number = next(self._probes)
        user = f"probe{number}"
        event = {"user": user, "item": "m0", "rating": 4.0, "timestamp": _FIRST_TIME_MS + number}
        self._produce(event, partition=partition)
        return user

    def partitions(self) -> int:
        topic = self._topics.ratings
        return len(self._producer.list_topics(topic, timeout=60).topics[topic].partitions)

    def _run(self) -> None:
        owed, before = 0.0, time.monotonic()
        while not self._ending.wait(_TICK_SECONDS):
            now = time.monotonic()
            owed += self.left / self.seconds * (now - before)
            self._send(int(owed))
            if int(now) != int(before):
                self._patch(self._rng.randrange(self._items), hidden=self._rng.random() < 0.1)
            owed, before = owed % 1, now

    def _send(self, most: int) -> None:
        for event in islice(self._events, most):
            self._produce(event, key=event["user"] if self.left % 2 else None)
            self.left -= 1
        self._producer.poll(0)

    def _produce(self, event: Event, **where: Any) -> None:
        self.ledger.note(event)
        self._producer.produce(self._topics.ratings, json.dumps(event), **where)

    def _patch(self, item: int, **fields: Any) -> None:
        self._producer.produce(self._topics.items, json.dumps({"item": f"m{item}", **fields}))
