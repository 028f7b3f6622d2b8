"""Events that are older than `retention` go, and what is left is what a replay would give."""

import gc
import random
import time
import weakref

import pytest

from matinee import Recommender
from matinee.recommender.live.codec import link_to
from matinee.recommender.live.packed_profile import PackedProfile
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.settings import load_settings
from matinee.store.database import StoreSchema
from matinee.store.expiry import RetentionClock
from matinee.workers import groups, retention, snapshot
from matinee.workers.pruning import Pruner
from matinee.workers.retention import Retention
from matinee.workers.settings import WorkerSettings
from matinee.workers.waiting import until
from tests.service.support import rating
from tests.workers.support import append, load, pack, processes, stored_items
from tests.workers.test_partitioning import USERS, assert_like_one_process, traffic

DAY = 86_400


def ago(days):
    return round(time.time() - days * DAY)


def merge(guest, user, timestamp):
    return {"type": "merge", "from": guest, "user": user, "timestamp": timestamp}


class Topic:
    """Stands in for Kafka: it keeps all that was sent, and the cutoffs."""

    def __init__(self, store):
        self.store, self.records, self.cutoffs = store, [], []

    async def send(self, events):
        profiles = pack(events).profiles
        self.records += profiles.items()
        await self.store.profiles.append(profiles, len(events))

    async def log_cutoff(self, cutoff):
        self.cutoffs.append(cutoff)

    def worker(self, agent):
        return Retention(self.store, agent.writer, self.send, agent.waits.settle, self.log_cutoff)

    def replayed(self, cutoff):
        applier = snapshot.empty_applier(WorkerSettings(), StoreSchema(None, {}))
        group = groups.Group(applier.state)
        group.add([(user, PackedProfile(own).since(cutoff)) for user, own in self.records])
        return histories(applier.state, group.timelines(USERS))


def histories(state, lines):
    return {
        user: [(state.items.ids[item], at) for item, at in line[["item", "time"]].tolist()]
        for user, line in lines.items()
        if len(line)
    }


async def stored_histories(store):
    state = (await load(store)).serving.state
    return histories(state, {user: state.timeline_of(user) for user in state.users.ids})


async def stored_users(store):
    return sorted([user.decode() async for users in store.profiles.users() for user in users])


def test_with_several_agents_what_is_left_is_what_a_replay_gives(on_shards):
    @on_shards(4)
    async def check(store):
        rng, topic = random.Random(0), Topic(store)
        async with processes(store) as start:
            api, agents = await start("api"), [await start("agents"), await start("agents")]
            await api.balanced(agents)
            for cutoff in 1_000_300_000_000, 1_000_700_000_000, 1_001_000_000_000:
                await topic.send(traffic(rng, 200))
                await api.waits.settle()
                await store.expiry.raise_cutoff(cutoff)
                for agent in agents * 2:
                    await topic.worker(agent).step()
                assert topic.cutoffs[-1] == cutoff
                await api.waits.settle()
                assert await stored_histories(store) == topic.replayed(cutoff)
                if topic.replayed(cutoff):
                    await assert_like_one_process(store, api)
                assert (await api.auditor.audit(repair=False)).differences == []
            assert await stored_users(store) == []
            assert await store.redis.scan(store.keys.of_stream("*", "profile:*")) == []
            assert await store.redis.scan(store.keys.user_lists.decode() + "*") == []
            assert api.replica.serving.state.totals["events"] == 0


def test_a_newer_view_stands_once_the_rating_above_it_expires(on_store):
    @on_store
    async def check(store):
        view = {"type": "view", "user": "u", "item": "m", "timestamp": ago(1)}
        await append(store, [rating("u", "m", 5, ago(40)), view, rating("old", "m", 5, ago(40))])
        async with processes(store, retention=30 * DAY) as start:
            agent = await start("agents")
            await agent.balanced([agent])
            assert [entry.type for entry in agent.replica.serving.history("u", 9)[1]] == ["rate"]
            await Topic(store).worker(agent).step()
            await agent.waits.settle()
            assert [entry.type for entry in agent.replica.serving.history("u", 9)[1]] == ["view"]
            assert await stored_users(store) == ["u"]


def test_a_writer_that_has_not_heard_of_the_cutoff_stores_nothing_older(on_store):
    @on_store
    async def check(store):
        await append(store, [{"type": "forget", "user": "u", "timestamp": 200}])
        await store.expiry.raise_cutoff(300_000)
        await Pruner(store, 300_000).prune([b"u"])
        assert await stored_users(store) == []
        await append(store, [rating("u", "forgotten", 5, 100), rating("u", "new", 5, 300)])
        assert await stored_items(store, "u") == ["new"]


