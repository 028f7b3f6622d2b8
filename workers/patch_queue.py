"""Applying the catalogue's stream a little at a time, so that events and queries go in between."""

import time
from collections import deque
from dataclasses import dataclass, field

from msgspec.json import encode

from matinee.recommender.live.state import State
from matinee.recommender.schema.items import Item
from matinee.store.catalogue import items_of
from matinee.store.notices import Awaited, notice_in
from matinee.workers.changes import LIVE_RECORDS, Touch
from matinee.workers.scheduler import Lane


@dataclass
class _Entry:
    position: int
    change: bytes
    read_at: float
    size: int
    # Decoded when its turn comes.
    left: list[Item] | None = None
    touched: list[str] = field(default_factory=list)
    withholds: bool = False


class PatchQueue:
    """The entries that a replica has read and not yet applied. Its length counts their items."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._entries: deque[_Entry] = deque()
        # How far the stream has been read, while that is ahead of what is applied.
        self.position: int | None = None

    def __len__(self) -> int:
        return sum(entry.size for entry in self._entries)

    def add(self, position: int, change: bytes) -> None:
        self._entries.append(_Entry(position, change, time.time(), change.count(b"\n") + 1))
        self.position = position

    def apply(self, most: int, replaying: bool) -> tuple[int | None, list[Touch]]:
        """Apply up to `most` items. Returns the last finished entry's position, and the touches.

        When `replaying`, the state may be ahead of the stored lists, so every item counts as new.
        """
        position, touches = None, list[Touch]()
        while self._entries and most > 0:
            entry = self._entries[0]
            notice = notice_in(entry.change)
            if entry.left is None:
                entry.left = [] if notice else items_of(entry.change)
            items = list({item.item: item for item in entry.left[:most]}.values())
            del entry.left[:most]
            most -= len(items)
            self._put(entry, items, replaying)
            if entry.left:
                break
            position = self._entries.popleft().position
            if isinstance(notice, Awaited):
                numbers = self._state.items.find(item.decode() for item in notice.items)
                touches.append(Touch(Lane(notice.lane), items=numbers[numbers >= 0], awaited=True))
            else:
                touches += self._touches(entry)
        if not self._entries:
            self.position = None
        return position, touches

    def _put(self, entry: _Entry, items: list[Item], replaying: bool) -> None:
        changed = []
        for item in items:
            old = _held(self._state, item.item)
            # As bytes, since Python takes true for 1.
            if not replaying and old == item and encode(old) == encode(item):
                continue
            changed.append(item)
            was_withheld = not replaying and old is not None and old.withheld
            entry.withholds |= item.withheld and not was_withheld
            # A hidden item has a list of its own, and a deleted one has none.
            if not (was_withheld and item.withheld and old and old.deleted == item.deleted):
                entry.touched.append(item.item)
        if changed:
            self._state.put_items(changed)

    def _touches(self, entry: _Entry) -> list[Touch]:
        touches = [Touch(Lane.SEARCH, sent=entry.read_at)] if entry.withholds else []
        if entry.touched:
            lane = Lane.LIVE if entry.size <= LIVE_RECORDS else Lane.BULK
            items = self._state.items.find(entry.touched)
            touches.append(Touch(lane, items=items, sent=entry.read_at))
        return touches


def _held(state: State, item: str) -> Item | None:
    """The item's catalogue entry as the state has it."""
    if (number := state.items.numbers.get(item)) is None:
        return None
    if known := state.catalogue[number]:
        return known
    return Item(item, deleted=True) if state.item_stats["withheld"][number] else None
