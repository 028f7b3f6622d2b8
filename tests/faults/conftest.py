import subprocess
import sys

import pytest

import dev.service
from dev.kafka import NativeKafka
from dev.server import HOST, free_port
from dev.service import Service
from tests.faults.support import PASSWORD


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """ca.crt, and own.crt with own.key, which serve both servers and clients."""
    folder = tmp_path_factory.mktemp("certificates")
    new = "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    for options in (
        "-subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        "-subj /CN=own -keyout own.key -out own.crt -CA ca.crt -CAkey ca.key"
        f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    both = (folder / "own.key").read_text() + (folder / "own.crt").read_text()
    (folder / "own.pem").write_text(both)
    return folder


@pytest.fixture(scope="session")
def secure_listeners():
    return {name: f"{HOST}:{free_port()}" for name in ("SASL_SSL", "SSL")}


@pytest.fixture(scope="session")
def broker(certificates, secure_listeners):
    """One to kill, set up as in production: records expire, and no topic creates itself."""
    login = "org.apache.kafka.common.security"
    settings = {
        "auto.create.topics.enable": "false",
        "log.retention.ms": str(7 * 86_400_000),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates / "own.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "ca.crt",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'{login}.plain.PlainLoginModule required user_app="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": (
            f"{login}.scram.ScramLoginModule required;"
        ),
    }
    with NativeKafka(settings=settings, listeners=secure_listeners) as server:
        yield server


@pytest.fixture
def on_broker(broker, redis_url, namespace):
    """Makes services that share one store and one set of topics."""
    shared = {"kafka": broker.address, "redis": redis_url, "namespace": namespace}
    return lambda **settings: Service(**shared | {"auto_retrain": False} | settings)


@pytest.fixture
def patch_service(monkeypatch):
    """Has the services that are started next run this code first."""

    def patch(code):
        program = f"{code}\nfrom matinee.cli import main\nmain()"
        monkeypatch.setattr(dev.service, "MATINEE", [sys.executable, "-P", "-c", program])

    return patch
