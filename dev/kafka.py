"""A throwaway Apache Kafka on loopback. `python -m dev.kafka` runs one in the foreground."""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from dev.server import HOST, NativeServer, docker_answers, free_port, loopback_container, wait_until
from matinee import programs
from matinee.recommender.schema.errors import MatineeError

VERSION = "4.1.2"
IMAGE = f"apache/kafka:{VERSION}"
_CLUSTER_ID = "bWF0aW5lZS10aHJvd2F3YQ"
_STARTED = "Kafka Server started"
_PROTOCOLS = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
# The quick compiler and the serial collector leave the cores to the program under test.
_JVM_OPTIONS = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


@contextmanager
def throwaway_kafka(port: int | None = None) -> Iterator[str]:
    """Yields HOST:PORT of an empty broker: a container where Docker answers, else a process."""
    port = port or free_port()
    with _container(port) if docker_answers() else NativeKafka(port):
        yield f"{HOST}:{port}"


class NativeKafka(NativeServer):
    """One KRaft node run from its jars. `settings` are server.properties'.

    `listeners` gives HOST:PORT for each further security protocol, such as SASL_SSL.
    """

    def __init__(
        self,
        port: int | None = None,
        settings: dict[str, str] | None = None,
        listeners: dict[str, str] | None = None,
    ) -> None:
        super().__init__(port, settings)
        self._listeners = "".join(f",{name}://{at}" for name, at in (listeners or {}).items())
        self._controller = f"{HOST}:{free_port()}"

    def _prepare(self) -> list[str]:
        listeners = self.address + self._listeners
        usual = _settings(listeners, listeners, self._controller) | {"log.dirs": "data"}
        lines = [f"{name}={value}\n" for name, value in (usual | self.settings).items()]
        (self.folder / "server.properties").write_text("".join(lines))
        # Kafka unpacks its compression libraries into the temporary folder.
        java = [str(_java()), *_JVM_OPTIONS, f"-Djava.io.tmpdir={self.folder}"]
        java += ["-cp", f"{_jars()}/*"]
        if not (self.folder / "data").exists():
            storage = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID]
            _run(
                "format Kafka's storage", [*java, *storage, "-c", "server.properties"], self.folder
            )
        return [*java, "kafka.Kafka", "server.properties"]

    def _ready(self) -> bool:
        return _STARTED.encode() in self.log.read_bytes()


def _settings(listener: str, advertised: str, controller: str) -> dict[str, str]:
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "listeners": f"PLAINTEXT://{listener},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{advertised}",
        "controller.listener.names": "CONTROLLER",
        "listener.security.protocol.map": _PROTOCOLS,
        "controller.quorum.voters": f"1@{controller}",
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        "group.initial.rebalance.delay.ms": "0",
        "group.min.session.timeout.ms": "1000",
        # After a kill, the node cannot register again until its old session has run out.
        "broker.heartbeat.interval.ms": "500",
        "broker.session.timeout.ms": "4000",
        # Retention goes by record time, and would soon delete ratings from decades ago.
        "log.retention.ms": "-1",
        "log.cleaner.dedupe.buffer.size": str(8 * 2**20),
    }


@contextmanager
def _container(port: int) -> Iterator[None]:
    # The same port inside and out, as the broker reaches itself at its advertised address.
    controller = f"{HOST}:{free_port()}"
    container = loopback_container(IMAGE, port, port)
    for name, value in _settings(f":{port}", f"{HOST}:{port}", controller).items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), value)
    with container:
        wait_until(lambda: _STARTED.encode() in container.get_logs()[0], "the Kafka container")
        yield


@cache
def _java() -> Path:
    return programs.find(programs.JAVA)


def _jars() -> Path:
    def fetch(folder: Path) -> None:
        print(f"Fetching Apache Kafka {VERSION} from Maven Central into {folder}", file=sys.stderr)
        maven = [str(programs.find(programs.MAVEN)), "--batch-mode", "--quiet"]
        maven += [f"-Dkafka.version={VERSION}", f"-DoutputDirectory={folder}"]
        _run("fetch Kafka", [*maven, "dependency:copy-dependencies"], Path(__file__).parent)

    return programs.cached(f"kafka-{VERSION}", fetch)


def _run(purpose: str, command: list[str], folder: Path) -> None:
    # Maven looks for Java on PATH, and ours may have come from conda-forge.
    path = os.pathsep.join([str(_java().parent), *os.get_exec_path()])
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)
    if done.returncode:
        output = (done.stdout + done.stderr).decode(errors="replace")
        raise MatineeError(f"Could not {purpose}:\n{output[-3000:]}")


def main() -> None:
    parser = argparse.ArgumentParser("./run kafka", description="Runs a throwaway Apache Kafka.")
    parser.add_argument("--port", type=int, default=9092, help="on loopback (default: 9092)")
    port = parser.parse_args().port or free_port()
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        server = _container(port) if docker_answers() else NativeKafka(port)
        with suppress(KeyboardInterrupt), server:
            print(f"Kafka is ready at {HOST}:{port}. Ctrl-C stops it and removes its data.")
            sys.stdout.flush()
            while True:
                time.sleep(0.5)
                if isinstance(server, NativeKafka):
                    server.check()
    except MatineeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
