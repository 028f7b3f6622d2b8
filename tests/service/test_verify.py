"""`verify` names each kind of damage to Redis, and `--repair` mends it."""

import json

import pytest

from dev.service import Service
from tests.service.support import as_exported, exported, rating, small_world, stored, unique

CATALOGUE, EVENTS = small_world()


@pytest.fixture(scope="module")
def service(kafka, any_redis):
    with Service(kafka=kafka, redis=any_redis, namespace=unique(), auto_retrain=False) as service:
        service.post("/v1/items", [*CATALOGUE, {"item": "secret", "hidden": True}])
        service.post("/v1/events", [*EVENTS, rating("gone", "m1")])
        service.call("DELETE", "/v1/users", user="gone")
        yield service


class Vandal:
    def __init__(self, service):
        self.service, self.redis, self.prefix = service, service.redis(), service.namespace

    def private(self, name):
        (key,) = self.redis.scan_iter(f"{self.prefix}:{{*}}:{name}", count=10_000)
        return key

    def edit_list(self, key, entry=None, **fields):
        found = stored(self.service, key) or stored(self.service, "trending")
        found["items"][:1] = [{"item": entry, "score": 1, "title": None}] if entry else []
        self.redis.set(f"{self.prefix}:{key}", json.dumps(found | fields))

    def copy_profile(self, source, target):
        self.redis.append(self.private(target), self.redis.get(self.private(source)))

    def reload(self):
        """So that memory agrees with the damage, and only Kafka knows better."""
        self.service.call("PUT", "/v1/facts", {"types": {unique(): {"rank": 1, "weight": 0}}})
        self.service.settle()


DAMAGE = {
    "user u1: the 12 events served differ": lambda v: v.redis.delete(v.private("profile:u1")),
    "user u2: the stored profile is damaged": lambda v: v.redis.append(
        v.private("profile:u2"), "?"
    ),
    "item m3: its catalogue entry": lambda v: v.redis.hdel(v.private("catalogue"), "m3"),
    "hidden is wrong": lambda v: v.redis.delete(f"{v.prefix}:hidden"),
    "recs:u3 is missing": lambda v: v.redis.delete(f"{v.prefix}:recs:u3"),
    "similar:m3 is missing or unreadable": lambda v: v.redis.set(f"{v.prefix}:similar:m3", "{"),
    "recs:u4 holds the hidden item": lambda v: v.edit_list("recs:u4", "secret"),
    "which the user has taken off": lambda v: v.edit_list("recs:u0", EVENTS[0]["item"]),
    "recs:gone belongs to a forgotten": lambda v: v.edit_list("recs:gone"),
    "recs:u5 is older": lambda v: v.edit_list("recs:u5", updated=1.0),
    "m2: its similarity row in Redis": lambda v: v.redis.hdel(v.private("index:*"), "row:m2"),
    "their counts in Redis are wrong": lambda v: v.redis.hdel(v.private("index:*"), "counts:0"),
}


def test_damage_of_each_kind_is_named_and_mended(service):
    assert service.run("verify", "--log").stdout == "No differences.\n"
    for damage in DAMAGE.values():
        damage(Vandal(service))
    report = service.run("verify", check=False)
    assert report.returncode == 1
    for named in DAMAGE:
        assert named in report.stdout
    assert "Repaired" in service.run("verify", "--repair").stdout
    assert service.post("/v1/verify", log=True)["differences"] == []
    assert exported(service) == as_exported(EVENTS)


def test_only_the_log_shows_damage_that_memory_shares(service):
    vandal = Vandal(service)
    vandal.redis.delete(vandal.private("profile:u7"))
    vandal.copy_profile("profile:u9", "profile:u8")
    vandal.redis.hset(vandal.private("catalogue"), "m5", '{"item": "m5", "title": "Wrong"}')
    vandal.reload()
    assert exported(service) != as_exported(EVENTS)
    found = service.post("/v1/verify", log=True)["differences"]
    assert {line.split(":")[0] for line in found if "topic" in line} == {
        "user u7",
        "user u8",
        "item m5",
    }
    assert service.post("/v1/verify", log=True, repair=True)["ok"]
    assert exported(service) == as_exported(EVENTS)
    assert service.get("/v1/items", item="m5")["entry"]["title"] == CATALOGUE[5]["title"]
