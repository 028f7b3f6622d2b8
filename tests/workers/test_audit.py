"""The audit finds each kind of damage to the store, and repairs it."""

import time

import pytest

from matinee.recommender.schema.query import Entry, ItemList
from matinee.store.membership import reached
from matinee.workers.audit import Auditor
from matinee.workers.heartbeat import Heartbeat
from matinee.workers.list_writer import ListWriter
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.settings import WorkerSettings
from matinee.workers.waiting import until
from tests.service.support import rating
from tests.workers.support import append, load, running, stored_items


async def delete_list(store):
    await store.redis.call("DEL", store.keys.user_lists + b"u1")


async def put_list(store, user, item):
    stored = ItemList([Entry(item, 1, None)], "", 0, time.time())
    await store.lists.write([(store.keys.user_lists + user, 2**62, stored)], 0)


async def replace_profile(store, new):
    ((user, old),) = await store.profiles.get([b"u1"])
    await store.profiles.rewrite([(user, old, new)])


DAMAGE = {
    "recs:u1 is missing or unreadable": delete_list,
    "recs:u1 holds m1, which the user has taken off": lambda s: put_list(s, b"u1", "m1"),
    "recs:x belongs to a forgotten or unknown user": lambda s: put_list(s, b"x", "m1"),
    "user u1: the stored profile is damaged": lambda s: replace_profile(s, b"junk"),
    "user u1: ": lambda s: replace_profile(s, b""),
    "hidden is wrong about it": lambda s: s.redis.call("SADD", s.keys.hidden, "m1"),
}


@pytest.mark.parametrize("difference", DAMAGE)
def test_damage_is_found_and_repaired(on_store, difference):
    @on_store
    async def check(store):
        await append(store, [rating(f"u{n}", f"m{n + k}") for n in range(4) for k in range(2)])
        settings, replica = WorkerSettings(list_age=3600), await load(store, writes_lists=True)
        writer, rows = ListWriter(store, replica, settings, "one"), RowRefresher(replica, 3600)

        async def settled():
            heads, cluster = await store.changelog.heads(), await store.membership.read()
            swept = all(await store.membership.swept())
            return swept and replica.has_reached(heads) and reached(cluster.all_listed, heads)

        auditor = Auditor(store, replica, rows, settings, lambda: until(settled, 200, "unsettled"))
        heartbeat = Heartbeat(store, "one", ["agents"], replica, writer)
        async with running(replica, writer, rows, heartbeat):
            assert (await auditor.audit()).differences == []
            await DAMAGE[difference](store)
            findings = await auditor.audit()
            assert any(difference in found for found in findings.differences)
            await auditor.repair(findings)
            assert (await auditor.audit()).differences == []
        assert set(await stored_items(store, "u1")) == {"m1", "m2"}
