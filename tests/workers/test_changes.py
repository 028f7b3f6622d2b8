"""Which records are live, and which patches make work."""

import msgspec
import pytest

from matinee.recommender.live.codec import HEADER, Unpacked, bundle, type_code
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.recommender.schema.items import Item
from matinee.workers.changes import live_records
from matinee.workers.patch_queue import PatchQueue
from matinee.workers.scheduler import Lane

NOW, HOUR = 1_700_000_000_000, 3_600_000


def event(user, happened=NOW, sent=NOW):
    return user.encode(), HEADER.pack(happened, sent, 0, 4, 0, type_code("rate"), 1) + b"i"


@pytest.mark.parametrize(
    ("others", "live"),
    [
        ([event(f"u{n}", NOW - HOUR, NOW - n // 20) for n in range(500)], ["me"]),
        ([event(f"u{n}", NOW - 5, NOW - 5) for n in range(500)], ["me"]),
        ([event(f"u{n}", NOW - HOUR + n, NOW - HOUR + n) for n in range(9)], ["me"]),
        ([event(f"u{n}", NOW - n, NOW - n) for n in range(500)], []),
        ([event("you", NOW - 900, NOW - 20)], ["you", "me"]),
    ],
    ids=["import", "import without times", "replay", "backlog", "live"],
)
def test_live_records_are_told_from_bulk(others, live):
    assert Unpacked(live_records(bundle([*others, event("me")]), NOW * 1000)).user_ids == live


def test_a_lone_event_is_live_whatever_its_clock_says():
    entry = bundle([event("me", NOW - HOUR, NOW - HOUR)])
    assert live_records(entry, NOW * 1000) == entry


def work(state, *items, replaying=False):
    queue, before = PatchQueue(state), state.edits
    queue.add(1, msgspec.json.Encoder().encode_lines(items).strip())
    _, touches = queue.apply(1000, replaying)
    return state.edits - before, [touch.lane for touch in touches]


def test_only_what_a_patch_changes_makes_work():
    state, hidden = State(ModelConfig(), DEFAULT_SCALE), Item("a", "A", hidden=True)
    assert work(state, Item("a", attributes={"x": 1})) == (1, [Lane.LIVE])
    assert work(state, Item("a", attributes={"x": 1})) == (0, [])
    assert work(state, Item("a", attributes={"x": True})) == (1, [Lane.LIVE])
    assert work(state, hidden) == (1, [Lane.SEARCH, Lane.LIVE])
    assert work(state, hidden) == (0, [])
    assert work(state, hidden, replaying=True) == (1, [Lane.SEARCH, Lane.LIVE])
    assert work(state, Item("a", "B", hidden=True)) == (1, [])
    assert state.catalogue[0].title == "B"
    assert work(state, Item("a", deleted=True)) == (1, [Lane.LIVE])
    assert work(state, Item("a", deleted=True)) == (0, [])
    assert work(state, Item("unseen", deleted=True)) == (1, [Lane.SEARCH, Lane.LIVE])


def test_a_large_entry_is_applied_in_steps_and_counts_only_when_whole():
    state = State(ModelConfig(), DEFAULT_SCALE)
    queue = PatchQueue(state)
    queue.add(7, b"\n".join(msgspec.json.encode(Item(f"i{n}")) for n in range(500)))
    for applied in 200, 400:
        assert queue.apply(200, False) == (None, [])
        assert (len(state.items), queue.position) == (applied, 7)
    position, (touch,) = queue.apply(200, False)
    assert (position, touch.lane, touch.items.tolist()) == (7, Lane.BULK, list(range(500)))
    assert not queue
