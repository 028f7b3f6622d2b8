from contextlib import closing

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from dev.server import wait_until

PASSWORD = "s3cret-Xq7"


def refusal(service):
    """The last line of a service that ends with a failure, started here unless it runs."""
    with closing(service):
        if not hasattr(service, "process"):
            service.launch()
        assert service.process.wait(120) == 1
        log = service.log.read_text()
        assert "Traceback" not in log, log
        assert PASSWORD not in log
        return log.splitlines()[-1]


class Admin(AdminClient):
    def __init__(self, broker):
        self._options = {"bootstrap.servers": broker.address, "log_level": 0}
        super().__init__(self._options)
        # Just after a freeze the broker may name no controller, and a request would time out.
        wait_until(lambda: self.list_topics(timeout=30).controller_id >= 0, "the controller")

    def names(self):
        return set(self.list_topics(timeout=30).topics)

    def create(self, *topics, partitions=1, config=None):
        new = [NewTopic(topic, partitions, config=config or {}) for topic in topics]
        done(self.create_topics(new))
        wait_until(lambda: self.names() >= {*topics}, "the topics")

    def recreate(self, topic):
        done(self.delete_topics([topic]))
        wait_until(lambda: topic not in self.names(), "the topic to go")
        self.create(topic)

    def send(self, topic, values):
        producer = Producer(self._options)
        for value in values:
            producer.produce(topic, value, partition=0)
        assert producer.flush(60) == 0


def done(futures):
    return [future.result(60) for future in futures.values()]
