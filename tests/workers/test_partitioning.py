"""Agents that share the users out give what one process that holds them all does."""

import asyncio
import itertools
import random
from functools import partial

import numpy as np
import pytest

from matinee.recommender.learning import train
from matinee.recommender.live.codec import bundle, link_to
from matinee.recommender.live.partial_index import SUMMED_TOTALS, counts_of
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Query, SimilarQuery
from matinee.recommender.schema.status import Member
from matinee.recommender.serving.engine import Engine
from matinee.store.partial_indexes import PartialIndex, weights
from matinee.workers import large_change, snapshot
from matinee.workers.waiting import until
from tests.service.support import rating, small_world
from tests.workers.support import append, load, processes, stored_items

SHARDS = 6
USERS, ITEMS = [f"u{n}" for n in range(24)], [f"m{n}" for n in range(20)]


def traffic(rng, count):
    """Over some days, with merges and forgets that cross shards."""
    events = []
    for _ in range(count):
        user, guest = rng.sample(USERS, 2)
        kind = rng.choices(["rate", "view", "unrate", "merge", "forget"], [40, 30, 5, 3, 2])[0]
        event = rating(user, rng.choice(ITEMS), rng.choice([1, 4, 5]), 1e9 + rng.randrange(10**6))
        events.append(event | {"type": kind, "from": guest})
    return events


def counts(state):
    numbers = state.items.find(ITEMS)
    state.trends()
    return (counts_of(state.ranked, numbers) * (numbers >= 0)[:, None]).tolist()


def scores(found):
    return {entry.item: pytest.approx(entry.score, rel=1e-4) for entry in found.items}


async def assert_like_one_process(store, process):
    whole, serving = (await load(store)).serving, process.replica.serving
    assert counts(serving.state) == counts(whole.state)
    assert [serving.state.totals[n] for n in SUMMED_TOTALS] == [
        whole.state.totals[n] for n in SUMMED_TOTALS
    ]
    for user in USERS:
        history = await serving.answer(lambda user=user: serving.history(user, 99), [user])
        assert history == whole.history(user, 99)
        fresh = await serving.fresh_list(Query(user=user, n=20))
        assert {e.item: e.score for e in fresh.items} == scores(
            whole.recommend(Query(user=user, n=20))
        )
        (stored,) = await store.lists.read([store.keys.user_lists + user.encode()])
        assert bool(stored) == bool(history[0])
    for item in ITEMS:
        found = await serving.answer(
            lambda i=item: serving.engine.similar(SimilarQuery(i, "ratings", n=20))
        )
        assert {e.item: e.score for e in found.items} == scores(
            whole.engine.similar(SimilarQuery(item, "ratings", n=20))
        )


@pytest.mark.parametrize("seed", range(3))
def test_agents_that_come_and_go_give_the_result_of_one_process(on_shards, seed):
    @on_shards(SHARDS)
    async def check(store):
        rng = random.Random(seed)
        async with processes(store) as start:
            api, agents = await start("api"), [await start("agents")]
            for step in *rng.sample(["join", "join", "leave"], 2), "join", "leave":
                await append(store, traffic(rng, 60))
                if step == "join" or len(agents) == 1:
                    agents.append(await start("agents"))
                else:
                    await agents.pop(rng.randrange(len(agents))).stop()
                for event in traffic(rng, 20):
                    await append(store, [event])
                await api.balanced(agents)
                await assert_like_one_process(store, rng.choice([api, *agents]))
            await assert_like_one_process(store, api)
            assert (await api.auditor.audit(repair=False)).differences == []
            held = sum(agent.replica.serving.state.own.totals["events"] for agent in agents)
            assert held == api.replica.serving.state.totals["events"] > 0
            assert len(api.replica.serving.state.users) == 0
            # Superseded indexes are gone.
            keys = await store.redis.scan(store.keys.of_stream("*", "index:*"))
            assert len(keys) == len(agents)


def test_a_join_or_a_leave_moves_the_fewest_shards(on_shards):
    @on_shards(16)
    async def check(store):
        rng, names, before = random.Random(0), [], [None] * 16
        for step in range(60):
            if len(names) < 2 or (len(names) < 20 and rng.random() < 0.6):
                names.append(changed := f"agent-{rng.random()}-{step}")
            else:
                await store.membership.leave(changed := names.pop(rng.randrange(len(names))))
            await store.membership.heartbeat(Member("reader", ["api"]))
            owners = (await store.membership.heartbeat(Member(names[-1], ["agents"]))).owners
            shares = [owners.count(name) for name in names]
            assert sum(shares) == 16 and max(shares) - min(shares) <= 1
            moves = [pair for pair in zip(before, owners, strict=True) if pair[0] != pair[1]]
            assert all(changed in pair for pair in moves)
            before = owners


def test_an_index_counts_for_the_shards_that_no_later_complete_one_covers():
    old, other = (PartialIndex(n, frozenset(s), True) for n, s in [(1, range(4)), (2, [4, 5])])
    new, unfinished = PartialIndex(3, frozenset([3, 4, 5]), True), PartialIndex(4, frozenset([0]))
    assert weights([old, other, new, unfinished]) == {new: 1, old: 0.75}


