"""Counts, trends and similarity rows, in memory and in Redis, against the held profiles."""

import asyncio
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from matinee.recommender.live import consistency, partial_index
from matinee.recommender.live.partial_index import BLOCK_ITEMS
from matinee.recommender.live.tables import COUNTS
from matinee.recommender.live.tables import ROW as ROW_CHANGES
from matinee.store.partial_indexes import ROW, block_fields
from matinee.workers.audit.checks import Audit, batches
from matinee.workers.index_writer import IndexWriter
from matinee.workers.row_refresh import RowRefresher

_RATERS_AT_ONCE = 20_000


async def check_own(audit: Audit, writer: IndexWriter, rows: RowRefresher) -> None:
    """The profiles stay as they are during each step, so nothing needs a second look."""
    state, steady = audit.serving.state, audit.replica.steady
    async with steady:
        recount = consistency.Recount(state)
        await asyncio.to_thread(recount.run)
        for difference in recount.differences():
            audit.report.add(difference, reload=True)
    for blocks in batches(range(-(-len(state.items) // BLOCK_ITEMS))):
        async with steady:
            await _check_blocks(audit, writer, list(blocks))
    costs = (state.own.items["count"][: len(state.items)] + 100).cumsum() // _RATERS_AT_ONCE
    parts = np.split(np.arange(len(costs)), np.flatnonzero(np.diff(costs)) + 1)
    suspects = set[tuple[int, int]]()
    for items in parts if len(costs) else ():
        async with steady:
            await _check_rows(audit, writer, items.tolist())
            suspects |= _missing_neighbours(audit, items.tolist())
    if suspects:
        await rows.full_pass()
    for some in batches(sorted(dict(suspects))):
        for item, other in sorted(suspects & _missing_neighbours(audit, some)):
            ids = state.items.ids
            what = f"its similarity row lacks {ids[other]}, one of its nearest"
            audit.report.add(f"item {ids[item]}: {what}", reload=True)
        await asyncio.sleep(0)


async def check_copy(audit: Audit) -> None:
    """What a process has read of the partial indexes. This also corrects it."""
    if index := audit.serving.index:
        ids = audit.serving.state.items.ids
        for item in (await index.outdated(audit.replica.steady, audit.settle)).tolist():
            what = "its counts or its similarity row differed from those in Redis"
            audit.report.add(f"item {ids[item]}: {what}", reload=False)


async def _check_blocks(audit: Audit, writer: IndexWriter, blocks: list[int]) -> None:
    state = audit.serving.state
    right = partial_index.packed_blocks(state, blocks)
    waiting = {*(np.flatnonzero(state.own.unpublished[:, COUNTS]) // BLOCK_ITEMS).tolist()}
    found = await _published(audit, writer, block_fields(blocks))
    for block, own, stored in zip(blocks, right, found, strict=True):
        if block not in waiting and own != stored:
            ids = msgspec.msgpack.decode(own, type=partial_index.Block).ids if own else []
            what = f"items {', '.join(filter(None, ids)) or 'with no events'}"
            audit.report.add(f"{what}: some of their counts in Redis are wrong", reload=True)


async def _check_rows(audit: Audit, writer: IndexWriter, items: list[int]) -> None:
    state, ids = audit.serving.state, audit.serving.state.items.ids
    waiting = state.own.unpublished[items, ROW_CHANGES].tolist()
    found = await _published(audit, writer, [ROW + ids[item].encode() for item in items])
    changed = np.add(waiting, state.own.unpublished[items, ROW_CHANGES]).tolist()
    for item, stored, is_waiting in zip(items, found, changed, strict=True):
        for fault in consistency.row_faults(state, item, None if is_waiting else stored):
            audit.report.add(f"item {ids[item]}: {fault}", reload=True)


async def _published(audit: Audit, writer: IndexWriter, fields: Sequence[bytes]) -> list[bytes]:
    await writer.flush()
    (found,) = await audit.store.indexes.read([writer.index], fields)
    return [raw or b"" for raw in found]


def _missing_neighbours(audit: Audit, items: Iterable[int]) -> set[tuple[int, int]]:
    state = audit.serving.state
    return {
        (item, other) for item in items for other in consistency.missing_neighbours(state, item)
    }
