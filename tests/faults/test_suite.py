"""The fault suite's short run."""

from collections import defaultdict

import pytest

from dev.faults import kinds, suite
from dev.faults.fleet import Fleet
from dev.faults.ledger import Ledger
from dev.faults.traffic import seeded_events
from dev.redis import NativeRedis, NativeRedisCluster
from matinee.store.keys import Keys


@pytest.mark.timeout(600)
def test_each_kind_of_fault_loses_nothing(broker, namespace):
    faults = suite.schedule(len(kinds.FAULTS), seed=0)
    with NativeRedis() as redis, Fleet(broker, [redis], namespace=namespace) as fleet:
        result = suite.run(fleet, 20_000, faults, seed=0)
        assert result.failures == []
        assert len(result.recoveries) == len(kinds.FAULTS)
        assert result.standing > 1000 and result.poisoned

        # The same checks fail on a store that holds something else.
        failures = list(suite.failures(fleet, {("u1", "m1"): (1.0, 1, "rate")}, poisoned=0))
        assert [failure.split()[1] for failure in failures] == ["records", "and"]
        (failure,) = suite.user_failures(fleet.api, {}, ["probe0"])
        assert "probe0 has 1 events of 0, and 1 lists" in failure


def test_a_cluster_outlives_faults_of_its_nodes(broker, namespace):
    faults = [kinds.redis_gone_back_in_time, kinds.redis_emptied]
    with (
        NativeRedisCluster() as cluster,
        Fleet(broker, cluster.nodes, namespace=namespace, auto_retrain=False) as fleet,
    ):
        assert suite.run(fleet, 5000, faults, seed=0).failures == []


def test_the_ledger_keeps_the_newest_of_the_highest_rank_after_removals():
    ledger = Ledger()
    for event in (
        {"user": "a", "item": "x", "rating": 5, "timestamp": 2},
        {"user": "a", "item": "x", "rating": 1, "timestamp": 1},
        {"user": "a", "item": "x", "type": "view", "timestamp": 3},
        {"user": "a", "item": "y", "type": "unrate", "timestamp": 5},
        {"user": "a", "item": "y", "rating": 3, "timestamp": 4},
        {"user": "a", "item": "y", "type": "view", "timestamp": 6},
        {"user": "b", "type": "forget", "timestamp": 8},
        {"user": "b", "item": "x", "rating": 2, "timestamp": 7},
    ):
        ledger.note(event)
    assert ledger.standing() == {("a", "x"): (5, 2, "rate"), ("a", "y"): (None, 6, "view")}


@pytest.mark.parametrize(
    ("forgotten", "owners"),
    [
        (None, {"w": "a", "x": "c", "y": "c", "z": "c"}),
        ("guest", {"y": "c", "z": "c"}),
        ("a", {"x": "c", "y": "c", "z": "c"}),
        ("b", {"w": "a", "x": "c", "z": "c"}),
        ("c", {"w": "a", "z": "c"}),
    ],
)
def test_the_ledger_follows_merges_and_forgets_the_sender_or_the_owner(forgotten, owners):
    ledger = Ledger()
    for time, event in enumerate(
        [
            {"user": "guest", "item": "w", "rating": 4},
            {"type": "merge", "from": "guest", "user": "a"},
            {"user": "guest", "item": "x", "rating": 4},
            {"type": "merge", "from": "guest", "user": "b"},
            {"user": "b", "item": "y", "rating": 4},
            {"type": "merge", "from": "b", "user": "c"},
            {"type": "forget", "user": forgotten or "nobody"},
            {"user": "guest", "item": "z", "rating": 4},
        ],
        start=1,
    ):
        ledger.note(event | {"timestamp": time})
    assert {item: user for user, item in ledger.standing()} == owners


def test_the_traffic_merges_and_forgets_across_shards():
    events, shard = list(seeded_events(5000, seed=0)), Keys("any", 8).shard
    accounts, merged_at = defaultdict(set), {}
    for event in events:
        if event.get("type") == "merge":
            accounts[event["from"]].add(event["user"])
            merged_at[event["from"]] = event["timestamp"]
    targets = set().union(*accounts.values())
    forgotten = {event["user"] for event in events if event.get("type") == "forget"}

    apart = [g for g, own in accounts.items() if shard(g.encode()) != shard(min(own).encode())]
    assert len(apart) > len(accounts) / 2
    assert any(len(own) == 2 for own in accounts.values())
    assert any(event["timestamp"] > merged_at.get(event["user"], 2e12) for event in events)
    # A guest, the middle of a chain, and an account.
    for ids in accounts.keys() - targets, accounts.keys() & targets, targets - accounts.keys():
        assert ids & forgotten
