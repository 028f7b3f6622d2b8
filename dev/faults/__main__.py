"""Runs faults against a throwaway Kafka, Redis and service, and checks that nothing is lost."""

import argparse
import signal
import sys
from contextlib import ExitStack

from dev.faults import suite
from dev.faults.fleet import Fleet
from dev.faults.kinds import FAULTS
from dev.kafka import NativeKafka
from dev.redis import NativeRedis, NativeRedisCluster
from matinee.recommender.schema.errors import MatineeError


def main() -> None:
    parser = argparse.ArgumentParser("./run faults", description=__doc__)
    parser.add_argument("--events", type=int, default=50_000, help="default: 50000")
    parser.add_argument("--faults", type=int, default=len(FAULTS), help="default: each kind once")
    parser.add_argument("--seed", type=int, default=0, help="for the events and the faults")
    parser.add_argument("--cluster", action="store_true", help="use a three-node Redis Cluster")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        kafka = stack.enter_context(NativeKafka())
        if options.cluster:
            nodes = stack.enter_context(NativeRedisCluster()).nodes
        else:
            nodes = [stack.enter_context(NativeRedis())]
        fleet = stack.enter_context(Fleet(kafka, nodes))
        faults, failed = suite.schedule(options.faults, options.seed), True
        try:
            result = suite.run(fleet, options.events, faults, options.seed)
            print(result.markdown())
            failed = bool(result.failures)
        except MatineeError as error:
            print(f"FAILED: {error}")
        finally:
            for service in fleet.services if failed else ():
                print(service.log.read_text()[-6000:], file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()
