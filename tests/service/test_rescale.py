"""A site that rates from 1 to 10, on a store whose scale nobody chose."""

import json

from dev.server import wait_until
from dev.service import Service
from tests.service.support import as_exported, exported, rating, stored

RATINGS = [rating(f"u{n % 20}", f"m{n // 20}", 1 + n % 7 + n % 4, 1e9 + n) for n in range(400)]
HIGH = [event for event in RATINGS if event["rating"] > 5]


def alarms(service):
    """What status, doctor and the metrics say of the scale."""
    findings = json.loads(service.run("doctor", "--json", check=False).stdout)["findings"]
    (ratio,) = (
        float(line.split()[1])
        for line in service.http.get("/metrics").text.splitlines()
        if line.startswith("matinee_ratings_outside_scale_ratio")
    )
    broken = [finding["mend"] for finding in findings if finding["level"] == "broken"]
    return (
        "matinee rescale" in service.run("status").stdout,
        "matinee rescale" in str(broken),
        ratio,
    )


def test_rescale_takes_in_what_kafka_still_has(on_kafka, producer):
    with on_kafka() as service:
        topic, forget = f"{service.namespace}.ratings", {"type": "forget", "user": "u0"}
        producer(topic, [*RATINGS, forget])
        assert service.settle()["rejected"] == len(HIGH)
        assert alarms(service) == (True, True, len(HIGH) / len(RATINGS))
        service.post("/v1/retrain")
        assert "from 1 to 5" in service.run("rescale", "2:10", check=False).stderr

        assert f"Took in {len(HIGH)} " in service.run("rescale", "1:10").stdout
        producer(topic, [late := rating("new", "m1", 10, 1e9)])
        assert service.settle()["scale"] == [1, 10]
        expected = as_exported([late, *(event for event in RATINGS if event["user"] != "u0")])
        assert exported(service) == expected
        assert alarms(service) == (False, False, 0)
        wait_until(lambda: service.get("/v1/status")["model"] == 2, "a model for the new scale")
        assert service.post("/v1/verify", log=True)["differences"] == []

        client = service.redis()
        client.delete(*client.keys(f"{service.namespace}:*"))
        wait_until(lambda: stored(service, "recs:new"), "the rebuild")
        assert service.settle()["scale"] == [1, 10]
        assert exported(service) == expected


def test_a_store_that_missed_the_change_makes_it_at_the_next_start(on_kafka, producer):
    with on_kafka() as service:
        producer(f"{service.namespace}.ratings", RATINGS)
        service.settle()
        service.kill()
        producer(f"{service.namespace}.facts", [{"scale": [1, 10], "replaces": [0.5, 5]}])
        service.start()
        wait_until(lambda: exported(service) == as_exported(RATINGS), "the refused ratings")


def test_rescale_does_not_wait_for_agents_that_are_not_running(on_kafka, producer):
    with on_kafka(roles="api") as api:
        with on_kafka(roles="agents"):
            producer(f"{api.namespace}.ratings", RATINGS)
            api.settle()
        reply = api.http.post("/v1/rescale", json={"scale": [1, 10]}, timeout=100)
        assert reply.status_code == 409 and "--roles agents" in reply.text
        with on_kafka(roles="agents"):
            wait_until(lambda: exported(api) == as_exported(RATINGS), "the refused ratings")


def test_without_kafka_the_refused_can_be_sent_again():
    with Service(auto_retrain=False) as service:
        service.http.post("/v1/events", json=HIGH[0])
        assert alarms(service) == (False, False, 0)
        for event in RATINGS[:60]:
            service.http.post("/v1/events", json=event)
        assert alarms(service)[:2] == (True, True)
        assert json.loads(service.run("rescale", "-10:10", "--json").stdout)["scale"] == [-10, 10]
        service.post("/v1/events", RATINGS, wait=True)
        assert exported(service) == as_exported(RATINGS)
        assert alarms(service) == (False, False, 0)
