"""Summing partial indexes into the tables that a process ranks from."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from matinee.recommender.live import similarity
from matinee.recommender.live.partial_index import (
    BLOCK_ITEMS,
    COLUMNS,
    ENTRY,
    FIRST_TIME,
    SUMMED,
    SUMMED_TOTALS,
    Block,
    Summary,
    items_of_blocks,
)
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import CHANGES_KEPT, NEIGHBOUR, NO_ROW, WHOLE_ROW, Tables
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel

_BLOCK, _SUMMARY = msgspec.msgpack.Decoder(Block), msgspec.msgpack.Decoder(Summary)
_NO_BLOCK = Block([""] * BLOCK_ITEMS, bytes(8 * COLUMNS * BLOCK_ITEMS))
_NO_SUMMARY = Summary(0, [0] * len(SUMMED_TOTALS), [], [])
# What an allocation costs beside its entries, in entries.
_ROW_OVERHEAD = 5
# A full cache drops this share at once. Counts of use are halved after so many for each cached row.
_DROPPED_SHARE, _USES_PER_ROW = 0.05, 50


class PartialCopy:
    """What a reader keeps of one partial index. What is missing or damaged counts as empty."""

    def __init__(self, state: State) -> None:
        self._state, self.summary = state, _NO_SUMMARY
        # For each of the writer's item numbers, this process's plus one, or 0.
        self.numbers = np.zeros(0, np.int32)
        self.counts = np.zeros((0, COLUMNS), np.int64)

    def put_summary(self, raw: bytes | None) -> None:
        try:
            summary = _SUMMARY.decode(raw or b"")
        except msgspec.DecodeError:
            summary = _NO_SUMMARY
        self.summary = summary if len(summary.totals) == len(SUMMED_TOTALS) else _NO_SUMMARY

    def put_blocks(self, blocks: Sequence[int], raws: Sequence[bytes | None]) -> np.ndarray:
        """Returns the items whose counts have changed."""
        decoded, state = list(map(_block, raws)), self._state
        ids = [name for block in decoded for name in block.ids]
        theirs = items_of_blocks(blocks)
        counts = np.frombuffer(b"".join([block.counts for block in decoded]), "<i8")
        self.numbers = with_room(self.numbers, theirs.max(initial=0) + 1)
        new = [at for at in np.flatnonzero(self.numbers[theirs] == 0).tolist() if ids[at]]
        self.numbers[theirs[new]] = state.add_items([ids[at] for at in new]) + 1
        items = self.own_numbers(theirs)
        counts, items = counts.reshape(-1, COLUMNS)[items >= 0], items[items >= 0]
        changed = (self.counts_of(items) != counts).any(axis=1)
        self.counts[items] = counts
        return items[changed]

    def own_numbers(self, theirs: np.ndarray) -> np.ndarray:
        """-1 for an item that no block has named yet."""
        self.numbers = with_room(self.numbers, 1)
        return self.numbers.take(theirs, mode="clip") * (theirs < len(self.numbers)) - 1

    def counts_of(self, items: np.ndarray) -> np.ndarray:
        self.counts = with_room(self.counts, len(self._state.items))
        return self.counts[items]


def _block(raw: bytes | None) -> Block:
    try:
        block = _BLOCK.decode(raw) if raw else _NO_BLOCK
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _NO_BLOCK
    fits = len(block.ids) == BLOCK_ITEMS and len(block.counts) == len(_NO_BLOCK.counts)
    return block if fits else _NO_BLOCK


class IndexSum:
    """It makes the state rank from the sum of `copies`, each times its weight.

    A weight is 1, except while shards change hands: an index whose shards newer ones partly cover
    then counts by the share that they do not.
    """

    def __init__(self, state: State) -> None:
        self._state, self._set = state, state.rank_from_others()
        self.copies: dict[PartialCopy, float] = {}
        self._cached = self._uses_at_halving = 0
        # Rows with entries for items that were not known yet when they were read.
        self._lacking: list[int] = []

    def use(self, copies: Mapping[PartialCopy, float]) -> np.ndarray:
        """Returns the items whose number of users has changed."""
        self.copies, items = dict(copies), np.arange(len(self._state.items), dtype=np.int32)
        before = self._state.item_stats["count"].copy()
        self.drop_rows(items)
        self.sum_counts(items)
        return items[self._state.item_stats["count"] != before]

    def sum_counts(self, items: np.ndarray) -> None:
        """Sum these items' counts again, and the totals."""
        own, totals = self._set, self._set.totals
        summed = np.zeros((len(items), COLUMNS), np.int64)
        first, overall = np.full(len(items), 2**63 - 1), np.zeros(len(SUMMED_TOTALS), np.int64)
        for copy, weight in self.copies.items():
            counts = copy.counts_of(items)
            np.minimum(first, counts[:, FIRST_TIME], out=first, where=counts[:, 0] > 0)
            summed += _weighted(counts, weight)
            overall += _weighted(np.array(copy.summary.totals), weight)
        for column, name in enumerate(SUMMED):
            own.items[name][items] = summed[:, column]
        own.items["first_time"][items] = first * (summed[:, 0] > 0)
        own.trends[items] = summed[:, FIRST_TIME + 1 :]
        for name, total in zip(SUMMED_TOTALS, overall.tolist(), strict=True):
            totals[name] = total
        own.set_other_times(*times_of(list(self.copies)))
        places = (totals["changes"] + np.arange(len(items)))[-CHANGES_KEPT:] % CHANGES_KEPT
        totals["changed_items"][places] = items[-CHANGES_KEPT:]
        totals["changes"] += len(items)
        self._state.merges += 1
        self.drop_rows(np.array(self._lacking, np.int32))
        self._lacking = []

    def uncached(self, items: np.ndarray) -> np.ndarray:
        return np.unique(items[self._set.items["row"][items] == NO_ROW]).astype(np.int32)

    def put_rows(
        self, items: np.ndarray, found: Mapping[PartialCopy, Sequence[bytes | None]]
    ) -> None:
        """Cache the strongest of the sums of these items' partial rows."""
        self.drop_rows(items)
        raws = [
            raw if raw and not len(raw) % ENTRY.itemsize else b""
            for own in found.values()
            for raw in own
        ]
        entries = np.frombuffer(b"".join(raws), ENTRY)
        bounds = np.cumsum([0, *map(len, raws)]) // ENTRY.itemsize
        others, weights = np.empty(len(entries), np.int32), np.empty(len(found))
        for index, copy in enumerate(found):
            part = slice(bounds[index * len(items)], bounds[(index + 1) * len(items)])
            others[part] = copy.own_numbers(entries["item"][part])
            weights[index] = self.copies.get(copy, 0)
        lacking = _sum_rows(self._set.tables, items, entries, others, bounds, weights)
        self._lacking += items[lacking].tolist()
        self._cached += self._size(items)

    def drop_rows(self, items: np.ndarray) -> None:
        cached = np.unique(items[self._set.items["row"][items] != NO_ROW]).astype(np.int32)
        self._cached -= self._size(cached)
        similarity.drop_rows(self._set.tables, cached)

    def limit_rows(self, most_bytes: float, needed: np.ndarray) -> None:
        """Past this size, drop the rows that are least often used, but none that is `needed`."""
        most, stats = most_bytes / NEIGHBOUR.itemsize, self._state.item_stats
        if self._cached <= most:
            return
        spare = stats["row"] != NO_ROW
        spare[needed] = False
        cached = np.flatnonzero(spare)
        cached = cached[np.lexsort((stats["count"][cached], stats["uses"][cached]))]
        sizes = (stats["pairs"][cached] + _ROW_OVERHEAD).cumsum()
        self.drop_rows(cached[: sizes.searchsorted(self._cached - most * (1 - _DROPPED_SHARE)) + 1])
        if self._set.totals["uses"] > self._uses_at_halving + _USES_PER_ROW * len(cached):
            self._uses_at_halving = int(self._set.totals["uses"])
            stats["uses"] >>= 1

    def _size(self, items: np.ndarray) -> int:
        return int(self._set.items["pairs"][items].sum()) + _ROW_OVERHEAD * len(items)