def test_a_former_holder_can_neither_begin_an_index_nor_write_to_a_superseded_one(on_store):
    @on_store
    async def check(store):
        indexes, shards = store.indexes, frozenset([0, 1])
        await store.membership.heartbeat(Member("old", ["agents"]))
        old = await indexes.begin("old", shards)
        assert await indexes.write(old, {b"row:a": b"1"}) and await indexes.complete(old)
        await store.membership.leave("old")
        await store.membership.heartbeat(Member("new", ["agents"]))
        assert await indexes.begin("old", shards) is None
        new = await indexes.begin("new", shards)
        assert await indexes.read([old], [b"row:a"]) == [[b"1"]]
        await indexes.complete(new)
        await indexes.remove_unused()
        assert not await indexes.write(old, {b"row:a": b"2"}) and not await indexes.complete(old)
        assert not await store.redis.call("EXISTS", indexes.key(old))


def test_forgetting_an_account_erases_its_guest_in_another_agents_shard(on_store):
    @on_store
    async def check(store):
        guest, account = (
            next(user for user in USERS if store.keys.shard(user.encode()) == s) for s in (0, 1)
        )
        async with processes(store) as start:
            api, agents = await start("api"), [await start("agents"), await start("agents")]
            await api.balanced(agents)
            merge = {"type": "merge", "from": guest, "user": account, "timestamp": 2}
            for event in rating(guest, "a", 4, 1), merge, rating(guest, "b", 4, 3):
                await append(store, [event])
                await api.waits.settle()
            assert await api.replica.serving.recent_users(5) == [account]
            await append(store, [{"type": "forget", "user": account}])
            await api.waits.settle()
            assert await stored_items(store, guest) == [account]
            for index in await store.indexes.all():
                assert await store.redis.call("HKEYS", store.indexes.key(index)) == [b"summary"]


def test_an_account_regains_a_guest_whose_lost_records_are_stored_again(on_store):
    @on_store
    async def check(store):
        links = [(b"account", link_to(b"guest"))]
        await store.profiles.add_links(links)
        serving = (await load(store)).serving
        merge = {"type": "merge", "from": "guest", "user": "account", "timestamp": 200}
        await append(store, [rating("guest", "m", 5, 100), merge])
        # The guest's agent passes on the link, which this one has already read.
        await snapshot.apply(store, serving.applier, bundle(links))
        assert len(serving.state.timeline_of("account")) == 1


def test_a_small_cache_gives_the_same_lists_and_stays_small(on_store):
    @on_store
    async def check(store):
        events = small_world()[1]
        await append(store, events)
        async with processes(store) as start:
            agent = await start("agents")
            small = await start("api", row_cache=0.001)
            await small.balanced([agent])
            state, whole = small.replica.serving.state, agent.replica.serving
            for item in "m1", "m2", "m3":
                await small.replica.serving.fresh_list(Query(ratings={item: 5}))
                assert np.flatnonzero(state.item_stats["row"]) == state.items.find([item])
            for user in sorted({event["user"] for event in events}):
                query = Query(user=user, diversity=0.5, like="m1")
                fresh = await small.replica.serving.fresh_list(query)
                assert {e.item: e.score for e in fresh.items} == scores(whole.recommend(query))


def test_methods_that_compare_users_read_them_from_redis(on_store):
    """Every item has few enough raters that all of them are read."""

    @on_store
    async def check(store):
        rng = random.Random(0)
        progress, _ = await store.catalogue.get([])
        await store.catalogue.put([Item(i, year=1990 + at) for at, i in enumerate(ITEMS)], progress)
        picks = [(user, item) for user in USERS for item in rng.sample(ITEMS, 12)]
        await append(store, [rating(*pick, rng.randint(1, 5), 1e9) for pick in picks])
        async with processes(store, methods=["user-knn", "item-knn"]) as start:
            api, agents = await start("api"), [await start("agents"), await start("agents")]
            await api.balanced(agents)
            serving = api.replica.serving
            whole = (await load(store, methods=["user-knn", "item-knn"])).serving
            model = train(whole.state, None).model
            ours, theirs = (Engine(own.state, own.content, model) for own in (serving, whole))
            for user in USERS[:5]:
                for method in "user-knn", "item-knn", "user-item-knn":
                    query = Query(user=user, method=method, like="m0")
                    found = await serving.answer(partial(ours.recommend, query), [user])
                    assert found.items
                    assert {e.item: e.score for e in found.items} == scores(theirs.recommend(query))
                found = await serving.answer(partial(ours.predict, user, "m1", "user-knn"), [user])
                assert found.rating == pytest.approx(theirs.predict(user, "m1", "user-knn").rating)
                assert not found.fallback


def test_bulk_lists_are_written_while_bulk_records_keep_coming(on_store, monkeypatch):
    monkeypatch.setattr(large_change, "_ARRIVAL_SECONDS", 0.5)

    @on_store
    async def check(store):
        async with processes(store) as start:
            agents, batches = [await start("agents"), await start("agents")], itertools.count()
            await agents[0].balanced(agents)

            async def send_and_look():
                batch = next(batches)
                await append(store, [rating(f"{batch}-{n}", n % 9, 4, 1e9) for n in range(20)])
                keys = [b"%s0-%d" % (store.keys.user_lists, n) for n in range(20)]
                await asyncio.sleep(0.01)
                return all(await store.lists.read(keys)) or batch == 3000

            while not await send_and_look():
                pass
            assert next(batches) <= 3000


def test_every_process_knows_who_has_reached_the_history_limit(on_store):
    @on_store
    async def check(store):
        await append(store, [rating("full", "a"), rating("full", "b"), rating("other", "a")])
        async with processes(store, history_limit=2) as start:
            api, _ = await start("api"), await start("agents")

            async def knows(users):
                return api.full_users.all() == users

            await until(lambda: knows({b"full"}), 60, "not known")
            await append(store, [{"type": "unrate", "user": "full", "item": "a"}])
            await until(lambda: knows(set()), 60, "still full")
