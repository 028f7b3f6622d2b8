"""The stored lists of an agent's shards, against what it holds."""

import time
from collections.abc import AsyncIterator, Iterable, Sequence
from functools import partial

from matinee.recommender.live.state import IdIndex
from matinee.recommender.schema.query import ItemList
from matinee.store.lists import Write
from matinee.workers.audit.checks import Audit, batches
from matinee.workers.list_builder import ListBuilder
from matinee.workers.settings import WorkerSettings

_SECONDS_PER_LIST = 0.002
_CLOCK_SKEW_SECONDS = 1.0


async def check(audit: Audit, settings: WorkerSettings) -> None:
    # The fault and time of each bad list.
    suspects, oldest = dict[bytes, tuple[str, float]](), await _oldest(audit, settings)
    shards, shard_of = audit.serving.shards, audit.store.keys.shard_of_list
    async for keys in _keys(audit):
        suspects |= await _faults(audit, [key for key in keys if shard_of(key) in shards], oldest)
    if suspects:
        await audit.settle()
    builder = ListBuilder(audit.serving, audit.store.keys, settings.list_size)
    for some in batches(sorted(suspects)):
        faults = await _faults(audit, some, oldest)
        bad = [key for key, fault in faults.items() if fault == suspects[key]]
        for key in bad:
            audit.report.add(f"{key.decode(errors='replace')} {faults[key][0]}", reload=False)
        if audit.repair and bad:
            await audit.store.lists.drop_versions(bad)
            now = time.time()
            made = [await audit.serving.answer(partial(_made, audit, builder, k, now)) for k in bad]
            await audit.store.lists.write(made, now)


async def _keys(audit: Audit) -> AsyncIterator[list[bytes]]:
    """Of the lists that could be expected, and then of any others that are stored."""
    keys, state = audit.store.keys, audit.serving.state
    yield [keys.trending]
    for prefix, known in (keys.user_lists, state.users), (keys.item_lists, state.items):
        for ids in batches(known.ids):
            yield [prefix + name.encode() for name in ids]
        async for stored in audit.store.lists.stored(prefix):
            yield [key for key in stored if _owner(audit, key) == (None, None)]


async def _oldest(audit: Audit, settings: WorkerSettings) -> list[float]:
    """A shard's lists are as new as the start of its last sweep, and of any old enough change."""
    state, last_change = audit.serving.state, max(audit.serving.positions) / 1e6
    age = max(settings.list_age, (state.totals["users"] + len(state.items)) * _SECONDS_PER_LIST)
    overdue = last_change if time.time() - last_change > age else 0
    swept = await audit.store.membership.swept()
    return [max(started, overdue) - _CLOCK_SKEW_SECONDS for started in swept]


async def _faults(
    audit: Audit, keys: Sequence[bytes], oldest: list[float]
) -> dict[bytes, tuple[str, float]]:
    return {
        key: (fault, stored.updated if stored else 0)
        for key, stored in zip(keys, await audit.store.lists.read(keys), strict=True)
        if (fault := _fault(audit, key, stored, oldest))
    }


def _fault(audit: Audit, key: bytes, stored: ItemList | None, oldest: list[float]) -> str:
    state, keys = audit.serving.state, audit.store.keys
    user, item = _owner(audit, key)
    taken_off: Iterable[int] = ()
    if key == keys.trending:
        expected = bool(stored or state.totals["events"])
    elif user is not None:
        expected, taken_off = bool(state.standing[user]), state.taken_off(user)
    else:
        expected = item is not None and audit.serving.has_list([item])[0]
    if not expected:
        return "belongs to a forgotten or unknown user or item" if stored else ""
    if stored is None:
        return "is missing or unreadable"
    numbers = state.items.find(entry.item for entry in stored.items)
    for entry, number in zip(stored.items, numbers.tolist(), strict=True):
        if number >= 0 and state.item_stats["withheld"][number]:
            return f"holds the hidden item {entry.item}"
        if number >= 0 and number in taken_off:
            return f"holds {entry.item}, which the user has taken off"
    stale = stored.updated < oldest[keys.shard_of_list(key)]
    return "is older than the stated age" if stale else ""


def _owner(audit: Audit, key: bytes) -> tuple[int | None, int | None]:
    """The number of the user, or of the item, whose list this is."""

    def number(prefix: bytes, index: IdIndex) -> int | None:
        name = key.removeprefix(prefix).decode(errors="replace")
        return index.numbers.get(name) if key.startswith(prefix) else None

    keys, state = audit.store.keys, audit.serving.state
    return number(keys.user_lists, state.users), number(keys.item_lists, state.items)


def _made(audit: Audit, builder: ListBuilder, key: bytes, now: float) -> Write:
    user, item = _owner(audit, key)
    if key == audit.store.keys.trending:
        return builder.trending(now)
    if user is not None:
        return builder.user_lists([user], now)[0]
    return (key, 0, None) if item is None else builder.item_lists([item], now)[0]
