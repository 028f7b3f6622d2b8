"""One process's copy of all profiles and the catalogue, with what follows from them."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from matinee.recommender.live import profiles, similarity, tables, trends
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.threads import CORES, POOL
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import RATE, Scale
from matinee.recommender.schema.items import Item

# Picking a row's strongest costs about as much as this many raters.
_RATERS_PER_ROW = 30


def id_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), signed=True)


class IdIndex:
    """Ids, numbered from 0 in the order in which this process met them."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.numbers: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def find(self, ids: Iterable[str]) -> np.ndarray:
        """Their numbers, with -1 for an unknown id."""
        return np.fromiter(map(self.numbers.get, ids, repeat(-1)), np.int32)

    def add(self, ids: Sequence[str]) -> np.ndarray:
        found = self.find(ids)
        for position in np.flatnonzero(found < 0).tolist():
            name = ids[position]
            found[position] = number = self.numbers.setdefault(name, len(self.ids))
            if number == len(self.ids):
                self.ids.append(name)
        return found


class State:
    """Not thread-safe, and reading a similarity row may fill a cache."""

    def __init__(self, model_config: ModelConfig, scale: Scale) -> None:
        self.model_config = model_config
        self.scale = scale
        self.event_types = EventTypes(model_config.event_types, scale)
        self.users = IdIndex()
        self.items = IdIndex()
        self.catalogue: list[Item | None] = []
        # The case-folded name of every attribute that an item has or has had.
        self.former_fields: set[str] = set()
        self.edits = self.merges = self.recomputations = 0

        totals = np.zeros(1, tables.TOTALS)
        self.totals = totals[0]
        self.totals["window"], self.totals["row_size"] = model_config.window, model_config.row_size
        self.totals["time_unit_ms"] = model_config.time_unit * 1000
        self.totals["shrinkage"] = model_config.shrinkage
        self._standing = np.zeros(0, np.int32)
        self._items = np.zeros(0, tables.ITEM)
        self._trends = np.zeros((0, tables.TRENDING + 1), np.int64)
        self._slots = np.zeros(0, np.int32)
        self._sums = np.zeros(0, tables.NEIGHBOUR)
        hours, days = np.zeros(trends.HOURS, np.int32), np.zeros(trends.HOURS // 24 + 1, tables.DAY)
        fixed = hours, days, trends.decay_table(), self.event_types.dislike_below, totals
        self.tables = tables.new_tables(*self._growing, *fixed)

    @property
    def _growing(self) -> tuple[np.ndarray, ...]:
        return self._standing, self._items, self._trends, self._slots, self._sums

    def add_users(self, ids: Sequence[str]) -> np.ndarray:
        numbers = self.users.add(ids)
        if len(self.users) > len(self._standing):
            self._standing = with_room(self._standing, len(self.users))
            tables.regrow(self.tables, *self._growing)
        return numbers

    def add_items(self, ids: Sequence[str]) -> np.ndarray:
        known = len(self.items)
        numbers = self.items.add(ids)
        count = len(self.items)
        if count > len(self._items):
            self._items, self._trends, self._sums = (
                with_room(array, count) for array in (self._items, self._trends, self._sums)
            )
            self._slots = np.full(len(self._items), -1, np.int32)
            tables.regrow(self.tables, *self._growing)
        if count > known:
            self._items["hash"][known:count] = [id_hash(name) for name in self.items.ids[known:]]
            self.catalogue += [None] * (count - known)
            self.totals["items"] = count
        return numbers

    def put_items(self, entries: Sequence[Item]) -> np.ndarray:
        """Replace these catalogue entries, and return their numbers."""
        numbers = self.add_items([entry.item for entry in entries])
        self.edits += 1
        for number, entry in zip(numbers.tolist(), entries, strict=True):
            self.catalogue[number] = None if entry.deleted else entry
            self.former_fields.update(map(str.casefold, (*entry.attributes, *entry.former)))
        self._items["edited"][numbers] = self.edits
        self._items["catalogued"][numbers] = [not entry.deleted for entry in entries]
        self._items["withheld"][numbers] = [entry.withheld for entry in entries]
        return numbers

    def merge(self, users: np.ndarray, records: np.ndarray, replace: bool = False) -> None:
        """The one update step: merge each RECORD into the profile of the user beside it.

        Quickest when each user's records are together, which `replace` requires.
        """
        profiles.merge_all(self.tables, users, records, replace)
        self.merges += 1

    def records_of(self, events: EventTable) -> tuple[np.ndarray, np.ndarray]:
        """The users and records that `merge` takes, row for row. At one time, a later row wins."""
        records = np.zeros(len(events), tables.RECORD)
        records["time"] = np.maximum(events.time, 0)
        records["offset"] = np.arange(len(events))
        records["item"] = self.add_items(events.item_ids)[events.item]
        records["rating"] = events.rating
        kinds = np.array([self.event_types.number(name) for name in events.type_names], np.uint8)
        records["type"] = kinds[events.type]
        self.event_types.complete(records)
        return self.add_users(events.user_ids)[events.user], records

    def visitor_timeline(self, items: np.ndarray, ratings: np.ndarray, time: int) -> np.ndarray:
        """A timeline for ratings that are not stored."""
        records = np.zeros(len(items), tables.RECORD)
        records["item"], records["rating"], records["time"] = items, ratings, time
        records["type"] = self.event_types.number(RATE)
        self.event_types.complete(records)
        return records

    @property
    def item_stats(self) -> np.ndarray:
        """An ITEM for each item. Like the next two, a view to use at once and not to keep."""
        return self._items[: len(self.items)]

    @property
    def standing(self) -> np.ndarray:
        """How many events stand for each user."""
        return self._standing[: len(self.users)]

    def listable(self, items: Any = slice(None)) -> np.ndarray:
        """Which of these items, or of all, may appear in a list."""
        return tables.listable.py_func(self.item_stats[items])

    def trends(self) -> np.ndarray:
        """[item, TREND_DAYS and TRENDING], brought up to date."""
        trends.refresh_trends(self.tables)
        return self._trends[: len(self.items)]

    def timeline(self, user: int) -> np.ndarray:
        return tables.timeline(self.tables, user)

    def timeline_of(self, user: str) -> np.ndarray:
        number = self.users.numbers.get(user)
        return tables.NO_EVENTS if number is None else self.timeline(number)

    def taken_off(self, user: int) -> np.ndarray:
        """The items that may not be on the user's lists."""
        line = self.timeline(user)
        return line["item"][self.event_types.takes_off[line["type"]]]

    def by_recency(self, users: np.ndarray) -> np.ndarray:
        """These users, with the latest to have had an event first."""
        return users[np.argsort(-tables.last_times(self.tables, users))]

    def row(self, item: int) -> np.ndarray:
        return similarity.row(self.tables, item)

    def missing_rows(self) -> np.ndarray:
        """The items with events whose similarity row is not cached."""
        stats = self.item_stats
        uncached = np.flatnonzero(stats["row"] == tables.NO_ROW)
        return uncached[stats["count"][uncached] > 0]

    def outdated_rows(self, drifted_only: bool) -> np.ndarray:
        """The items whose cut row a fresh process might cut otherwise, the most changed first."""
        stats = self.item_stats
        changed = stats["drift"] > 0 if drifted_only else stats["computed"] < self.totals["changes"]
        found = np.flatnonzero((stats["row"] == tables.CUT_ROW) & changed)
        return found[np.argsort(-stats["drift"][found] / stats["pairs"][found])].astype(np.int32)

    def recompute_rows(self, items: np.ndarray, raters: int) -> np.ndarray:
        """Compute the first of these rows again, up to about so many raters. Returns the rest."""
        stats = self.item_stats
        costs = stats["count"][items[: raters // _RATERS_PER_ROW]] + _RATERS_PER_ROW
        size = max(1, int(costs.cumsum().searchsorted(raters)))
        stats["row"][items[:size]] = tables.NO_ROW
        similarity.cache_rows(self.tables, items[:size])
        self.recomputations += 1
        return items[size:]

    def cache_rows(self, raters: int) -> bool:
        """Compute missing rows on several cores, up to about so many raters each. False if none."""
        stats, missing = self.item_stats, self.missing_rows()
        shares = (stats["count"][missing] + _RATERS_PER_ROW).cumsum() // raters
        parts = [missing[shares == share].astype(np.int32) for share in np.unique(shares)[:CORES]]
        handles = [tables.with_sums(self.tables, np.zeros_like(self._sums)) for _ in parts]
        list(POOL.map(similarity.cache_rows, handles, parts))
        return bool(parts)

    def events(self, users: Any = None, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The standing events of these users or of all, or their `whole` profiles, for `merge`."""
        users = np.asarray(np.arange(len(self.users)) if users is None else users, np.int32)
        records, lengths = tables.records_of_users(self.tables, users, whole)
        return np.repeat(users, lengths), records

    def stars(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The user, item, rating and time of every standing event with stars."""
        users, events = self.events()
        starred = ~np.isnan(events["rating"])
        items, ratings, times = (events[name][starred] for name in ("item", "rating", "time"))
        return users[starred], items, ratings, times
