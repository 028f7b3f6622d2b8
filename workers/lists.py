"""Keeping the stored lists true.

The process that holds a shard writes the lists of the users and items whose ids fall in it:

1. lists that hold an item that has just been hidden, before anything else;
2. lists whose own user or item had an event, after which the shard is marked as listed up to those
   events. A crash before the mark leaves them in the streams for the next holder;
3. all the others, in a slow sweep, so that they take up other people's events and new models.
"""

import asyncio
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from recommender.live.state import Numbering
from store.connection import patiently
from store.database import Store
from store.roster import Roll, reached
from workers.backlog import Backlog
from workers.rendering import Renderer
from workers.replica import Replica
from workers.settings import WorkerSettings
from workers.tidying import Tidier
from workers.view import View

# Users at a time: few enough that a request waits only milliseconds for its turn.
_SLICE = 16
_ITEMS_PER_USER = 2
_LONG_QUEUE, _RATERS_AT_ONCE = 1000, 20_000
_LISTS_TO_SEARCH_AT_ONCE = 250
_SWEEPING_SHARE = 0.25


@dataclass
class _Work:
    users: set[int] = field(default_factory=set)
    items: set[int] = field(default_factory=set)
    # The stream positions that the lists reflect once this work is done.
    positions: list[int] | None = None
    sent: float = float("inf")
    has_rows: bool = False

    def __bool__(self) -> bool:
        return bool(self.users or self.items)

    def take(self, size: int) -> tuple[list[int], list[int]]:
        users = [self.users.pop() for _ in range(min(size, len(self.users)))]
        room = _ITEMS_PER_USER * (size - len(users)) + 1
        return users, [self.items.pop() for _ in range(min(room, len(self.items)))]


class ListWriter:
    def __init__(self, store: Store, replica: Replica, settings: WorkerSettings, name: str) -> None:
        self._store, self._replica, self._settings, self._name = store, replica, settings, name
        self.backlog = Backlog()
        self.tidier = Tidier(store)
        self.shards: frozenset[int] = frozenset()
        self.freshness: float | None = None
        self.written = 0
        self._shift: _Shift | None = None
        self._listed: list[int] = []

    def follow(self, roll: Roll) -> None:
        self._listed = roll.all_listed
        if (shards := roll.shards_of(self._name)) != self.shards:
            self.shards = shards
            self._replica.changed.set()
        if self._shift:
            self._shift.forget_listed(self._listed)

    async def run(self) -> None:
        while True:
            pause: float | None = None
            if not self._replica.loading:
                view, shift = self._replica.view, self._shift
                if shift is None or shift.view is not view or shift.shards != self.shards:
                    shift = self._shift = _Shift(self, self._store, view, self._settings)
                pause = await shift.step()
            if pause != 0:
                await self._replica.changed.wait(pause)