@pytest.mark.parametrize("order", [("guest", "account"), ("account", "guest")])
def test_a_removal_outlasts_the_event_that_it_covers_in_another_profile(on_store, order):
    @on_store
    async def check(store):
        unrate = {"type": "unrate", "user": order[0], "item": "m", "timestamp": 200}
        await append(store, [rating(order[1], "m", 5, 100), unrate, merge("guest", "account", 900)])
        await store.profiles.add_links([(b"account", link_to(b"guest"))])
        await Pruner(store, 300_000).prune([order[0].encode()])
        assert await stored_histories(store) == {}


@pytest.mark.parametrize("later", [rating("g", "m", 5, 500), {"type": "forget", "user": "a"}])
def test_a_merge_is_renewed_while_something_newer_needs_it(on_store, later):
    @on_store
    async def check(store):
        await append(store, [merge("g", "a", 100), later | {"timestamp": 500}])
        (renewal,) = await Pruner(store, 300_000).prune([b"g"])
        assert (renewal.guest, renewal.user, renewal.timestamp) == ("g", "a", 500)
        assert "a" in await stored_items(store, "g")
        await append(store, [renewal])
        assert await Pruner(store, 300_000).prune([b"g"]) == []
        assert (await stored_items(store, "g")).count("a") == 1
        assert await Pruner(store, 600_000).prune([b"g", b"a"]) == []
        assert await stored_users(store) == []


def test_the_longest_setting_of_the_agents_holds(on_store):
    async def holds_all(agents):
        return sorted(shard for agent in agents for shard in agent.replica.shards) == [0, 1]

    @on_store
    async def check(store):
        await append(store, [rating(f"u{days}", "m", 5, ago(days)) for days in (5, 20, 40)])
        async with processes(store) as start:
            agents = [await start("agents", retention=own) for own in (10 * DAY, 30 * DAY, None)]
            for left in ["u20", "u40", "u5"], ["u20", "u5"]:
                await until(lambda: holds_all(agents), 60, "no shards")
                for agent in agents * 2:
                    await Topic(store).worker(agent).step()
                assert await stored_users(store) == left
                await agents.pop().stop()


def test_a_clock_that_jumps_ahead_deletes_nothing_and_its_cutoff_is_withdrawn(on_store):
    @on_store
    async def check(store):
        topic = Topic(store)
        # To this store, both clocks have just gone a year ahead.
        await append(store, [rating("u", "m", 5, ago(366)), rating("old", "m", 5, ago(400))])
        await store.expiry.set_clock(RetentionClock(ago(365), 30 * DAY))
        async with processes(store, retention=30 * DAY) as start:
            agent = await start("agents")
            await agent.balanced([agent])
            await topic.worker(agent).step()
            assert await stored_users(store) == ["u"]

            await store.expiry.raise_cutoff(ago(-365) * 1000)
            await topic.worker(agent).step()
            assert (await store.expiry.cutoff(), topic.cutoffs[-1]) == (0, 0)
            assert await stored_users(store) == ["u"]


def test_the_ids_of_expired_users_leave_the_process(on_store, monkeypatch):
    monkeypatch.setattr(retention, "_FEWEST_TO_FREE", 10)

    @on_store
    async def check(store):
        await append(store, [rating(n, "m", 5, ago(40 if n else 1)) for n in range(50)])
        async with processes(store, retention=30 * DAY) as start:
            agent = await start("agents")
            await agent.balanced([agent])
            worker, old = Topic(store).worker(agent), weakref.ref(agent.replica.serving.state)

            async def freed():
                await worker.step()
                return agent.replica.serving.state.users.ids == ["0"] and not old()

            # As in the service, where no collection would free a cycle in the first state.
            gc.freeze()
            try:
                await until(freed, 60, "the ids stayed")
            finally:
                gc.unfreeze()


@pytest.mark.parametrize("value", ["90", "0", "-1", "nan", "inf", "7776000000"])
def test_a_value_in_the_wrong_unit_is_refused(value):
    with pytest.raises(BadInput, match="in seconds"):
        load_settings(retention=value)


def test_it_is_off_by_default_and_not_for_the_library():
    assert load_settings().retention is None
    with pytest.raises(MatineeError, match="retention"):
        Recommender(retention=30 * DAY)
