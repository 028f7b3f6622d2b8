"""The catalogue depends on the patches and their times, not on the order of reading."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.live.intake import Record, apply_patches, read_patches
from matinee.recommender.schema.items import Item, StampedItem, patches_of

NOW = 1_700_000_000_000
VALUES = st.sampled_from([None, 1, "x"])
PATCHES = st.fixed_dictionaries(
    {"item": st.just("i")},
    optional={
        "title": st.sampled_from([None, "A", "B"]),
        "hidden": st.booleans(),
        "deleted": st.booleans(),
        "attributes": st.none() | st.dictionaries(st.sampled_from(["a", "title"]), VALUES),
        "brand": VALUES,
    },
)
# (patch, partition), a second apart.
HISTORIES = st.lists(st.tuples(PATCHES, st.integers(0, 2)), min_size=1, max_size=8)


def records_of(history, start=NOW - 100_000):
    return [
        Record(json.dumps(patch).encode(), start + 1000 * at, partition, at)
        for at, (patch, partition) in enumerate(history)
    ]


def applied(records, item=None):
    """One record at a time, through the stored form."""
    for record in records:
        items = {"i": item} if item else {}
        patches, refused = read_patches([record])
        assert not refused and not apply_patches(items, patches, NOW)
        item = msgspec.json.decode(msgspec.json.encode(items["i"]), type=StampedItem)
    return item


def restored(item, into=None):
    lines = map(msgspec.json.encode, patches_of(item))
    return applied([Record(line, NOW, 1, 1000 + at) for at, line in enumerate(lines)], into)


def plainly(history):
    title, hidden, deleted, attributes = None, False, False, {}
    for patch, _ in history:
        if patch.get("deleted"):
            title, hidden, deleted, attributes = None, False, True, {}
            continue
        deleted &= "deleted" not in patch and not patch.get("title")
        title, hidden = patch.get("title", title), patch.get("hidden", hidden)
        if "attributes" in patch:
            attributes = {} if patch["attributes"] is None else attributes | patch["attributes"]
        attributes |= {"brand": patch["brand"]} if "brand" in patch else {}
    kept = {name: value for name, value in attributes.items() if value is not None}
    return Item("i", title, None, hidden, deleted, kept).visible()


@settings(max_examples=400)
@given(HISTORIES, st.data())
def test_the_newest_patch_wins_however_partitions_are_interleaved(history, data):
    queues = [[r for r in records_of(history) if r.partition == p] for p in range(3)]
    turns = data.draw(st.permutations([partition for _, partition in history]))
    assert applied(queues[turn].pop(0) for turn in turns).visible() == plainly(history)


@settings(max_examples=400)
@given(HISTORIES, st.integers(1, 8))
def test_a_backup_restores_an_entry_and_undoes_nothing_newer(history, taken_after):
    records = records_of(history)
    backed_up, live = applied(records[:taken_after]), applied(records)
    assert restored(backed_up, live).visible() == plainly(history)
    alone = restored(backed_up)
    assert (alone.visible(), alone.former) == (backed_up.visible(), backed_up.former)
    assert applied(records[taken_after:], alone).visible() == plainly(history)


def test_within_a_partition_the_later_record_wins_whatever_its_clock_says():
    first = applied(records_of([({"item": "i", "price": 1}, 0)]))
    slow = applied([Record(b'{"item": "i", "price": 2}', NOW - 3_600_000, 0, 1)], first)
    assert restored(first, slow).attributes == {"price": 2}


def test_an_entry_with_no_stamps_is_newer_than_an_undated_backup_and_older_than_any_patch():
    entry = Item("i", "Now", attributes={"price": 2})
    old = {"item": "i", "title": "Then", "hidden": True, "attributes": {"sale": 1}, "_as_of": 0}
    assert applied(records_of([(old, 0)]), entry).visible() == entry
    assert applied(records_of([(old, 0)]), Item("i", deleted=True)).deleted
    assert applied(records_of([({"item": "i", "price": 3}, 0)]), entry).attributes == {"price": 3}
    assert restored(entry).visible() == entry


@pytest.mark.parametrize(
    ("fields", "attributes"),
    [
        ({"brand": "Acme", "sizes": [1, 2], "new": True}, None),
        ({"brand": "Acme", "attributes": {"brand": "Own"}}, {"brand": "Own"}),
        ({"meta": {"a": 1}, "grid": [[1]]}, {}),
    ],
)
def test_other_fields_are_attributes_if_they_are_flat(fields, attributes):
    item = applied(records_of([({"item": "i", **fields}, 0)]))
    assert item.attributes == (fields if attributes is None else attributes)


def test_the_names_of_lost_attributes_are_remembered_up_to_a_limit():
    history = [({"item": "i", f"a{n}": 1, f"a{n - 1}": None}, 0) for n in range(1, 300)]
    item = applied(records_of(history, NOW - 400_000))
    assert item.attributes == {"a299": 1}
    assert set(item.former) == {f"a{n}" for n in range(99, 299)}
