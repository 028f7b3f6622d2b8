"""The audit finds each kind of damage to the store, and repairs it."""

import contextlib
import time

from matinee.recommender.schema.query import Entry, ItemList, Query
from matinee.workers.waiting import until
from tests.service.support import rating
from tests.workers.support import append, processes, stored_items


async def delete_list(store):
    await store.redis.call("DEL", store.keys.user_lists + b"u1")


async def put_list(store, user, item):
    stored = ItemList([Entry(item, 1, None)], "", 0, time.time())
    await store.lists.write([(store.keys.user_lists + user, 2**62, stored)], 0)


async def replace_profile(store, new):
    ((user, old),) = await store.profiles.get([b"u1"])
    await store.profiles.rewrite([(user, old, new)])


async def edit_index(store, field, edit):
    for index in await store.indexes.all():
        if old := await store.redis.call("HGET", store.indexes.key(index), field):
            await store.indexes.write(index, {field: edit(old)})


def flip_last_bit(raw):
    return raw[:-1] + bytes([raw[-1] ^ 1])


DAMAGE = {
    "recs:u1 is missing or unreadable": delete_list,
    "recs:u1 holds m1, which the user has taken off": lambda s: put_list(s, b"u1", "m1"),
    "recs:x belongs to a forgotten or unknown user": lambda s: put_list(s, b"x", "m1"),
    "user u1: the stored profile is damaged": lambda s: replace_profile(s, b"junk"),
    "user u1: ": lambda s: replace_profile(s, b""),
    "hidden is wrong about it": lambda s: s.redis.call("SADD", s.keys.hidden, "m1"),
    "m1: its similarity row in Redis is missing": lambda s: edit_index(s, b"row:m1", lambda _: b""),
    "m2: its similarity row in Redis differs": lambda s: edit_index(s, b"row:m2", flip_last_bit),
    "some of their counts in Redis are wrong": lambda s: edit_index(s, b"counts:0", lambda _: b"?"),
}
EVENTS = [rating(f"u{n}", f"m{n + k}") for n in range(5) for k in range(2)]


@contextlib.asynccontextmanager
async def two_agents(store):
    await append(store, EVENTS)
    async with processes(store, list_age=3600) as start:
        api, agents = await start("api"), [await start("agents"), await start("agents")]
        await api.balanced(agents)

        async def swept():
            return all(await store.membership.swept())

        await until(swept, 200, "not swept")
        assert (await api.auditor.audit(repair=False)).differences == []
        yield api, agents


def test_damage_to_the_store_is_found_and_repaired(on_store):
    @on_store
    async def check(store):
        async with two_agents(store) as (api, _):
            for difference, damage in DAMAGE.items():
                await damage(store)
                report = await api.auditor.audit(repair=True)
                assert any(difference in found for found in report.differences), difference
                assert (await api.auditor.audit(repair=False)).differences == []
        assert set(await stored_items(store, "u1")) == {"m1", "m2"}


def test_a_repaired_account_gets_no_copy_of_its_guests_events(on_store):
    @on_store
    async def check(store):
        await append(store, [rating("g", "m9"), {"type": "merge", "from": "g", "user": "u1"}])
        async with two_agents(store) as (api, _):
            await replace_profile(store, b"junk")
            assert (await api.auditor.audit(repair=True)).found
            assert (await api.auditor.audit(repair=False)).differences == []
        assert set(await stored_items(store, "u1")) == {"m1", "m2", "g"}


def test_damage_to_what_processes_have_derived_is_found(on_store):
    @on_store
    async def check(store):
        async with two_agents(store) as (api, agents):
            serving, state = api.replica.serving, agents[0].replica.serving.state
            await serving.fresh_list(Query(ratings={"m1": 5}))
            serving.state.row(serving.state.items.numbers["m1"])["sum"] += 1
            item = state.own.items["count"].argmax()
            state.own.items["squares"][item] += 1
            state.own.trends[item, 0] += 1
            found = "\n".join((await api.auditor.audit(repair=True)).differences)
            assert "item m1: its counts or its similarity row differed" in found
            for what in "squares is", "a trend is":
                assert f"item {state.items.ids[item]}: {what}" in found
            assert (await api.auditor.audit(repair=False)).differences == []
