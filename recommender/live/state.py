"""The catalogue and the profiles that one process holds, with what follows from them."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np

from matinee.recommender.live import profiles, similarity, tables, trends
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.live.missing import Fetched, MissingPeers, MissingRows
from matinee.recommender.live.table_set import TableSet
from matinee.recommender.numeric.threads import CORES, POOL
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import RATE, Scale
from matinee.recommender.schema.items import Item

# Picking a row's strongest costs about as much as this many raters.
_RATERS_PER_ROW = 30
_ITEMS_FOR_PEERS = 200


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
    """Not thread-safe, and reading a similarity row may fill a cache.

    `own` has the profiles that this process holds, and what follows from them. Lists are made from
    `ranked`: the same while it holds them all, and otherwise a sum of partial indexes.
    """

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
        self.fetched: Fetched | None = None
        self.own = self.ranked = TableSet(model_config, self.event_types.dislike_below)
        self.tables, self.totals = self.ranked.tables, self.ranked.totals

    @property
    def whole(self) -> bool:
        return self.ranked is self.own

    def rank_from_others(self) -> TableSet:
        """Returns the empty tables for an `IndexSum` to fill."""
        others = TableSet(self.model_config, self.event_types.dislike_below)
        others.totals["of_others"] = others.totals["partial"] = True
        # Partial rows of half the length lose nothing once they are summed.
        self._rank_from(others, own_row_size=-(-self.model_config.row_size // 2))
        return others

    def rank_from_own(self) -> None:
        self.own.set_other_times(np.zeros(0, int), np.zeros(0, int))
        self._rank_from(self.own, self.model_config.row_size)

    def _rank_from(self, new: TableSet, own_row_size: int) -> None:
        new.fit_items(count := len(self.items))
        for name in "hash", "edited", "catalogued", "withheld":
            new.items[name][:count] = self.item_stats[name]
        # Readers of these take any rise for a reason to start over.
        for name in "changes", "summings":
            new.totals[name] = max(new.totals[name], self.totals[name]) + 1
        self.own.totals["row_size"], self.own.totals["partial"] = own_row_size, new is not self.own
        similarity.drop_rows(self.own.tables, np.arange(count, dtype=np.int32))
        self.ranked, self.tables, self.totals = new, new.tables, new.totals
        self.merges += 1

    def add_users(self, ids: Sequence[str]) -> np.ndarray:
        numbers = self.users.add(ids)
        self.own.fit_users(len(self.users))
        return numbers

    def add_items(self, ids: Sequence[str]) -> np.ndarray:
        known = len(self.items)
        numbers = self.items.add(ids)
        if (count := len(self.items)) > known:
            hashes = [id_hash(name) for name in self.items.ids[known:]]
            for each in {self.own, self.ranked}:
                each.fit_items(count)
                each.items["hash"][known:count] = hashes
            self.catalogue += [None] * (count - known)
        return numbers

    def put_items(self, entries: Sequence[Item]) -> np.ndarray:
        """Replace these catalogue entries, and return their numbers."""
        numbers = self.add_items([entry.item for entry in entries])
        self.edits += 1
        for number, entry in zip(numbers.tolist(), entries, strict=True):
            self.catalogue[number] = None if entry.deleted else entry
            self.former_fields.update(map(str.casefold, (*entry.attributes, *entry.former)))
            self.former_fields.update(map(str.casefold, entry.vectors))
        stats = self.item_stats
        stats["edited"][numbers] = self.edits
        stats["catalogued"][numbers] = [not entry.deleted for entry in entries]
        stats["withheld"][numbers] = [entry.withheld for entry in entries]
        return numbers

    def merge(self, users: np.ndarray, records: np.ndarray, replace: bool = False) -> None:
        """The one update step: merge each RECORD into the profile of the user beside it.

        Quickest when each user's records are together, which `replace` requires.
        """
        profiles.merge_all(self.own.tables, users, records, replace)
        self.merges += 1

    def drop_users(self, users: np.ndarray) -> None:
        """They are another process's from now on. Their ids and numbers stay."""
        similarity.drop_rows(self.own.tables, np.arange(len(self.items), dtype=np.int32))
        profiles.drop_users(self.own.tables, users)
        self.merges += 1

    def records_of(self, events: EventTable) -> tuple[np.ndarray, np.ndarray]:
        """The users and records that `merge` takes, row for row. At one time, a later row wins."""
        records = np.zeros(len(events), tables.RECORD)
        records["time"] = np.maximum(events.time, 0)
        records["offset"] = np.arange(len(events))
        records["item"] = self.add_items(events.item_ids)[events.item]
        records["rating"] = events.rating
        records["count"] = 1 if events.count is None else events.count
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
        return self.ranked.items[: len(self.items)]

    @property
    def standing(self) -> np.ndarray:
        """How many events stand for each user."""
        return self.own.standing[: len(self.users)]

    def listable(self, items: Any = slice(None)) -> np.ndarray:
        """Which of these items, or of all, may appear in a list."""
        return tables.listable.py_func(self.item_stats[items])

    def trends(self) -> np.ndarray:
        """[item, TREND_COLUMNS], brought up to date."""
        trends.refresh_trends(self.tables)
        return self.ranked.trends[: len(self.items)]

    def timeline(self, user: int) -> np.ndarray:
        return tables.timeline(self.own.tables, user)

    def timeline_of(self, user: str) -> np.ndarray:
        if self.fetched:
            return self.fetched.askers.get(user, tables.NO_EVENTS)
        number = self.users.numbers.get(user)
        return tables.NO_EVENTS if number is None else self.timeline(number)

    def taken_off(self, user: int) -> np.ndarray:
        """The items that may not be on the user's lists."""
        line = self.timeline(user)
        return line["item"][self.event_types.takes_off[line["type"]]]

    def by_recency(self, users: np.ndarray) -> np.ndarray:
        """These users, with the latest to have had an event first."""
        return users[np.argsort(-tables.last_times(self.own.tables, users))]

    @contextmanager
    def answering(self, fetched: Fetched | None) -> Iterator[None]:
        """Meanwhile, these timelines stand in for the profiles that are held."""
        self.fetched, has_peers = fetched, bool(fetched and fetched.peers is not None)
        self.merges += has_peers
        try:
            yield
        finally:
            self.fetched = None
            self.merges += has_peers

    def need_peers(self, lines: Iterable[np.ndarray], targets: np.ndarray) -> None:
        """Call it before reading other users. Outside `answering`, those who are held serve."""
        if self.fetched and self.fetched.peers is None:
            latest = [line["item"][-_ITEMS_FOR_PEERS:] for line in (tables.NO_EVENTS, *lines)]
            raise MissingPeers(np.concatenate(latest), targets[targets >= 0])

    def need_rows(self, items: np.ndarray) -> None:
        """Call it before a kernel reads the similarity rows of these int32 items."""
        if self.whole:
            similarity.cache_rows(self.tables, items)
        elif not similarity.note_uses(self.tables, items):
            raise MissingRows(items)

    def row(self, item: int) -> np.ndarray:
        self.need_rows(np.array([item], np.int32))
        return similarity.row(self.tables, item)

    def missing_rows(self) -> np.ndarray:
        """The items with events whose row is not cached. This and the next three are for `own`."""
        stats = self.own.items
        uncached = np.flatnonzero(stats["row"] == tables.NO_ROW)
        return uncached[stats["count"][uncached] > 0]

    def outdated_rows(self, drifted_only: bool) -> np.ndarray:
        """The items whose cut row a fresh process might cut otherwise, the most changed first."""
        stats, changes = self.own.items, self.own.totals["changes"]
        changed = stats["drift"] > 0 if drifted_only else stats["computed"] < changes
        found = np.flatnonzero((stats["row"] == tables.CUT_ROW) & changed)
        return found[np.argsort(-stats["drift"][found] / stats["pairs"][found])].astype(np.int32)

    def recompute_rows(self, items: np.ndarray, raters: int) -> np.ndarray:
        """Compute the first of these rows again, up to about so many raters. Returns the rest."""
        own, stats = self.own, self.own.items
        costs = stats["count"][items[: raters // _RATERS_PER_ROW]] + _RATERS_PER_ROW
        size = max(1, int(costs.cumsum().searchsorted(raters)))
        own.unpublished[items[:size], tables.ROW] += stats["drift"][items[:size]] > 0
        stats["row"][items[:size]] = tables.NO_ROW
        similarity.cache_rows(own.tables, items[:size])
        self.recomputations += 1
        return items[size:]

    def cache_rows(self, raters: int) -> bool:
        """Compute missing rows on several cores, up to about so many raters each. False if none."""
        own, missing = self.own, self.missing_rows()
        shares = (own.items["count"][missing] + _RATERS_PER_ROW).cumsum() // raters
        parts = [missing[shares == share].astype(np.int32) for share in np.unique(shares)[:CORES]]
        handles = [tables.with_sums(own.tables, np.zeros_like(own.sums)) for _ in parts]
        list(POOL.map(similarity.cache_rows, handles, parts))
        return bool(parts)

    def events(self, users: Any = None, whole: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The standing events of these users or of all, or their `whole` profiles, for `merge`."""
        users = np.asarray(np.arange(len(self.users)) if users is None else users, np.int32)
        records, lengths = tables.records_of_users(self.own.tables, users, whole)
        return np.repeat(users, lengths), records

    def stars(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The user, item, rating and time of every standing event with stars, held or fetched."""
        if self.fetched:
            lines = [tables.NO_EVENTS, *(self.fetched.askers | (self.fetched.peers or {})).values()]
            users = np.repeat(np.arange(len(lines), dtype=np.int32), list(map(len, lines)))
            events = np.concatenate(lines, dtype=tables.RECORD)
        else:
            users, events = self.events()
        starred = ~np.isnan(events["rating"])
        items, ratings, times = (events[name][starred] for name in ("item", "rating", "time"))
        return users[starred], items, ratings, times
