"""What all checks work with."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from matinee.store.audits import AuditReport
from matinee.store.database import Store
from matinee.workers.replica import Replica
from matinee.workers.serving_state import ServingState

T = TypeVar("T")

_AT_ONCE = 200


@dataclass(frozen=True)
class Audit:
    store: Store
    replica: Replica
    serving: ServingState
    # Waits for all that has been sent, and for its lists and rows.
    settle: Callable[[], Awaitable[object]]
    repair: bool
    report: AuditReport


def batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))
