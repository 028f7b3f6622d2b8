import re

import pytest
from confluent_kafka.admin import AdminClient

from dev import kafka, redis
from dev.compose import FILE, command_and_environment, services
from dev.server import free_port

ROLES = ["agents", "trainer", "api"]


def mounted(service):
    return {v["target"] for v in services()[service]["volumes"] if v["type"] == "volume"}


def listeners(setting):
    return dict(entry.split("://") for entry in setting.split(","))


def test_every_service_is_checked_and_restarted():
    assert set(services()) == {"kafka", "redis", *ROLES}
    for service in services().values():
        assert service["healthcheck"]["test"]
        assert service["restart"] == "unless-stopped"


def test_ports_are_published_on_loopback_only():
    published = {
        (name, port.get("host_ip"), int(port["published"]), port["target"])
        for name, service in services().items()
        for port in service.get("ports", [])
    }
    assert published == {
        ("kafka", "127.0.0.1", 9092, 9092),
        ("redis", "127.0.0.1", 6379, 6379),
        ("api", "127.0.0.1", 8400, 8400),
    }


@pytest.mark.parametrize("role", ROLES)
def test_each_role_waits_for_the_shared_stores(role):
    command, environment = command_and_environment(role)
    advertised = listeners(services()["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"])
    assert command[:4] == ["matinee", "serve", "--roles", role]
    assert command[4:] == (["--host", "0.0.0.0"] if role == "api" else [])
    assert environment["MATINEE_KAFKA"] == advertised["CONTAINERS"]
    assert environment["MATINEE_REDIS"] == "redis://redis:6379"
    awaited = {name: rule["condition"] for name, rule in services()[role]["depends_on"].items()}
    assert awaited == {"kafka": "service_healthy", "redis": "service_healthy"}


def test_agents_hold_nothing_that_replicas_would_fight_over():
    assert not {"container_name", "ports", "volumes"} & set(services()["agents"])


def test_data_and_the_generated_key_outlive_their_containers():
    assert services()["kafka"]["environment"]["KAFKA_LOG_DIRS"] in mounted("kafka")
    assert services()["api"]["environment"]["MATINEE_DATA"] in mounted("api")
    assert "/data" in mounted("redis")
    command = " ".join(services()["redis"]["command"])
    assert "--appendonly yes" in command
    assert "--maxmemory-policy noeviction" in command


def test_no_key_is_built_in():
    assert services()["api"]["environment"]["MATINEE_API_KEY"] == ""


def test_tests_use_the_same_images():
    assert services()["kafka"]["image"] == kafka.IMAGE
    assert services()["redis"]["image"] == redis.IMAGE


def test_kafka_starts_with_these_settings_and_sends_the_host_to_the_published_port():
    environment = services()["kafka"]["environment"]
    assert listeners(environment["KAFKA_ADVERTISED_LISTENERS"])["HOST"] == "127.0.0.1:9092"
    ports = {old: free_port() for old in ("9092", "9093", "19092")}
    settings = {
        name.removeprefix("KAFKA_").lower().replace("_", "."): re.sub(
            r"[\w.]*:(\d+)", lambda address: f"127.0.0.1:{ports[address[1]]}", value
        )
        for name, value in environment.items()
        if name != "KAFKA_LOG_DIRS"
    }
    with kafka.NativeKafka(ports["9092"], settings) as server:
        admin = AdminClient({"bootstrap.servers": server.address})
        [broker] = admin.list_topics(timeout=60).brokers.values()
        assert f"{broker.host}:{broker.port}" == server.address


def test_the_image_compiles_and_runs_as_one_user_who_is_not_root():
    last_stage = (FILE.parent / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert re.findall(r"^USER (.*)", last_stage, re.MULTILINE) == ["matinee"]
    assert last_stage.index("USER matinee") < last_stage.index("RUN matinee compile")
