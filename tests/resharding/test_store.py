"""Adding shards, stopped after each command that it sends."""

import contextlib
import itertools

import pytest

from matinee.recommender.live.codec import unbundle
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.query import ItemList
from matinee.store import resharding
from matinee.store.acknowledgements import Acknowledgements
from matinee.store.changelog import Rejection, Span
from matinee.store.database import Store
from matinee.store.fence import RESHARDED
from matinee.store.keys import Keys
from matinee.store.notices import Awaited
from matinee.store.resharding import begin_resharding, finish_resharding
from tests.resharding.support import Interrupted, Killed, connected, reshard

LISTED = {f"zoë {{{n}}}".encode(): f"listed {n};".encode() for n in range(12)}
UNLISTED = {f"u{n}".encode(): f"unlisted {n};".encode() for n in range(12)}
LIST = ItemList([], "personal", 0, 0.0)
# A node's clock is an hour ahead.
AHEAD = 3_600_000_000


@pytest.fixture(params=["redis_url", "redis_cluster_url"])
def on_redis(request):
    return lambda work: connected(request.getfixturevalue(request.param), work)


def rejection(offset):
    return Rejection.of("bad", "ratings", 0, offset)


async def filled(redis, namespace, shards=2):
    """Only the first shard has the last batch, which is one rejected record."""
    store = await Store.open(redis, namespace, shards)
    await store.profiles.append(LISTED, 12, [Span(0, 0, 12)])
    await store.changelog.trim(dict(enumerate(await store.changelog.heads())))
    await store.profiles.append(UNLISTED, 12, [Span(0, 12, 20), Span(1, 0, 5)], [rejection(13)])
    await redis.call(*store.changelog.posting(1, Awaited("live", 0, False, [b"u1"]).entry()))
    with pytest.raises(Killed):
        partly = Store(Interrupted(redis, 1), store.keys)
        await partly.profiles.append({}, 0, [Span(0, 20, 21)], [rejection(20)])
    return store


async def contents(store):
    """The profiles, and the users in the streams. Each must be in its own shard, and only there."""
    keys, profiles, changed = store.keys, {}, set()
    sets = await store.redis.run(
        [("SMEMBERS", keys.of_stream(shard, "users")) for shard in range(keys.shards)]
    )
    assert all(keys.shard(user) == shard for shard, own in enumerate(sets) for user in own)
    profiles = dict(await store.profiles.get([user for own in sets for user in own]))
    elsewhere = [
        keys.profiles(shard) + user
        for user in profiles
        for shard in range(keys.shards)
        if shard != keys.shard(user)
    ]
    assert not any(await store.redis.get_many(elsewhere))
    starts = await store.changelog.readable_from([0] * keys.shards)
    for shard, entries in (await store.changelog.read(dict(enumerate(starts)), 100)).items():
        own = {change for _, entry in entries for change in unbundle(entry)}
        assert all(keys.shard(user) == shard for user, _ in own)
        changed |= own
    return profiles, changed


async def assert_whole(redis, namespace, shards):
    store = await Store.open(redis, namespace, 1)
    assert store.keys.shards == shards
    assert await contents(store) == (LISTED | UNLISTED, set(UNLISTED.items()))
    progress = await store.changelog.progress()
    assert [own.offsets for own in progress[:shards]] == [{0: 20, 1: 5}] * shards
    await store.profiles.append({}, 0, [Span(0, 20, 22)], [rejection(20), rejection(21)])
    progress = await store.changelog.progress()
    assert (sum(p.records for p in progress), sum(p.rejected for p in progress)) == (24, 3)
    assert await Acknowledgements(redis, store.keys).loss() is None


def test_the_streams_that_are_not_shards_keep_their_keys():
    few, many = (
        [keys.of_stream(stream, "stream") for stream in keys.streams[keys.shards :]]
        for keys in (Keys("matinee", 2), Keys("matinee", 5))
    )
    assert few == many


def test_killed_after_any_command_it_is_finished_by_the_next_process(on_redis, namespace):
    @on_redis
    async def _(redis):
        for commands in itertools.count(1):
            name = f"{namespace}-{commands}"
            await filled(redis, name)
            with contextlib.suppress(Killed):
                await reshard(Interrupted(redis, commands), name, 3)
                break
            try:
                assert (await Store.open(redis, name, 2)).keys.shards == 3
            except MatineeError as error:
                assert "is being changed to 3" in str(error)
                await finish_resharding(redis, name)
            await assert_whole(redis, name, 3)
        assert commands > 40


def test_a_service_that_wakes_after_any_command_misplaces_nothing(redis_url, namespace):
    async def check(redis):
        outcomes = set()
        for commands in itertools.count():
            old, taken = await filled(redis, name := f"{namespace}-{commands}"), {}

            async def wake(old=old, taken=taken):
                for user in b"late 1", b"late 4":
                    try:
                        await old.profiles.append({user: b"late;"}, 1)
                        taken[user] = b"late;"
                    except MatineeError as error:
                        assert RESHARDED in str(error)

            await reshard(counted := Interrupted(redis, commands, wake), name, 3)
            profiles, changed = await contents(await Store.open(redis, name, 2))
            assert profiles == LISTED | UNLISTED | taken
            assert changed == set((UNLISTED | taken).items())
            outcomes.add(len(taken))
            if commands >= counted.sent:
                break
        assert outcomes == {0, 1, 2}

    connected(redis_url, check)


