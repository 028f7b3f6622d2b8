"""Following the partial indexes in Redis, for a process that does not hold every shard."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np

from matinee.recommender.live.index_sum import IndexSum, PartialCopy, rows_agree, times_of
from matinee.recommender.live.missing import MissingPeers
from matinee.recommender.live.partial_index import items_of_blocks
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import NO_ROW, RECORD
from matinee.recommender.ranking.context import NO_ITEMS
from matinee.store.database import Store
from matinee.store.notices import Published
from matinee.store.partial_indexes import RATERS, ROW, SUMMARY, PartialIndex, block_fields, weights
from matinee.workers import groups

_BLOCKS_AT_ONCE, _ROWS_AT_ONCE, _PEERS = 500, 200, 300
# An agent's lists read rows all the time, so its cache may also be as large as its profiles.
_CACHE_BYTES_PER_EVENT = RECORD.itemsize


@dataclass(eq=False)
class _Reading:
    """The rows that one answer needs, and the items announced as changed since it asked Redis."""

    needed: np.ndarray
    changed: list[np.ndarray] = field(default_factory=list)
    recounted: list[np.ndarray] = field(default_factory=list)


class SharedIndex:
    """All counts are in memory. Rows are read when needed, and kept in a bounded cache.

    The state ranks from it after the first `sync`.
    """

    def __init__(self, store: Store, state: State, cache_bytes: float) -> None:
        self._store, self._state, self._cache_bytes = store, state, cache_bytes
        self._sum: IndexSum | None = None
        self._copies: dict[PartialIndex, PartialCopy] = {}
        self._weights: dict[PartialIndex, float] = {}
        self._readings: list[_Reading] = []
        self._held = frozenset[int]()

    @property
    def covers_all(self) -> bool:
        return len({s for index in self._copies for s in index.shards}) == self._store.keys.shards

    def close(self) -> None:
        self._sum = None
        self._state.rank_from_own()

    def hold(self, shards: frozenset[int]) -> None:
        """The process's own trends are measured from the newest events of the other shards too."""
        self._held = shards
        others = [copy for index, copy in self._copies.items() if not index.shards & shards]
        self._state.own.set_other_times(*times_of(others if shards else []))

    async def sync(self) -> np.ndarray:
        """Use the indexes now registered. Returns the items whose number of users that changes."""
        wanted = weights(await self._store.indexes.all())
        if self._sum and wanted == self._weights:
            return NO_ITEMS
        copies = {index: self._copies.get(index) or await self._loaded(index) for index in wanted}
        first, self._sum = self._sum is None, self._sum or IndexSum(self._state)
        self._copies, self._weights = copies, wanted
        changed = self._sum.use({copies[index]: weight for index, weight in wanted.items()})
        for reading in self._readings:
            reading.changed.append(reading.needed)
        self.hold(self._held)
        return changed[:0] if first else changed

    async def apply(self, notices: list[Published]) -> np.ndarray:
        """Take in what these say has changed. Returns what `sync` does."""
        numbers = {index.number for index in self._copies}
        known = all(notice.index in numbers for notice in notices)
        recounted = NO_ITEMS if known else await self.sync()
        for index, copy in self._copies.items():
            if own := [notice for notice in notices if notice.index == index.number]:
                blocks = sorted({block for notice in own for block in notice.blocks})
                await self._read_counts(index, copy, blocks)
                for reading in self._readings:
                    reading.recounted.append(copy.own_numbers(items_of_blocks(blocks)))
                rows = copy.own_numbers(np.array([row for n in own for row in n.rows], np.int64))
                self._drop_rows(rows[rows >= 0])
        self.hold(self._held)
        return recounted

    async def fetch_rows(self, needed: np.ndarray) -> None:
        """Cache these rows. Use them before the next `await`."""
        if not self._sum or not len(items := self._sum.uncached(needed)):
            return
        copies, ids, reading = self._copies, self._state.items.ids, _Reading(needed)
        self._readings.append(reading)
        try:
            fields = [ROW + ids[item].encode() for item in items.tolist()]
            found = await self._store.indexes.read(copies, fields)
            if not self._sum:
                return
            self._sum.put_rows(items, dict(zip(copies.values(), found, strict=True)))
            most = max(self._cache_bytes, _CACHE_BYTES_PER_EVENT * self._state.own.totals["events"])
            self._sum.limit_rows(most, np.concatenate([each.needed for each in self._readings]))
        finally:
            self._readings.remove(reading)
        if reading.changed:
            outdated = np.intersect1d(items, np.concatenate(reading.changed))
            asyncio.get_running_loop().call_soon(self._drop_rows, outdated)

    async def fetch_timelines(self, users: Sequence[str]) -> dict[str, np.ndarray]:
        if not users:
            return {}
        return (await groups.of_users(self._store, self._state, users)).timelines(users)

    async def fetch_peers(self, missing: MissingPeers) -> dict[str, np.ndarray]:
        """The timelines of the targets' latest raters, and of the commonest among the items'."""
        counts = Counter(await self.latest_raters(np.unique(missing.items)))
        common = sorted(counts, key=lambda user: (-counts[user], user))[:_PEERS]
        return await self.fetch_timelines(common + await self.latest_raters(missing.targets))

    async def latest_raters(self, items: np.ndarray) -> list[str]:
        fields = [RATERS + self._state.items.ids[item].encode() for item in items.tolist()]
        found = await self._store.indexes.read(self._copies, fields) if fields else []
        lists = (raw for own in zip(*found, strict=True) for raw in own if raw)
        return [user for raw in lists for user in msgspec.msgpack.decode(raw, type=list[str])]

    async def outdated(
        self, steady: asyncio.Lock, settle: Callable[[], Awaitable[object]]
    ) -> np.ndarray:
        """Read everything again. Returns the items that had changed, with no notice to say so."""
        state, found = self._state, [NO_ITEMS]
        self._readings.append(watch := _Reading(NO_ITEMS))
        try:
            copies, before = self._copies, self._weights
            async with steady:
                for index, copy in copies.items():
                    found.append(await self._read_counts(index, copy, range(copy.summary.blocks)))
            cached = np.flatnonzero(state.item_stats["row"] != NO_ROW)
            for start in range(0, len(cached), _ROWS_AT_ONCE):
                found.append(await self._changed_rows(cached[start : start + _ROWS_AT_ONCE]))
            if len(suspects := np.concatenate(found)):
                await settle()
        finally:
            self._readings.remove(watch)
        announced = np.concatenate([NO_ITEMS, *watch.changed, *watch.recounted])
        return np.setdiff1d(suspects, announced) if before is self._weights else NO_ITEMS

    async def _changed_rows(self, items: np.ndarray) -> np.ndarray:
        state = self._state
        if not self._sum:
            return NO_ITEMS
        items = np.setdiff1d(items, self._sum.uncached(items)).astype(np.int32)
        old = [state.row(item) for item in items.tolist()]
        self._sum.drop_rows(items)
        await self.fetch_rows(items)
        new, size = map(state.row, items.tolist()), state.model_config.row_size
        return items[[not rows_agree(*pair, size) for pair in zip(old, new, strict=True)]]

    async def _loaded(self, index: PartialIndex) -> PartialCopy:
        copy = PartialCopy(self._state)
        await self._read_counts(index, copy, [])
        await self._read_counts(index, copy, range(copy.summary.blocks))
        return copy

    async def _read_counts(
        self, index: PartialIndex, copy: PartialCopy, blocks: Sequence[int]
    ) -> np.ndarray:
        """Returns the items whose counts have changed."""
        changed = []
        for start in range(0, len(blocks) or 1, _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            fields = [SUMMARY, *block_fields(some)]
            ((summary, *raws),) = await self._store.indexes.read([index], fields)
            copy.put_summary(summary)
            changed.append(copy.put_blocks(some, raws))
            if self._sum and index in self._copies:
                self._sum.sum_counts(changed[-1])
        return np.concatenate(changed)

    def _drop_rows(self, items: np.ndarray) -> None:
        if self._sum:
            self._sum.drop_rows(items)
        for reading in self._readings:
            reading.changed.append(items)
