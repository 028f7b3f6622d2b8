"""A record from a clock that runs ahead keeps one time, whoever reads it and however often."""

import asyncio
import contextlib
import json
import time
from dataclasses import replace

import pytest

from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.live.intake import Record
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE, Scale
from matinee.store.changelog import Behind, Span
from matinee.store.connection import Connection
from matinee.store.database import Store
from matinee.streams.admin import prepare_topics
from matinee.streams.agents import Hooks, Ingest
from matinee.streams.batch import Batch
from matinee.streams.broker import Address, Broker, Topics
from matinee.streams.read_times import ReadTimes
from matinee.streams.validator import EventValidator

AHEAD = int(time.time() + 86_400) * 1000


@pytest.fixture
def run(kafka, redis_url, namespace):
    async def with_servers(action):
        address, topics, redis = Address(kafka), Topics(namespace), Connection(redis_url)
        await prepare_topics(address, topics, 1)
        async with contextlib.AsyncExitStack() as stack:
            broker = Broker(address, topics)
            stack.push_async_callback(redis.close)
            stack.push_async_callback(broker.stop)
            await broker.start()
            await action(await Store.open(redis, namespace, 2), broker)

    return lambda action: asyncio.run(with_servers(action))


def record(offset, rating=4):
    value = json.dumps({"user": "u", "item": f"m{offset}", "rating": rating}).encode()
    return Record(value, AHEAD, 0, offset)


async def ingest(store, broker, *records):
    validator = EventValidator(store, broker, ModelConfig(), DEFAULT_SCALE)
    await validator.declare(DEFAULT_SCALE)
    hooks = Hooks(set, lambda *_: None, lambda _: asyncio.sleep(0))
    spans = [Span(0, records[0].offset, records[-1].offset + 1)]
    batch = Batch(broker.topics.ratings, records, lambda _: None, spans)
    await Ingest(store, broker, validator, hooks).ratings(batch)
    return validator.rules


async def replayed(broker, *records):
    times = ReadTimes(broker)
    await times.load({})
    times.restore(broker.topics.ratings, records)
    return [record.read for record in records]


async def stored_times(store):
    return Unpacked(bundle(await store.profiles.get([b"u"]))).headers["time"].tolist()


def test_an_agent_that_has_lost_its_partition_changes_no_time(run):
    async def check(store, broker):
        await ingest(store, broker, record(0))
        await ingest(store, broker, record(1))
        with contextlib.suppress(Behind):
            await ingest(store, broker, record(0))
        assert await replayed(broker, record(0), record(1)) == await stored_times(store)

    run(check)


def test_a_note_that_a_freeze_delayed_replaces_no_newer_one(run):
    async def check(store, broker):
        for offset, now in (0, 2000), (1, 3000), (0, 1000):
            await ReadTimes(broker).note(broker.topics.ratings, [record(offset)], now)
        assert await replayed(broker, record(0), record(1)) == [2000, 3000]

    run(check)


def test_a_rating_outside_the_scale_keeps_its_first_reading_for_a_rescale(run):
    async def check(store, broker):
        rules = await ingest(store, broker, record(0, rating=9), record(1))
        await replayed(broker, refused := record(0, rating=9))
        wider = replace(rules, scale=Scale(1, 10))
        taken = Unpacked(bundle(wider.pack([refused], AHEAD - 5000).profiles.items()))
        assert taken.headers["time"].tolist() == await stored_times(store)

    run(check)