def times_of(copies: Sequence[PartialCopy]) -> tuple[np.ndarray, np.ndarray]:
    """For `TableSet.set_other_times`."""
    hours = [hour for copy in copies for hour in copy.summary.hours]
    return np.array(hours, int), np.array([d for copy in copies for d in copy.summary.days], int)


def rows_agree(old: np.ndarray, new: np.ndarray, row_size: int) -> bool:
    """Two sums of the same partial rows differ only in where they were cut."""
    _, here, there = np.intersect1d(old["item"], new["item"], return_indices=True)
    is_whole = len(old) == len(new) and (len(here) == len(old) or len(old) == row_size)
    return is_whole and bool((old[here] == new[there]).all())


def _weighted(counts: np.ndarray, weight: float) -> np.ndarray:
    return counts if weight == 1 else np.ceil(counts * weight).astype(np.int64)


@kernel
def _sum_rows(
    tables: Tables,
    items: np.ndarray,
    entries: np.ndarray,
    others: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """`bounds` cut the entries by index and then by item. Says which rows lack an entry."""
    sums, lacking = tables.sums, np.zeros(len(items), np.bool_)
    met = np.empty(min(len(entries), len(sums)), np.int32)
    for place, item in enumerate(items):
        found = 0
        for index, weight in enumerate(weights):
            row = index * len(items) + place
            for at in range(bounds[row], bounds[row + 1] if weight else 0):
                other, entry = others[at], entries[at]
                lacking[place] |= other < 0
                if other < 0 or entry.count == 0:
                    continue
                total = sums[other]
                if total.count == 0:
                    met[found] = other
                    found += 1
                total.count += np.int32(np.ceil(min(entry.count, 2**23) * weight))
                total.sum += np.int64(entry.sum * weight)
                total.after += np.int64(entry.after * weight)
        kept = similarity.strongest(tables, item, met[:found], tables.totals[0].row_size)[0]
        tables.rows[item] = kept
        tables.items[item].row, tables.items[item].pairs = WHOLE_ROW, len(kept)
    return lacking
