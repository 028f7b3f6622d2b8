import json

import pytest
from confluent_kafka import Producer

from dev.service import Service
from matinee.cli.demo import film_ratings


@pytest.fixture(scope="session")
def films():
    """The catalogue and the events of the demo's 100,004 real ratings."""
    return film_ratings()


@pytest.fixture(scope="session")
def producer(kafka):
    """Another client than the service's own."""
    client = Producer({"bootstrap.servers": kafka, "linger.ms": 5, "log_level": 0})

    def send(topic, records, key=None, **options):
        for record in records:
            value = json.dumps(record) if isinstance(record, dict) else record
            client.produce(topic, value, record[key] if key else None, **options)
            client.poll(0)
        assert client.flush(60) == 0

    return send


@pytest.fixture(
    params=["redis_url", "redis_cluster_url"], ids=["single", "cluster"], scope="module"
)
def any_redis(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def on_kafka(kafka, redis_url, namespace):
    """Makes services that share one store and one set of topics."""

    def make(**settings):
        shared = {"kafka": kafka, "redis": redis_url, "namespace": namespace, "auto_retrain": False}
        return Service(**shared | settings)

    return make
