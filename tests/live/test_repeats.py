"""Repeats add up, whatever the order of arrival and however often an event is sent."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import bundle
from matinee.recommender.live.intake import Record, Rules, read_patches
from matinee.recommender.live.resolution import LATELY_DAYS, LATELY_UNIT, MOST_REPEATS
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES

RULES, NOW, DAY = Rules(DEFAULT_SCALE, DEFAULT_TYPES), 1_700_000_000_000, 86_400
EVENTS = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["purchase"] * 30 + ["view", "click"] * 3 + ["like", "unrate"]),
        "item": st.sampled_from("xxxxxy"),
        "timestamp": st.integers(0, 150).map(lambda day: day * DAY),
        "count": st.sampled_from([None, None, 1, 40]),
    }
)


def packed(events):
    records = (
        Record(json.dumps({"user": "u"} | e).encode(), NOW, 0, n) for n, e in enumerate(events)
    )
    return [RULES.pack([record], NOW).profiles[b"u"] for record in records]


def sums(profiles):
    applier = RecordApplier(State(ModelConfig(), DEFAULT_SCALE))
    for profile in profiles:
        applier.apply(bundle([(b"u", profile)]))
    line, ids = applier.state.timeline_of("u"), applier.state.items.ids
    return applier, {
        ids[e["item"]]: (e["total"], e["span"], e["lately"] * LATELY_UNIT) for e in line
    }


def plainly(events):
    kept = {}
    for event in sorted(events, key=lambda event: event["timestamp"]):
        if event["type"] == "unrate":
            kept.pop(event["item"], None)
        else:
            ranks = kept.setdefault(event["item"], {})
            times = ranks.setdefault(DEFAULT_TYPES[event["type"]].rank, {})
            times[event["timestamp"] / DAY] = event["count"] or 1
    found = {}
    for item, ranks in kept.items():
        days, counts = np.array(list(ranks[max(ranks)].items())[-MOST_REPEATS:]).T
        lately = pytest.approx(counts @ np.exp((days - days[-1]) / LATELY_DAYS), abs=0.04)
        found[item] = (0, 0, 0) if max(ranks) == 3 else (counts.sum(), 24 * np.ptp(days), lately)
    return found


@settings(max_examples=80)
@given(st.lists(EVENTS, min_size=1, max_size=20) | st.lists(EVENTS, min_size=90), st.randoms())
def test_any_order_repetition_and_compaction_gives_the_plain_sums(events, random):
    records = packed(events)
    sent = random.sample(records * 2, 2 * len(records))
    applier, found = sums(sent)
    assert found == plainly(events)
    half = b"".join(applier.compacted("u", b"".join(sent[: len(records)])))
    assert sums([half, b"".join(sent[len(records) :])])[1] == found


def test_only_the_newest_repeats_are_kept():
    records = packed({"type": "play", "item": "x", "timestamp": n} for n in range(200))
    applier, found = sums(records)
    assert found["x"][0] == MOST_REPEATS
    assert applier.compacted("u", b"".join(records)) == records[-MOST_REPEATS:]
    assert sums(packed([{"type": "play", "item": "x", "count": 1e12}]))[1]["x"][0] == 65_535


@pytest.mark.parametrize("value", [0, -1, "3", [1], True])
def test_a_bad_new_field_is_refused_unless_it_was_sent_before_the_upgrade(value):
    event = json.dumps({"user": "u", "item": "x", "type": "play", "count": value}).encode()
    patch = json.dumps({"item": "x", "title": "T", "vectors": value}).encode()
    events, patches = ([Record(raw, NOW + at, 0, at) for at in (0, 1)] for raw in (event, patch))
    found = Rules(DEFAULT_SCALE, DEFAULT_TYPES, upgraded=NOW + 1).pack(events, NOW + 1)
    assert sums(found.profiles.values())[1]["x"][0] == 1
    ((record, reason),) = found.refused
    assert record.offset == 1 and "count" in reason
    ((_, taken),), ((record, reason),) = read_patches(patches, NOW + 1)
    assert taken.title == "T" and record.offset == 1 and "vectors" in reason
