"""The versions of stored lists, and the search for withheld items, on a real Redis."""

import asyncio
import contextlib
import random
import struct

import pytest

from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Entry, ItemList
from matinee.store.connection import Connection
from matinee.store.database import Store, StoreSchema
from matinee.workers.scheduler import ListSet
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_lists import Overtaken, ShardLists
from matinee.workers.snapshot import empty_applier


@pytest.fixture(params=["redis_url", "redis_cluster_url"], ids=["single", "cluster"])
def run(request, namespace):
    url = request.getfixturevalue(request.param)

    async def with_store(action):
        redis = Connection(url)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(redis.close)
            await action(await Store.open(redis, namespace, 2))

    return lambda action: asyncio.run(with_store(action))


def listing(*items):
    return ItemList([Entry(item, 1.0, None) for item in items], "test", 0, 0.0)


async def versions(store):
    names = await store.redis.scan(store.keys.all_list_versions)
    fields = [field for name in names for field in await store.redis.call("HKEYS", name)]
    return [field for field in fields if field != b"shards"]


def test_a_removed_list_leaves_no_id_and_cannot_be_put_back(run):
    async def check(store):
        lists, keys = store.lists, [store.keys.user_lists + b"u%d" % n for n in range(50)]
        await lists.write([(key, 5, listing("a")) for key in keys[:40]], 100)
        await lists.write([(key, 6, None) for key in keys], 100)
        assert set(await versions(store)) == {b"0", b"1"}
        for position, now in (5, 200), (6, 99):
            assert (await lists.write([(key, position, listing("a")) for key in keys], now)).missing
            assert not any(await lists.read(keys))
        assert not (await lists.write([(key, 7, listing("b")) for key in keys], 50)).missing
        await lists.write([(key, 6, None) for key in keys], 100)
        assert await lists.read(keys) == [listing("b")] * 50

    run(check)


def test_migrating_drops_the_versions_of_removed_lists_alone(run):
    async def check(store):
        redis, lists = store.redis, store.lists
        kept, gone = store.keys.user_lists + b"kept", store.keys.item_lists + b"gone"
        await lists.write([(kept, 5, listing("a"))], 100)
        hash_ = store.keys.list_versions(redis.slot(gone))
        await redis.call("HSET", hash_, gone, struct.pack("<dd", 9, 100))
        for _ in range(2):
            await lists.migrate()
            assert set(await versions(store)) == {kept, b"%d" % store.keys.shard(b"gone")}
        await lists.write([(kept, 4, listing("old")), (gone, 8, listing("old"))], 200)
        assert await lists.read([kept, gone]) == [listing("a"), None]

    run(check)


def catalogue_view(size):
    settings, facts, rng = WorkerSettings(), StoreSchema(None, {}), random.Random(0)
    serving = ServingState(empty_applier(settings, facts), facts, settings)
    serving.positions = [1, 1, 1, 1]
    serving.state.put_items(
        [Item(f"i{n}", attributes={"tags": rng.sample("abcdefghijkl", 3)}) for n in range(size)]
    )
    return serving


def test_a_search_finds_exactly_the_holders_and_reads_only_others_lists(run):
    async def check(store):
        serving, read, reads = catalogue_view(120), store.lists.read, []
        keys = [store.keys.item_lists + item.encode() for item in serving.state.items.ids]
        store.lists.read = lambda wanted: reads.extend(wanted) or read(wanted)
        earlier, held = (ShardLists(store, serving, frozenset({0, 1}), 5) for _ in range(2))
        for writer, items in (earlier, range(120)), (held, range(50)):
            await writer.write(ListSet(items=set(items)))
            await writer.flush()

        async def hide(item):
            """The number of lists that the search read."""
            serving.state.put_items([Item(item, hidden=True)])
            holders = {
                number
                for number, stored in enumerate(await read(keys))
                if item in [entry.item for entry in stored.items]
            }
            found = ListSet()
            reads.clear()
            async for lists in held.search():
                found |= lists
            assert holders and found.items == holders
            await held.write(found)
            await held.flush()
            return len(reads)

        async def first_of(number):
            return (await read(keys))[number].items[0].item

        assert await hide(await first_of(100)) == 70
        assert await hide(await first_of(0)) == 0
        await store.lists.write([(keys[3], 99, listing("i119"))], 0)
        assert await hide("i119") == 120

    run(check)


def test_a_holder_learns_that_a_list_was_not_created(run):
    async def check(store):
        serving = catalogue_view(3)
        await store.lists.write([(store.keys.item_lists + b"i0", 99, None)], 0)
        held = ShardLists(store, serving, frozenset({0, 1}), 5)
        await held.write(ListSet(items={0}))
        with pytest.raises(Overtaken):
            await held.flush()

    run(check)
