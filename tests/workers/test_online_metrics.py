"""Which likes are sampled, and which count as hits."""

import time

from matinee.recommender.schema.query import Entry, ItemList
from matinee.workers.online_metrics import OnlineMetrics
from tests.service.support import rating
from tests.workers.support import append, load, pack


async def prepared(store, samples_per_second):
    """The user `known` has rated `seen`, and has `own` on their list. `hot` is trending."""
    await append(store, [rating("known", "seen")])
    lists = {store.keys.trending: "hot", store.keys.user_lists + b"known": "own"}
    writes = [(key, 1, ItemList([Entry(item, 1, None)], "", 0, 0)) for key, item in lists.items()]
    await store.lists.write(writes, 0)
    metrics = OnlineMetrics(store, await load(store), samples_per_second)

    async def observe(*events):
        """The totals so far: likes, hits and trending's hits."""
        if record := await metrics.observe(pack(events)):
            await record()
        hours = await store.quality.hours(time.time())
        names = "events", "hits", "trending_hits"
        return tuple(sum(getattr(hour, name) for hour in hours) for name in names)

    return observe


def test_a_like_is_compared_with_the_list_that_its_user_had(on_store):
    @on_store
    async def check(store):
        observe = await prepared(store, 1000)
        assert await observe(rating("known", "own", 5), rating("known", "hot", 5)) == (1, 1, 0)
        assert await observe(rating("known", "hot", 5)) == (2, 1, 1)
        assert await observe(rating("new", "hot", 5)) == (3, 2, 2)


def test_dislikes_repeats_and_imports_are_not_sampled(on_store):
    @on_store
    async def check(store):
        observe = await prepared(store, 1000)
        assert await observe(rating("known", "own", 1)) == (0, 0, 0)
        assert await observe(rating("known", "seen", 5)) == (0, 0, 0)
        assert await observe(*(rating(f"u{n}", "hot", 5) for n in range(201))) == (0, 0, 0)


def test_sampling_keeps_to_its_rate(on_store):
    @on_store
    async def check(store):
        observe = await prepared(store, 0.001)
        for _ in range(3):
            assert await observe(rating("known", "own", 5)) == (1, 1, 0)
