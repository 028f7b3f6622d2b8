"""Removing superseded and forgotten records from stored profiles, and expiring guests."""

from collections import defaultdict
from random import Random
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from dev.faults.households import household
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.streams.clock import now_ms
from matinee.workers.compaction import Compactor
from matinee.workers.groups import Group
from matinee.workers.guest_expiry import GuestExpiry
from tests.service.support import rating
from tests.workers.support import append, load, pack, stored_items

HOUR_MS = 3_600_000


async def compact(store, serving=None):
    serving, compactor = serving or (await load(store)).serving, Compactor(store)
    await compactor.compact(serving, list(range(len(serving.state.users))))
    return compactor


def test_only_a_profile_of_mostly_superseded_records_is_rewritten(on_store):
    @on_store
    async def check(store):
        await append(store, [rating("many", "m", 1 + n % 5, 1e9 + n) for n in range(40)])
        await append(store, [rating("few", "m", 1 + n, 1e9 + n) for n in range(3)])
        serving = (await load(store)).serving
        await append(store, [rating("many", "unread")])
        assert (await compact(store, serving)).erased is None
        assert await stored_items(store, "many") == ["m", "unread"]
        assert await stored_items(store, "few") == ["m"] * 3
        _, history = (await load(store)).serving.history("many", 5)
        assert [(entry.item, entry.rating) for entry in history] == [("unread", 4), ("m", 5)]


def test_a_forget_leaves_itself_and_later_events(on_store):
    @on_store
    async def check(store):
        forget = {"type": "forget", "user": "u", "timestamp": 1e9 + 1}
        await append(store, [rating("u", "old", 4, 1e9), forget, rating("u", "new", 4, 1e9 + 2)])
        assert (await compact(store)).erased == await store.changelog.heads()
        assert await stored_items(store, "u") == ["", "new"]


@settings(max_examples=100)
@given(st.integers(0, 10**6))
def test_compacting_before_a_late_merge_is_no_difference_from_the_topic(seed):
    state, stored, sent = (
        State(ModelConfig(), DEFAULT_SCALE),
        defaultdict(bytes),
        defaultdict(bytes),
    )

    def read():
        group = Group(state)
        group.add(list(stored.items()))
        return group

    for event in household(Random(seed), 100, 1_600_000_000_000):
        ((user, record),) = pack([event]).profiles.items()
        stored[user] += record
        sent[user] += record
        stored[user] = b"".join(read().compacted(user.decode(), stored[user]))
    group = read()
    for user, records in sent.items():
        assert group.has_all_of(user.decode(), stored[user], records)
        lacking = b"".join(group.compacted(user.decode(), stored[user])[:-1])
        assert not stored[user] or not group.has_all_of(user.decode(), stored[user], lacking)


async def expire(store, shards=(0, 1)):
    """The events that one pass publishes, with an hour's expiry."""
    replica, published = await load(store), []

    async def publish(events):
        published.extend(events)

    expiry = GuestExpiry(store, replica, SimpleNamespace(shards=shards), "guest-", 3600, publish)
    await expiry._expire(replica.serving)
    return published


def test_only_idle_unmerged_guests_of_held_shards_are_forgotten(on_store):
    @on_store
    async def check(store):
        sent = now_ms() - 2 * HOUR_MS
        users = ["guest-idle", "guest-back", "guest-merged", "member"]
        merge = {"type": "merge", "from": "guest-merged", "user": "member"}
        await append(store, [*(rating(user, "m") for user in users), merge], sent)
        await append(store, [rating("guest-back", "n")])
        (forget,) = await expire(store)
        assert (forget.user, forget.type) == ("guest-idle", "forget")
        assert round(forget.timestamp * 1000) == sent + 1
        assert await expire(store, [1 - store.keys.shard(b"guest-idle")]) == []


def test_a_guests_forget_is_deleted_one_period_later(on_store):
    @on_store
    async def check(store):
        for user, hours in ("guest-old", 2), ("guest-new", 0), ("member", 2):
            await append(store, [{"type": "forget", "user": user}], now_ms() - hours * HOUR_MS)
        assert await expire(store) == []
        left = [user async for profiles in store.profiles.scan() for user, _ in profiles]
        assert sorted(left) == [b"guest-new", b"member"]
