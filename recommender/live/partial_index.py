"""A partial index: the counts, trends and similarity rows that some shards' users give, as bytes.

All of these add up over users, so the indexes of disjoint shards sum to the whole. Values are
absolute, never increments, so a repeat is harmless. Items go by their writer's numbers, and each
block of counts says which ids its numbers stand for.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from matinee.recommender.live import similarity, trends
from matinee.recommender.live.state import State
from matinee.recommender.live.table_set import TableSet
from matinee.recommender.live.tables import TREND_COLUMNS, Tables
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.numeric.top_k import top

BLOCK_ITEMS = 16
# An item's counts are these fields of its ITEM, then its `first_time`, then its trends.
SUMMED = (
    "count",
    "squares",
    "interest",
    "star_count",
    "star_sum",
    "trusted_count",
    "trusted_star_count",
    "trusted_star_sum",
)
FIRST_TIME = len(SUMMED)
COLUMNS = FIRST_TIME + 1 + TREND_COLUMNS
SUMMED_TOTALS = (
    "users",
    "events",
    "star_count",
    "star_sum",
    "activity",
    "trusted_count",
    "trusted_interest",
)
# A row is these end to end. They stand for NEIGHBOUR entries.
ENTRY = np.dtype([("item", "<u4"), ("count", "<u4"), ("sum", "<f4"), ("after", "<f4")])
_LATEST_RATERS = 32
# A row with more raters takes long enough to compute that it is worth keeping up to date.
_RATERS_TO_KEEP = 500


class Summary(msgspec.Struct, array_like=True):
    blocks: int
    totals: list[int]  # SUMMED_TOTALS
    hours: list[Annotated[int, Meta(ge=0, lt=trends.HOURS)]]
    days: list[Annotated[int, Meta(ge=0, le=trends.HOURS // 24)]]


class Block(msgspec.Struct, array_like=True, gc=False):
    ids: list[str]  # empty for an item that none of the users has
    counts: bytes  # int64 [item, COLUMNS]


def items_of_blocks(blocks: Sequence[int]) -> np.ndarray:
    return (np.array(blocks, int)[:, None] * BLOCK_ITEMS + np.arange(BLOCK_ITEMS)).ravel()


def counts_of(own: TableSet, items: np.ndarray) -> np.ndarray:
    stats = own.items[items]
    return np.column_stack([*(stats[name] for name in (*SUMMED, "first_time")), own.trends[items]])


def summary_of(state: State) -> Summary:
    totals = [int(state.own.totals[name]) for name in SUMMED_TOTALS]
    hours, days = state.own.own_times()
    return Summary(-(-len(state.items) // BLOCK_ITEMS), totals, hours.tolist(), days.tolist())


def packed_blocks(state: State, blocks: list[int]) -> list[bytes]:
    """No bytes for a block with no events."""
    trends.refresh_trends(state.own.tables)
    items = items_of_blocks(blocks)
    ids, known = state.items.ids, items < len(state.items)
    counts = np.zeros((len(items), COLUMNS), "<i8")
    counts[known] = counts_of(state.own, items[known])
    names = [
        ids[i] if n else "" for i, n in zip(items.tolist(), counts[:, 0].tolist(), strict=True)
    ]
    parts = (slice(at, at + BLOCK_ITEMS) for at in range(0, len(items), BLOCK_ITEMS))
    return [
        msgspec.msgpack.encode(Block(names[part], counts[part].tobytes()))
        if any(names[part])
        else b""
        for part in parts
    ]


def packed_rows(state: State, items: np.ndarray) -> list[bytes]:
    # A process that ranks from its own rows keeps them all.
    entries, ends = _rows(state.own.tables, items, 0 if state.whole else _RATERS_TO_KEEP)
    return [entries[start:end].tobytes() for start, end in pairwise(ends.tolist())]


def packed_raters(state: State, items: np.ndarray) -> list[bytes]:
    """The ids of each item's latest raters, for the methods that compare users."""
    users, ends = _latest_raters(state.own.tables, items)
    ids = list(map(state.users.ids.__getitem__, users.tolist()))
    return [msgspec.msgpack.encode(ids[a:b]) if b > a else b"" for a, b in pairwise(ends.tolist())]


@kernel
def _rows(tables: Tables, items: np.ndarray, fewest_kept: int) -> tuple[np.ndarray, np.ndarray]:
    entries = np.empty(len(items) * tables.totals[0].row_size, ENTRY)
    ends, size = np.zeros(len(items) + 1, np.int64), 0
    for index, item in enumerate(items):
        for neighbour in similarity.row(tables, np.int64(item)):
            entry = entries[size]
            entry.item, entry.count = neighbour.item, neighbour.count
            entry.sum, entry.after = neighbour.sum, neighbour.after
            size += 1
        ends[index + 1] = size
        if tables.items[item].count < fewest_kept:
            similarity.drop_row(tables, item)
    return entries, ends


@kernel
def _latest_raters(tables: Tables, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    users = np.empty(len(items) * _LATEST_RATERS, np.int32)
    ends, size = np.zeros(len(items) + 1, np.int64), 0
    for index, item in enumerate(items):
        raters, times = tables.raters[item], np.empty(tables.items[item].count)
        # Backwards, as the latest mostly come last.
        for at in range(len(times)):
            times[at] = raters[len(times) - 1 - at].time
        for at in top(times, np.int64(_LATEST_RATERS)):
            users[size] = raters[len(times) - 1 - at].user
            size += 1
        ends[index + 1] = size
    return users[:size], ends
