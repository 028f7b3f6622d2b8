"""A data folder and a backup of format 1 open whole."""

import time

import pytest

from dev.server import wait_until
from dev.service import Service
from tests.service.support import exported, ids, rating, stored
from tests.upgrade.format1 import Format1

T = 1_600_000_000


def event(kind, user, timestamp, **more):
    return {"type": kind, "user": user, "timestamp": timestamp, **more}


STORE = Format1(
    scale=(1, 10),
    types={"share": {"rank": 2, "weight": 0.8}},
    shards=4,
    items=[
        {"item": "heat", "title": "Heat", "year": 1995, "attributes": {"genres": ["Crime"]}},
        {"item": "amélie", "title": "Amélie", "attributes": {"price": 9.5, "subtitled": True}},
        {"item": "casino", "title": "Casino", "attributes": {"genres": ["Crime", "Drama"]}},
        {"item": "hidden", "title": "Hidden", "hidden": True},
        {"item": "deleted", "deleted": True},
    ],
    events=[
        rating("ann", "heat", 3, T),
        rating("ann", "heat", 9, T + 1),
        rating("ann", "casino", 7, T + 2),
        event("unrate", "ann", T + 3, item="casino"),
        event("view", "ann", T + 4.5, item="hidden"),
        rating("zoë {1}", "amélie", 10, T + 5),
        event("share", "zoë {1}", T + 6, item="uncatalogued"),
        rating("zoë {1}", "deleted", 1, received=T + 7),
        rating("gone", "casino", 8, T + 8),
        event("forget", "gone", T + 9),
        event("view", "guest-1", T + 10, item="casino"),
        event("merge", "bob", T + 11, **{"from": "guest-1"}),
        event("purchase", "bob", T + 12, item="heat"),
    ],
)
STANDING = {
    ("ann", "heat"): (9, T + 1, "rate"),
    ("ann", "hidden"): (None, T + 4.5, "view"),
    ("zoë {1}", "amélie"): (10, T + 5, "rate"),
    ("zoë {1}", "uncatalogued"): (None, T + 6, "share"),
    ("zoë {1}", "deleted"): (1, T + 7, "rate"),
    ("bob", "casino"): (None, T + 10, "view"),
    ("bob", "heat"): (None, T + 12, "purchase"),
}


def assert_whole(service):
    status = service.settle()
    assert exported(service) == STANDING
    assert (status["users"], status["ratings"], status["rejected"]) == (3, len(STANDING), 0)
    assert (status["scale"], status["scale_fixed"]) == ([1, 10], True)
    assert status["types"]["share"] == {"rank": 2, "weight": 0.8, "takes_off": False}
    for item in STORE.items:
        assert service.get("/v1/items", item=item["item"])["entry"] == item
    with service.redis() as client:
        assert client.smembers("matinee:hidden") == {b"hidden", b"deleted"}
    wait_until(lambda: "casino" in ids(stored(service, "recs:ann")), "the list to be ranked")
    assert not set(ids(stored(service, "recs:ann"))) & {"heat", "hidden", "deleted"}
    assert stored(service, "recs:gone") is None

    # The removals and the merge still hold against events that come late.
    late = [rating("ann", "casino", 7, T + 2), rating("gone", "casino", 8, T + 8)]
    service.post("/v1/events", [*late, rating("guest-1", "amélie", 6, T + 10)], wait=True)
    assert exported(service) == STANDING | {("bob", "amélie"): (6, T + 10, "rate")}
    assert service.post("/v1/verify")["differences"] == []


@pytest.mark.parametrize("settled", [True, False], ids=["stopped", "killed"])
def test_a_data_folder(tmp_path, settled):
    STORE.write_folder(tmp_path, settled)
    with Service(data=str(tmp_path), auto_retrain=False) as service:
        assert_whole(service)


def test_a_backup(tmp_path):
    STORE.write_backup(tmp_path / "backup.gz")
    with Service(auto_retrain=False) as service:
        service.run("restore", tmp_path / "backup.gz")
        assert_whole(service)


def test_events_dated_ahead_count_from_when_they_were_received(tmp_path):
    now = int(time.time())
    ahead = {"timestamp": now + 20 * 3600, "received": now - 60}
    events = [rating("ann", "heat", 1) | ahead, {"type": "forget", "user": "bob"} | ahead]
    Format1(events=events, items=[], scale=(1, 10)).write_folder(tmp_path, settled=False)
    with Service(data=str(tmp_path), auto_retrain=False) as service:
        assert exported(service) == {("ann", "heat"): (1, now - 60, "rate")}
        service.post("/v1/events", [rating(u, "heat", 9, now) for u in ("ann", "bob")], wait=True)
        assert exported(service) == {(u, "heat"): (9, now, "rate") for u in ("ann", "bob")}
        assert service.post("/v1/verify")["differences"] == []


def test_an_old_backup_undoes_nothing_in_an_upgraded_store(tmp_path):
    then = [{"item": "a", "hidden": True, "attributes": {"price": 1}}, {"item": "b", "title": "B"}]
    now = [{"item": "a", "attributes": {"price": 2}}, {"item": "b", "deleted": True}]
    Format1(events=[], items=[*then, {"item": "c"}]).write_backup(tmp_path / "backup.gz")
    Format1(events=[], items=now).write_folder(tmp_path / "data", settled=True)
    with Service(data=str(tmp_path / "data"), auto_retrain=False) as service:
        service.run("restore", tmp_path / "backup.gz")
        assert [service.get("/v1/items", item=i)["entry"] for i in "abc"] == [*now, {"item": "c"}]
