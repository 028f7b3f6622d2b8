"""Logs: lines for a terminal, JSON for anything else."""

import logging
import sys
from datetime import UTC, datetime

import msgspec

from matinee.settings import Settings


class _Json(logging.Formatter):
    def __init__(self, roles: str) -> None:
        super().__init__()
        self._roles = roles

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "roles": self._roles,
            "logger": record.name,
            "message": record.getMessage().encode(errors="replace").decode(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return msgspec.json.encode(entry).decode()


def set_up_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    if settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty()):
        handler.setFormatter(_Json(",".join(settings.roles)))
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    # Libraries stay at errors: their debug lines can hold passwords and users' records.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("matinee").setLevel(settings.log_level.upper())
    for name in "app", "consumer":  # Faust logs under its subclasses' names
        logging.getLogger(f"matinee.streams.{name}").setLevel(logging.ERROR)
    # It repeats each failed connection many times a second; the service reports the outage.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
