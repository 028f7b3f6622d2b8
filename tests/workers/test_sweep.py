"""The background passes: over all stored lists, and over truncated similarity rows."""

import pytest

from matinee.recommender.live.codec import bundle
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.scheduler import ListSet
from matinee.workers.shard_lists import ShardLists
from matinee.workers.sweep import Sweep
from tests.service.support import rating, small_world
from tests.workers.support import append, load, pack, running


async def sweep_of(store, shards):
    events = [rating(f"u{n}", f"m{n % 7}", 4, 1e9) for n in range(10)]
    await append(store, [*events, {"type": "forget", "user": "u0"}])
    serving = (await load(store)).serving
    return serving, Sweep(serving, ShardLists(store, serving, frozenset(shards), 5), 7200)


def finish_pass(sweep):
    seen = sweep.pop(3)
    while sweep.running:
        assert not seen.trending
        lists = sweep.pop(3)
        assert not lists & seen and len(lists.users) + len(lists.items) <= 3
        seen |= lists
    return seen


@pytest.mark.parametrize("shard", [0, 1])
def test_a_pass_covers_each_list_of_its_shards_once(on_store, shard):
    @on_store
    async def check(store):
        serving, sweep = await sweep_of(store, [shard])
        users, items = (
            {n for n, name in enumerate(index.ids) if store.keys.shard(name.encode()) == shard}
            for index in (serving.state.users, serving.state.items)
        )
        assert finish_pass(sweep) == ListSet(users, items, trending=shard == 0)
        assert finish_pass(sweep).users == users - {serving.state.users.numbers["u0"]}


def test_a_pass_starts_with_the_users_who_were_active_last(on_store):
    @on_store
    async def check(store):
        hours = {"early": 1, "latest": 9, "middle": 5, "returned": 0}
        events = [rating(user, "a", 4, 1e9 + 3600 * hour) for user, hour in hours.items()]
        await append(store, [*events, rating("returned", "b", 4, 1e9 + 3600 * 7)])
        serving = (await load(store)).serving
        sweep = Sweep(serving, ShardLists(store, serving, frozenset([0, 1]), 5), 7200)
        order = [serving.state.users.ids[sweep.pop(1).users.pop()] for _ in hours]
        assert order == ["latest", "returned", "middle", "early"]


def test_new_events_wait_for_the_period_and_a_new_model_does_not(on_store):
    @on_store
    async def check(store):
        serving, sweep = await sweep_of(store, [0, 1])
        assert sweep.wait() == 0
        everything = finish_pass(sweep)
        assert sweep.wait() is None
        serving.positions = [position + 1 for position in serving.positions]
        assert 3000 < sweep.wait() <= 3600
        sweep.pop(12)
        serving.use_models(1, {1: serving.engine})
        assert sweep.wait() == 0
        assert finish_pass(sweep).items == everything.items


def test_a_full_pass_leaves_no_similarity_row_outdated(on_store):
    @on_store
    async def check(store):
        events = small_world()[1]
        await append(store, events[::2])
        replica = await load(store, row_size=3)
        state, rows = replica.serving.state, RowRefresher(replica, 3600)
        async with running(rows):
            await rows.full_pass()
            assert len(state.missing_rows()) == 0
            replica.serving.applier.apply(bundle(pack(events[1:100:2]).profiles.items()))
            assert len(state.outdated_rows(drifted_only=False)) > 10
            await rows.full_pass()
            assert len(state.outdated_rows(drifted_only=False)) == 0
