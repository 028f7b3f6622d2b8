"""Packed records, merges and tidying: the result depends on the set of events alone."""

import contextlib
import json
from collections import defaultdict

from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import CorruptRecords, Unpacked, bundle
from matinee.recommender.live.consistency import Recount
from matinee.recommender.live.intake import Record, Rules, read_patches
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES
from tests.live import oracle

RULES, NOW = Rules(DEFAULT_SCALE, DEFAULT_TYPES), 1_700_000_000_000
USERS = st.sampled_from("abcd")
EVENTS = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["rate"] * 5 + ["view", "unrate", "forget", "merge", "merge"]),
        "user": USERS,
        "from": USERS,
        "item": st.sampled_from(["x", "y", "ü"]),
        "rating": st.sampled_from([1, 5]),
        "timestamp": st.integers(0, 6),
    }
).filter(lambda event: event["type"] != "merge" or event["from"] != event["user"])


def follow(applier, stored, profiles):
    if owners := applier.apply(bundle(profiles.items())).regroup:
        ids = [
            applier.state.users.ids[user].encode()
            for user in applier.identities.with_guests(owners)
        ]
        applier.regroup(owners, bundle((user, stored[user]) for user in ids))


def plainly(events):
    """The timelines, with each guest's event moved along the first merges at or after it."""
    ordered = sorted(((e["timestamp"] * 1000, at), e) for at, e in enumerate(events))

    def account(user, time):
        merges = [e for _, e in ordered if e["type"] == "merge" and e["from"] == user]
        later = [e for e in merges if e["timestamp"] >= time]
        return (later[:1] or merges[-1:] or [{"user": user}])[0]["user"]

    def owner(event):
        path = [event["user"]]
        for _ in range(8):
            path.append(account(path[-1], event["timestamp"]))
        return event["user"] if event["type"] == "forget" else min(path[4:])

    forgets = {e["user"]: order for order, e in ordered if e["type"] == "forget"}
    return oracle.timelines(
        (order, owner(e), e["item"], e["type"], e["rating"])
        for order, e in ordered
        if e["type"] != "merge" and order >= forgets.get(e["user"], ())
    )


def timelines(state):
    return {
        user: [(e["time"], state.items.ids[e["item"]], e["weight"]) for e in state.timeline(number)]
        for user, number in state.users.numbers.items()
        if state.standing[number]
    }


@settings(max_examples=400)
@given(st.lists(EVENTS, min_size=5, max_size=25), st.data())
def test_merges_give_one_result_in_any_order_and_after_tidying(events, data):
    records = [Record(json.dumps(e).encode(), NOW, 0, at) for at, e in enumerate(events)]
    followed, stored = RecordApplier(State(ModelConfig(), DEFAULT_SCALE)), defaultdict(bytes)
    for record in data.draw(st.permutations(records + records[:3])):
        profiles = RULES.pack([record], NOW).profiles
        for user, packed in profiles.items():
            stored[user] += packed
        follow(followed, stored, profiles)
    assert timelines(followed.state) == plainly(events)

    tidied = {u: b"".join(followed.compacted(u.decode(), p)) for u, p in stored.items()}
    loaded = RecordApplier(State(ModelConfig(), DEFAULT_SCALE))
    follow(loaded, defaultdict(bytes, tidied), tidied)
    assert timelines(loaded.state) == timelines(followed.state)
    recount = Recount(followed.state)
    recount.run()
    assert not list(recount.differences())


def test_compaction_keeps_one_copy_of_a_forget_that_was_delivered_twice():
    record = Record(b'{"type": "forget", "user": "a"}', NOW, 0, 0)
    packed = bytes(RULES.pack([record], NOW).profiles[b"a"])
    applier = RecordApplier(State(ModelConfig(), DEFAULT_SCALE))
    assert applier.compacted("a", packed * 2) == [packed]


def test_tidying_keeps_what_the_next_merge_leaves_with_the_first_account():
    rate, merge = {"user": "g", "item": "x", "rating": 4}, {"type": "merge", "from": "g"}
    events = [rate, merge | {"user": "a"}, rate, merge | {"user": "b"}]
    records = [
        Record(json.dumps(event | {"timestamp": at}).encode(), NOW, 0, at)
        for at, event in enumerate(events)
    ]
    earlier, later = (RecordApplier(State(ModelConfig(), DEFAULT_SCALE)) for _ in range(2))
    first, last = (RULES.pack(part, NOW).profiles[b"g"] for part in (records[:3], records[3:]))
    earlier.apply(bundle([(b"g", first)]))
    stored = defaultdict(bytes, {b"g": b"".join(earlier.compacted("g", first)) + last})
    follow(later, stored, dict(stored))
    assert {user: line[0][0] for user, line in timelines(later.state).items()} == {
        "a": 0,
        "b": 2000,
    }


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)
FIELDS = ["user", "item", "rating", "timestamp", "type", "from", "title", "year", "attributes"]
TIMES = st.datetimes().map(str) | st.sampled_from(
    ["nan", "inf", "1e400", "²", "9999-12-31T23:59-23:59"]
)
NEARLY = st.builds(
    lambda event, noise, time: json.dumps(event | noise | time).encode(),
    EVENTS,
    st.dictionaries(st.sampled_from(FIELDS), JSON, max_size=2),
    st.fixed_dictionaries({}, optional={"timestamp": TIMES}),
)


@settings(max_examples=500)
@given(NEARLY | st.binary(max_size=40), st.integers(-1, 2**63 - 1))
def test_any_record_is_either_applied_or_refused_with_a_reason(value, sent):
    record = Record(value, sent, 0, 0)
    packed = RULES.pack([record], NOW)
    assert len(packed.users) + len([reason for _, reason in packed.refused if reason]) == 1
    assert len(Unpacked(bundle(packed.profiles.items())).ids) == len(packed.users)
    patches, refused = read_patches([record])
    assert bool(patches) != bool(refused)


@given(st.binary(max_size=120))
def test_damaged_bytes_are_never_read_past_their_end(profile):
    packed = bundle([(b"user", profile)])
    with contextlib.suppress(CorruptRecords):
        unpacked = Unpacked(packed)
        assert (unpacked.ends - unpacked.starts).sum() == len(profile)
