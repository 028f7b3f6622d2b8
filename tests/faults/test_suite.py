"""The fault suite's short run."""

import pytest

from dev.faults import kinds, suite
from dev.faults.fleet import Fleet
from dev.faults.ledger import Ledger
from dev.redis import NativeRedis, NativeRedisCluster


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
