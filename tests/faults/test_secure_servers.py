"""TLS, SASL and ACL users, on real servers."""

import asyncio
import json
import re
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from dev.redis import NativeRedis
from dev.server import HOST, free_port
from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.kafka_address import kafka_address
from matinee.settings import load_settings
from matinee.store.connection import Connection
from tests.faults.support import PASSWORD, Admin, done, refusal
from tests.service.support import consume, small_world

MANUAL = Path(__file__).parents[2] / "docs" / "deploying.md"


@pytest.fixture(scope="module")
def secure_redis(certificates):
    settings = {
        "tls-port": free_port(),
        "tls-cert-file": certificates / "own.crt",
        "tls-key-file": certificates / "own.key",
        "tls-auth-clients": "no",
    }
    with NativeRedis(settings=settings) as server:
        yield server


@pytest.fixture
def redis_address(secure_redis, certificates, namespace):
    """Makes addresses for a user who has the manual's ACL rule, and no more."""
    rule = re.search(r"^ACL SETUSER matinee (.*)", MANUAL.read_text(), re.MULTILINE)[1]
    rule = rule.replace("matinee", namespace).replace("PASSWORD", PASSWORD)
    secure_redis.ask("ACL", "SETUSER", namespace, *rule.split())
    place = f"{HOST}:{secure_redis.settings['tls-port']}"
    trust = f"?ssl_ca_certs={certificates / 'ca.crt'}"
    return lambda password=PASSWORD, trust=trust: f"rediss://{namespace}:{password}@{place}{trust}"


@pytest.fixture
def sasl(broker, secure_listeners, certificates):
    return {
        "kafka": secure_listeners["SASL_SSL"],
        "kafka_ca_file": str(certificates / "ca.crt"),
        "kafka_username": "app",
        "kafka_password": PASSWORD,
    }


def connect_kafka(**settings):
    asyncio.run(kafka_address(load_settings(**settings)).check_connection())


def connect(url):
    async def attempt():
        redis = Connection(url)
        try:
            await redis.connect()
        finally:
            await redis.close()

    asyncio.run(attempt())


def test_everything_works_through_secured_servers_and_shows_no_secret(
    on_broker, broker, sasl, secure_redis, redis_address, namespace
):
    catalogue, events = small_world()
    with on_broker(**sasl, redis=redis_address(), log_level="debug") as service:
        service.post("/v1/items", [*catalogue, {"item": "m1", "hidden": True}])
        service.post("/v1/events", events, wait=True)
        Admin(broker).send(f"{namespace}.ratings", [b"junk"])
        Admin(broker).send(f"{namespace}.requests", [json.dumps({"id": 1, "user": "u1"})])
        assert consume(broker.address, f"{namespace}.replies", len)[0][1]["items"]
        service.call("DELETE", "/v1/users", user="u2")
        assert service.post("/v1/retrain")["version"] == 1
        assert service.post("/v1/verify", log=True)["differences"] == []
        pages = "status", "settings", "rejected", "models", "quality", "backup"
        shown = [service.http.get(f"/v1/{page}").raise_for_status().text for page in pages]
        assert service.stop() == 0
        assert PASSWORD not in "".join([*shown, service.log.read_text()])
    # The client's optional greeting is the one thing that it is refused.
    assert {entry["object"] for entry in secure_redis.ask("ACL LOG")} <= {"client|setinfo"}


def test_wrong_passwords_stop_the_service(on_broker, sasl, redis_address):
    wrong = f"{PASSWORD}x"
    assert "`kafka_password`" in refusal(on_broker(**sasl | {"kafka_password": wrong}))
    assert "refused access" in refusal(on_broker(redis=redis_address(wrong)))


def test_scram_and_client_certificates_let_us_in(broker, sasl, secure_listeners, certificates):
    admin, mechanism = Admin(broker), ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion("scram", mechanism, PASSWORD.encode())
    done(admin.alter_user_scram_credentials([user]))
    mutual = {"kafka": secure_listeners["SSL"], "kafka_ca_file": sasl["kafka_ca_file"]}
    with pytest.raises(MatineeError):
        connect_kafka(**mutual)
    own = {f"kafka_{kind}_file": str(certificates / "own.pem") for kind in ("cert", "key")}
    connect_kafka(**mutual, **own)
    connect_kafka(**sasl | {"kafka_username": "scram", "kafka_sasl_mechanism": "SCRAM-SHA-512"})


@pytest.mark.parametrize(
    ("change", "cause", "retried"),
    [
        ({"kafka_username": "other"}, "refused access", False),
        ({"kafka_sasl_mechanism": "SCRAM-SHA-256"}, "UnsupportedSaslMechanism", False),
        ({"kafka_ca_file": None, "kafka_tls": True}, "not trusted", False),
        ({"kafka_ca_file": None}, "wants TLS", True),
        ({"kafka_username": None, "kafka_password": None}, "a user name", True),
    ],
)
def test_kafka_names_what_is_wrong(sasl, change, cause, retried):
    with pytest.raises(MatineeError, match=cause) as caught:
        connect_kafka(**sasl | change)
    assert isinstance(caught.value, Unavailable) == retried
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": f"{PASSWORD}x"}, "refused access"),
        ({"trust": ""}, "ssl_ca_certs"),
        ({"password": f"123/{PASSWORD}"}, "percent-encoded"),
    ],
)
def test_redis_names_what_is_wrong_at_once(redis_address, change, cause):
    with pytest.raises(MatineeError, match=cause) as caught:
        connect(redis_address(**change))
    assert not isinstance(caught.value, Unavailable)
    assert PASSWORD not in str(caught.value)


def test_a_plain_password_is_enough():
    with NativeRedis(settings={"requirepass": PASSWORD}) as server:
        connect(f"redis://:{PASSWORD}@{server.address}")
        with pytest.raises(MatineeError, match="refused access"):
            connect(server.url)
