"""docker-compose.yml as Compose itself reads it. Needs no Docker engine."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path
from typing import Any

from matinee import programs

COMPOSE = programs.Program(("docker-compose",), "docker-compose", 2)
FILE = Path(__file__).parent.parent / "docker-compose.yml"


@cache
def services() -> dict[str, dict[str, Any]]:
    """Each service, validated, with anchors and variables resolved and no .env file read."""
    command = [str(programs.find(COMPOSE)), "--file", str(FILE), "--env-file", os.devnull]
    resolved = subprocess.check_output([*command, "config", "--format", "json"])
    return json.loads(resolved)["services"]


def command_and_environment(service: str) -> tuple[list[str], dict[str, str]]:
    """What a service runs, as copies for a test to point at its own servers."""
    definition = services()[service]
    return list(definition["command"]), dict(definition.get("environment", {}))
