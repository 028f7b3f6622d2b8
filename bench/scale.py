"""What more agents divide, and what a large store costs, on a throwaway Kafka and Redis.

With no part it runs `agents`, then `large`. Each part takes --help. Prints Markdown.
"""

import argparse
import signal
import subprocess
import sys

from bench import scale_agents, scale_large, scale_quality
from bench.deployment import add_settings
from bench.figures import machine
from dev.kafka import throwaway_kafka
from dev.service import MATINEE

PARTS = {"agents": scale_agents, "large": scale_large, "quality": scale_quality}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(required=True)
    for name, part in PARTS.items():
        own = parts.add_parser(name, help=part.__doc__.partition("\n")[0], description=part.__doc__)
        part.add_arguments(own)
        own.add_argument("--agents", type=int, default=4, help="default: 4")
        own.add_argument("--seed", type=int, default=0)
        add_settings(own, "--set", "a setting for every process")
        own.set_defaults(measure=part.measure)
    commands = [sys.argv[1:]] if sys.argv[1:] else [["agents"], ["large"]]
    chosen = [parser.parse_args(command) for command in commands]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A process that compiled a kernel would count that time and memory.
    subprocess.run([*MATINEE, "compile"], check=True, stdout=sys.stderr)
    print(machine(), flush=True)
    with throwaway_kafka() as kafka:
        for options in chosen:
            options.measure(options, {"kafka": kafka, **dict(options.set)})
