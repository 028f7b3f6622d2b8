"""Real servers for the whole run, each started when a test first asks for it."""

import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from dev.kafka import throwaway_kafka
from dev.redis import NativeRedisCluster, throwaway_redis

settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")

# Tests run side by side, and BLAS's threads would only wait for each other.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

# The developer's own settings must not point a test at a service that they care about.
for name in [name for name in os.environ if name.startswith("MATINEE_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def kafka():
    """HOST:PORT of a broker."""
    with throwaway_kafka() as address:
        yield address


@pytest.fixture(scope="session")
def redis_url():
    with throwaway_redis() as url:
        yield url


@pytest.fixture(scope="session")
def redis_cluster_url():
    """The URL of one node of three."""
    with NativeRedisCluster() as cluster:
        yield cluster.url


@pytest.fixture
def namespace():
    """A prefix for topics and keys that no other test uses."""
    return f"test{uuid.uuid4().hex[:12]}"
