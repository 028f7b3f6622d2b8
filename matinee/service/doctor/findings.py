"""What a check reports."""

from typing import Literal

import msgspec

# Longer than a busy server takes, and short enough to wait for.
ANSWER_SECONDS = 4


class Finding(msgspec.Struct):
    """`mend` is what to do about anything that is not ok."""

    check: str
    level: Literal["ok", "warning", "broken"]
    detail: str
    mend: str | None = None


class Checkup(msgspec.Struct):
    """`redis` and `kafka` are the servers of the running service that made it."""

    ok: bool
    findings: list[Finding]
    redis: str | None = None
    kafka: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, "ok", detail)


def warning(check: str, detail: str, mend: str) -> Finding:
    return Finding(check, "warning", detail, mend)


def broken(check: str, detail: str, mend: str) -> Finding:
    return Finding(check, "broken", detail, mend)


def from_fault(check: str, fault: object) -> Finding:
    """For a message of the form "cause: remedy"."""
    detail, _, mend = str(fault).rpartition(": ")
    return broken(check, detail, mend)


def is_ok(findings: list[Finding]) -> bool:
    return all(finding.level != "broken" for finding in findings)
