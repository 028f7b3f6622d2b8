import socket

import pytest
import redis
from confluent_kafka import Consumer, Producer

from dev.kafka import NativeKafka
from dev.redis import NativeRedis
from matinee.recommender.schema.errors import MatineeError

IN_1995 = 800_000_000_000


def test_kafka_takes_transactions_and_old_timestamps(kafka, namespace):
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": namespace})
    producer.init_transactions(60)
    for value, end in [
        (b"aborted", producer.abort_transaction),
        (b"committed", producer.commit_transaction),
    ]:
        producer.begin_transaction()
        producer.produce(namespace, value, timestamp=IN_1995)
        producer.flush(60)
        end(60)
    consumer = Consumer(
        {"bootstrap.servers": kafka, "group.id": namespace, "auto.offset.reset": "earliest"}
    )
    consumer.subscribe([namespace])
    record = consumer.poll(60)
    consumer.close()
    assert (record.value(), record.timestamp()[1]) == (b"committed", IN_1995)
    assert record.offset() > 0


def test_a_taken_port_is_refused_and_nothing_is_left():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        server = NativeKafka(taken.getsockname()[1])
        with pytest.raises(MatineeError, match=f"Cannot listen on {server.address}"), server:
            pass
    assert not server.folder.exists()


@pytest.mark.parametrize("fault", [NativeRedis.kill, NativeRedis.stop])
def test_a_server_comes_back_on_its_port_with_its_data(fault):
    with (
        NativeRedis(settings={"maxmemory": "64mb"}) as server,
        redis.from_url(server.url) as client,
    ):
        client.set("key", "value")
        first = server.pid
        fault(server)
        server.start()
        assert client.info()["process_id"] == server.pid != first
        assert client.info()["maxmemory"] == 64 * 2**20
        assert client.get("key") == b"value"
    assert not server.folder.exists()


def test_the_cluster_spreads_keys_over_three_nodes(redis_cluster_url, namespace):
    keys = [f"{namespace}:{number}" for number in range(100)]
    with redis.RedisCluster.from_url(redis_cluster_url) as cluster:
        assert all(cluster.set(key, "value") for key in keys)
        assert len({cluster.get_node_from_key(key).port for key in keys}) == 3
