"""What should stand after some events, by docs/people.md. It shares no code with the service."""

from collections import defaultdict
from typing import Any

Event = dict[str, Any]
# (user, item): (rating, time in milliseconds, type)
Standing = dict[tuple[str, str], tuple[float | None, int, str]]

_RANKS = {"rate": 3, "purchase": 2, "view": 1, "unrate": 0}


class Ledger:
    """Different events must have different timestamps, in milliseconds. Merges form no ring."""

    def __init__(self) -> None:
        self.users: set[str] = set()
        self._events: list[tuple[int, int, str, str, float | None, str]] = []
        self._forgotten: dict[str, int] = {}
        # For each guest, the account of the merge at each time.
        self._merges: defaultdict[str, dict[int, str]] = defaultdict(dict)

    def note(self, event: Event) -> None:
        user, time, kind = event["user"], event["timestamp"], event.get("type", "rate")
        self.users.add(user)
        if kind == "merge":
            self.users.add(event["from"])
            self._merges[event["from"]][time] = user
        elif kind == "forget":
            self._forgotten[user] = max(time, self._forgotten.get(user, 0))
        else:
            self._events.append(
                (_RANKS[kind], time, user, event["item"], event.get("rating"), kind)
            )

    def owner(self, user: str, time: int) -> str:
        """Whom an event counts for: the account of the next merge, or else of the last."""
        while merges := self._merges.get(user):
            user = merges[min((at for at in merges if at >= time), default=max(merges))]
        return user

    def standing(self) -> Standing:
        found: Standing = {}
        unrated: dict[tuple[str, str], int] = {}
        # Removals come first, and the event that stands last.
        for _, time, sender, item, rating, kind in sorted(self._events, key=lambda e: e[:2]):
            owner = self.owner(sender, time)
            if time <= max(self._forgotten.get(sender, 0), self._forgotten.get(owner, 0)):
                continue
            if kind == "unrate":
                unrated[owner, item] = time
            elif time > unrated.get((owner, item), 0):
                found[owner, item] = rating, time, kind
        return found
