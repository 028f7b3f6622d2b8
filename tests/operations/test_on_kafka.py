"""Metrics, history and doctor with the roles in two processes, and a Kafka that is then killed."""

import json
import re
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from dev.kafka import NativeKafka
from dev.server import wait_until
from dev.service import Service
from tests.operations.support import at, doctor, scraped
from tests.service.support import ids, small_world, stored, unique

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def broker():
    with NativeKafka() as running:
        yield running


@pytest.fixture(scope="module")
def admin(broker):
    return AdminClient({"bootstrap.servers": broker.address, "log_level": 0})


@pytest.fixture(scope="module")
def processes(broker, redis_url):
    shared = {"kafka": broker.address, "redis": redis_url, "namespace": unique(), "partitions": 1}
    with (
        Service(**shared, roles="agents,api") as service,
        Service(**shared, roles="trainer", auto_retrain=False) as trainer,
    ):
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        like = {"type": "like", "user": "u1", "item": ids(stored(service, "recs:u1"))[0]}
        service.post("/v1/events", like, wait=True)
        producer = Producer({"bootstrap.servers": broker.address, "log_level": 0})
        producer.produce(f"{service.namespace}.ratings", "not JSON")
        for request in {"id": 1, "user": "u1"}, {"id": 2, "n": 0}:
            producer.produce(f"{service.namespace}.requests", json.dumps(request))
        assert producer.flush(60) == 0
        service.post("/v1/retrain")
        service.get("/v1/recommendations")
        wait_until(lambda: scraped(service)["matinee_lookups_total", "error"], "the lookups")
        yield service, trainer


def test_metrics_count_what_happened(processes):
    service, trainer = processes
    for number in range(3):
        service.http.get(f"/no/such/page/{number}")
    figures, alone = scraped(service), scraped(trainer)
    of_the_store = {
        ("matinee_records_total",): 90 + 90 * 12 + 1,
        ("matinee_rejected_records_total",): 1,
        ("matinee_trainings_total",): 1,
        ("matinee_last_training_failed",): 0,
        ("matinee_live_likes",): 1,
        ("matinee_live_hits", "served"): 1,
        ("matinee_processes", "trainer"): 1,
        ("matinee_redis_up",): 1,
    }
    its_own = {
        ("matinee_lag_records",): 0,
        ("matinee_kafka_up",): 1,
        ("matinee_model_version",): 1,
        ("matinee_lookups_total", "answered"): 1,
        ("matinee_lookups_total", "error"): 1,
        ("matinee_http_requests_total", "404", "GET", "other"): 3,
        ("matinee_http_request_duration_seconds_count", "POST", "/v1/events"): 2,
    }
    assert {key: figures[key] for key in of_the_store | its_own} == of_the_store | its_own
    assert {key: alone[key] for key in of_the_store} == of_the_store
    assert not alone.keys() & its_own
    assert figures["matinee_lists_written_total",] >= 180


def test_rules_dashboard_and_manual_name_what_is_exported(processes):
    exported = {name for name, *_ in scraped(processes[0])}

    def named(path):
        return set(re.findall(r"\b(?:matinee|process)_[a-z_]+", (ROOT / path).read_text()))

    for path in "deploy/alerts.yml", "deploy/grafana.json":
        assert named(path) and named(path) <= exported
    identities = {re.sub("_(bucket|count|sum)$", "", name) for name in exported}
    assert named("docs/monitoring.md") == identities


def test_history_adds_up_to_the_records_taken(processes):
    service, _ = processes

    def taken():
        history = service.get("/v1/history")
        return history["interval"] * sum(s["records_per_second"] or 0 for s in history["samples"])

    # A busy machine stretches the intervals, which makes the sum fall short.
    wait_until(lambda: 300 < taken() < 1200, "the samples", 30)
    samples = service.get("/v1/history")["samples"]
    assert service.get("/v1/history", since=samples[0]["time"])["samples"][0] == samples[1]


def test_doctor_creates_no_topic_and_finds_bad_ones(broker, admin, redis_url, namespace):
    configs = {"ratings": {"cleanup.policy": "compact"}, "items": {"retention.ms": "60000"}}
    for name, config in configs.items():
        topic = f"{namespace}.{name}"
        admin.create_topics([NewTopic(topic, 1, config=config)])[topic].result()
    found, printed = doctor(
        "--kafka", broker.address, "--redis", redis_url, "--namespace", namespace
    )
    assert [*at("broken", found)] == ["topics"]
    assert f"{namespace}.ratings is compacted" in at("broken", found)["topics"]
    assert f"{namespace}.items drops old records" in printed
    assert f"no topic {namespace}.facts" in printed
    assert f"{namespace}.facts" not in admin.list_topics().topics


def test_doctor_finds_records_lost_while_no_agents_ran(broker, admin, redis_url, namespace):
    with Service(kafka=broker.address, redis=redis_url, namespace=namespace, roles="api") as api:
        api.post("/v1/items", {"item": "never read"})
        for deletion in admin.delete_records([TopicPartition(f"{namespace}.items", 0, 1)]).values():
            deletion.result()
        found = at("broken", api.get("/v1/doctor")["findings"])
    assert [*found] == ["agents", "offsets"]
    assert "deleted unread" in found["offsets"] and "ACCEPT_LOST_RECORDS" in found["offsets"]


def test_with_kafka_killed_metrics_answer_and_doctor_names_it(broker, processes):
    service, _ = processes
    well = at("ok", doctor("--url", service.url)[0])
    assert {"kafka", "topics", "offsets", "agents", "trainer"} <= well.keys()
    broker.kill()
    figures = scraped(service)
    assert (figures["matinee_kafka_up",], figures["matinee_redis_up",]) == (0, 1)
    assert ("matinee_lag_records",) not in figures
    assert [*at("broken", doctor("--url", service.url)[0])] == ["kafka"]