class _Shift:
    """The writing of one set of shards from one view."""

    def __init__(self, writer: ListWriter, store: Store, view: View, settings: WorkerSettings):
        self._writer, self._store, self._settings = writer, store, settings
        self.view, self.shards = view, writer.shards
        self._renderer = Renderer(view, store.keys, settings.list_size)
        self._users = _Owned(view.state.users, store, self.shards)
        self._items = _Owned(view.state.items, store, self.shards)
        self._collected = 0
        self._writing: asyncio.Task[None] | None = None
        # `_due` ends in the next mark. `_later` has come in since, and does not wait for it.
        self._due, self._later = _Work(), _Work(positions=view.positions)
        self._searches: deque[tuple[set[str], bool, np.ndarray]] = deque()
        self._sweep = _Work()
        self._sweep_at = self._sweep_started = 0.0
        self._swept: tuple[list[int], list[int]] = ([], [])

    def forget_listed(self, listed: list[int]) -> None:
        changes = self.view.changes
        while self._collected and reached(listed, changes[0].positions):
            changes.popleft()
            self._collected -= 1

    async def step(self) -> float | None:
        """Do a slice of the most urgent work, and return the seconds until there is more."""
        if self._searches:
            await self._search()
            return 0
        backlog = self._writer.backlog
        if backlog.holds_lists and not self._hides_waiting():
            await asyncio.sleep(0.02)
            return 0
        self._collect()
        if not self.shards:
            self._later = _Work()
            return None
        if self._due.positions is None:
            self._due, self._later = self._later, _Work()
        if self._due.positions is not None:
            await self._write_due()
        pause = 1.0 if backlog else await self._sweep_on()
        return 0 if self._due.positions or self._later.positions else pause

    def _hides_waiting(self) -> bool:
        return any(change.withheld for change in islice(self.view.changes, self._collected, None))

    def _collect(self) -> None:
        changes = self.view.changes
        fresh = list(islice(reversed(changes), len(changes) - self._collected))
        if not fresh:
            return
        self._collected = len(changes)
        later = self._later
        later.users.update(self._users.among(np.concatenate([c.users for c in fresh])))
        later.items.update(self._items.among(np.concatenate([c.items for c in fresh])))
        later.positions = fresh[0].positions
        later.sent = min(later.sent, *(change.sent for change in fresh))
        if withheld := {item for change in fresh for item in change.withheld}:
            for of_users, owned in ((True, self._users), (False, self._items)):
                numbers = owned.all()
                for start in range(0, len(numbers), _LISTS_TO_SEARCH_AT_ONCE):
                    part = numbers[start : start + _LISTS_TO_SEARCH_AT_ONCE]
                    self._searches.append((withheld, of_users, part))

    async def _search(self) -> None:
        """Rewrite those of some stored lists that hold a withheld item."""
        if self._writing:
            await self._writing
        withheld, of_users, numbers = self._searches.popleft()
        keys, state = self._store.keys, self.view.state
        prefix, ids = (
            (keys.user_lists, state.users.ids) if of_users else (keys.item_lists, state.items.ids)
        )
        wanted = [prefix + ids[number].encode() for number in numbers.tolist()]
        stored = await patiently(lambda: self._store.lists.read(wanted))
        holding = [
            number
            for number, found in zip(numbers.tolist(), stored, strict=True)
            if found and any(entry.item in withheld for entry in found.items)
        ]
        await self._write(holding if of_users else [], [] if of_users else holding)

    async def _write_due(self) -> None:
        due, later, started = self._due, self._later, time.monotonic()
        if self._searches:
            return
        # A long queue needs most rows anyway, and larger slices cost less for each list.
        long = len(due.users) + len(due.items) > _LONG_QUEUE
        if long and not due.has_rows and not self._writer.backlog:
            due.has_rows = not self.view.state.cache_rows(_RATERS_AT_ONCE)
            await asyncio.sleep(0)
            if not later:
                return
        size = _SLICE * (6 if long else 1)
        users, items = due.take(size)
        later.users.difference_update(users)
        later.items.difference_update(items)
        if due and later:
            more_users, more_items = later.take(size // 2)
            due.users.difference_update(more_users)
            due.items.difference_update(more_items)
            users, items = users + more_users, items + more_items
        await self._write(users, items, trending=not due, wait=not due)
        await self._writer.tidier.tidy(self.view, users)
        if not due and (positions := due.positions):
            await patiently(lambda: self._store.roster.mark_listed(self.shards, positions))
            if due.sent < float("inf"):
                self._writer.freshness = max(0.0, time.time() - due.sent)
            self._due = _Work()
        self._writer.backlog.note_lists(started)

    async def _sweep_on(self) -> float | None:
        now = time.monotonic()
        present = self.view.positions, [self.view.model, *self.view.engines]
        if present[1] != self._swept[1] or (
            not self._sweep
            and present[0] != self._swept[0]
            and time.time() >= self._sweep_started + self._settings.list_age / 2
        ):
            owned = self._users.all()
            # The first pass also removes lists that an older copy of Redis has brought back.
            active = owned[self.view.state.standing[owned] > 0] if self._swept[0] else owned
            self._sweep = _Work(set(active.tolist()), set(self._items.all().tolist()), present[0])
            self._swept, self._sweep_started = present, time.time()
        if self._sweep.positions is None:
            wait = self._sweep_started + self._settings.list_age / 2 - time.time()
            return None if present == self._swept else max(wait, 0.01)
        if now >= self._sweep_at:
            users, items = self._sweep.take(_SLICE // 2)
            await self._write(users, items, trending=not self._sweep)
            await self._writer.tidier.tidy(self.view, users)
            self._sweep_at = now + min(1.0, (time.monotonic() - now) / _SWEEPING_SHARE)
            if not self._sweep:
                self._sweep.positions = None
                roster, started = self._store.roster, self._sweep_started
                await patiently(lambda: roster.mark_swept(self.shards, started))
        return max(self._sweep_at - time.monotonic(), 0.001)

    async def _write(
        self, users: list[int], items: list[int], trending: bool = False, wait: bool = True
    ) -> None:
        """Without `wait`, Redis takes these lists while the next are being made."""
        now = time.time()
        writes = self._renderer.user_lists(users, now) + self._renderer.item_lists(items, now)
        if trending and 0 in self.shards:
            writes.append(self._renderer.trending(now))
        if self._writing:
            await self._writing
        self._writing = asyncio.create_task(patiently(lambda: self._store.lists.write(writes, now)))
        await (self._writing if wait else asyncio.sleep(0))
        self._writer.written += len(writes)
        await asyncio.sleep(0)


class _Owned:
    """Which of some numbered ids fall in these shards."""

    def __init__(self, numbering: Numbering, store: Store, shards: frozenset[int]) -> None:
        self._ids, self._shard, self._shards = numbering.ids, store.keys.shard, shards
        self._flags = bytearray()

    def _mask(self) -> np.ndarray:
        new = self._ids[len(self._flags) :]
        self._flags.extend(self._shard(name.encode()) in self._shards for name in new)
        return np.frombuffer(self._flags, bool)

    def among(self, numbers: np.ndarray) -> list[int]:
        return numbers[self._mask()[numbers]].tolist()

    def all(self) -> np.ndarray:
        return np.flatnonzero(self._mask())