def test_a_command_that_wakes_after_another_has_finished_undoes_nothing(redis_url, namespace):
    later = dict.fromkeys(LISTED | UNLISTED, b"later;")

    async def check(redis):
        for commands in itertools.count(1):
            await filled(redis, name := f"{namespace}-{commands}")
            expected = []

            async def overtake(name=name, expected=expected):
                await finish_resharding(redis, name)
                store = await Store.open(redis, name, 2)
                await store.profiles.append(later, 24, [Span(0, 20, 44)])
                expected[:] = await contents(store), await store.changelog.progress()

            await reshard(Interrupted(redis, commands, overtake), name, 3)
            if not expected:
                break
            store = await Store.open(redis, name, 2)
            assert [await contents(store), await store.changelog.progress()] == expected

    connected(redis_url, check)


@pytest.mark.parametrize("numbers", [(2, 8), (3, 4, 7), (2, 256)])
def test_any_larger_number_in_small_pages(on_redis, namespace, numbers, monkeypatch):
    monkeypatch.setattr(resharding, "_ENTRIES_AT_ONCE", 1)
    limit = str(resharding._BYTES_AT_ONCE)
    monkeypatch.setattr(resharding, "_READ", resharding._READ.replace(limit, "15"))

    @on_redis
    async def _(redis):
        await filled(redis, namespace, numbers[0])
        for shards in (*numbers, 1):
            await reshard(redis, namespace, shards)
        await assert_whole(redis, namespace, numbers[-1])


def test_a_process_from_before_can_neither_read_nor_write(on_redis, namespace):
    @on_redis
    async def _(redis):
        old = await filled(redis, namespace)
        progress, _ = await old.catalogue.get([])
        await reshard(redis, namespace, 5)
        for call in (
            old.check(),
            old.changelog.touch(),
            old.changelog.heads(),
            old.changelog.read({0: 0}, 1),
            old.catalogue.put([], progress),
            old.profiles.rewrite([(b"u1", b"", b"repaired;")]),
            old.profiles.append({b"u1": b"late;"}, 1, [Span(0, 20, 30)]),
        ):
            with pytest.raises(MatineeError, match=RESHARDED):
                await call
        with pytest.raises(MatineeError, match=RESHARDED):
            _ = [page async for page in old.profiles.scan()]
        await assert_whole(redis, namespace, 5)


def test_lists_can_be_replaced_afterwards_and_removed_ones_stay_so(on_redis, namespace):
    @on_redis
    async def _(redis):
        old = await filled(redis, namespace)
        ahead = max(await old.changelog.heads()) + AHEAD
        await redis.call("HSET", old.keys.of_stream(1, "progress"), "head", ahead)
        names = [old.keys.user_lists + user for user in UNLISTED]
        await old.lists.write([(name, ahead, LIST) for name in names[:6]], 1)
        await old.lists.write([(name, ahead, None) for name in names[6:]], 1)
        await reshard(redis, namespace, 5)

        await old.lists.write([(name, ahead - 1, LIST) for name in names[6:]], 2)
        assert await old.lists.read(names) == [LIST] * 6 + [None] * 6
        new = await Store.open(redis, namespace, 5)
        await new.changelog.touch()
        lowest = min((await new.changelog.heads())[:5])
        await new.lists.write([(name, lowest, None) for name in names[:6]], 0)
        await new.lists.write([(name, lowest, LIST) for name in names[6:]], 0)
        for name in names[:6]:
            with pytest.raises(MatineeError, match=RESHARDED):
                await old.lists.write([(name, ahead, LIST)], 3)
        assert await new.lists.read(names) == [None] * 6 + [LIST] * 6


@pytest.mark.parametrize("with_kafka", [True, False])
def test_copies_that_a_node_loses_are_noticed(redis_url, namespace, with_kafka):
    async def check(redis):
        old = await Store.open(redis, namespace, 1)
        await old.profiles.append(UNLISTED, 12, [Span(0, 0, 12)] * with_kafka)
        await begin_resharding(redis, namespace, 2)

        def stop(_):
            raise Killed

        with pytest.raises(Killed):
            await finish_resharding(redis, namespace, stop)
        await redis.call("DEL", f"{namespace}:{{{namespace}:1}}:users")
        await finish_resharding(redis, namespace)
        store = await Store.open(redis, namespace, 1)
        offsets = [own.offsets for own in (await store.changelog.progress())[:2]]
        return offsets, await Acknowledgements(redis, store.keys).loss()

    offsets, loss = connected(redis_url, check)
    assert offsets == [{0: 0} if with_kafka else {}] * 2
    assert loss is None if with_kafka else "lost profiles" in loss


def test_a_node_from_before_is_refused(redis_url, namespace):
    async def check(redis):
        keys = (await filled(redis, namespace)).keys
        await reshard(redis, namespace, 3)
        await redis.call("HSET", keys.shared("facts"), "shards", 2)
        with pytest.raises(MatineeError, match="run `matinee reshard 3`"):
            await Store.open(redis, namespace, 3)
        await reshard(redis, namespace, 3)
        await assert_whole(redis, namespace, 3)

        await redis.call("HSET", keys.of_stream(1, "progress"), "shards", 2)
        with pytest.raises(MatineeError, match="give it its latest files back"):
            await Store.open(redis, namespace, 3)

    connected(redis_url, check)
