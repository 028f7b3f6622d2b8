"""What should stand after some events. It shares no code with the service."""

from typing import Any

Event = dict[str, Any]
# (user, item): (rating, time in milliseconds, type)
Standing = dict[tuple[str, str], tuple[float | None, int, str]]

_RANKS = {"rate": 3, "purchase": 2, "view": 1}


class Ledger:
    """Different events must have different timestamps, in milliseconds."""

    def __init__(self) -> None:
        self._events: list[tuple[int, int, str, str, float | None, str]] = []
        self._removed: dict[tuple[str, str | None], int] = {}

    def note(self, event: Event) -> None:
        user, time, kind = event["user"], event["timestamp"], event.get("type", "rate")
        if kind in _RANKS:
            self._events.append(
                (_RANKS[kind], time, user, event["item"], event.get("rating"), kind)
            )
        else:
            target = user, event.get("item")
            self._removed[target] = max(time, self._removed.get(target, 0))

    def standing(self) -> Standing:
        removed = self._removed.get
        return {
            (user, item): (rating, time, kind)
            for _, time, user, item, rating, kind in sorted(self._events, key=lambda e: e[:2])
            if time > max(removed((user, item), 0), removed((user, None), 0))
        }
