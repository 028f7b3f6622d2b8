"""Checking what a process serves, and the stored lists, against the stored profiles."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from matinee.recommender.live.consistency import ConsistencyCheck
from matinee.recommender.live.state import IdIndex
from matinee.recommender.schema.errors import Unavailable
from matinee.recommender.schema.query import ItemList
from matinee.store.database import Store
from matinee.workers.list_builder import ListBuilder
from matinee.workers.replica import Replica
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings

T = TypeVar("T")

_AT_ONCE = 200
_SECONDS_PER_LIST = 0.002
_CLOCK_SKEW_SECONDS = 1.0


@dataclass
class Findings:
    differences: list[str] = field(default_factory=list)
    # What a repair needs: the users whose profiles differ, and the keys of the bad lists.
    users: set[str] = field(default_factory=set)
    damaged: set[bytes] = field(default_factory=set)
    lists: set[bytes] = field(default_factory=set)
    items: set[str] = field(default_factory=set)
    reload: bool = False


def _batches(values: list[T]) -> Iterator[list[T]]:
    return (values[start : start + _AT_ONCE] for start in range(0, len(values), _AT_ONCE))


class Auditor:
    """Works in batches, and beside live traffic: `settle` waits for the lists to catch up."""

    def __init__(
        self,
        store: Store,
        replica: Replica,
        rows: RowRefresher,
        settings: WorkerSettings,
        settle: Callable[[], Awaitable[object]],
    ) -> None:
        self._store, self._replica, self._settings, self._settle = store, replica, settings, settle
        self._rows = rows

    async def audit(self) -> Findings:
        findings, replica = Findings(), self._replica
        await self._settle()
        served = replica.serving
        async with replica.twin() as (twin, damaged):
            findings.damaged.update(damaged)
            findings.differences += [
                f"user {user.decode(errors='replace')}: the stored profile is damaged"
                for user in damaged
            ]
            await self._settle()
            await self._compare(ConsistencyCheck(served.state, twin.state), findings)
            await self._check_lists(twin, findings)
            await self._check_hidden_set(twin, findings)
        if replica.serving is not served or replica.loading:
            raise Unavailable("the store was loaded again during the check: run it again")
        return findings

    async def _compare(self, comparison: ConsistencyCheck, findings: Findings) -> None:
        users, items = comparison.user_ids(), comparison.item_ids()
        found = []
        for batch in _batches(users):
            async with self._replica.steady:
                differing = dict(comparison.users(batch))
            findings.users.update(differing)
            found += [f"user {user}: {what}" for user, what in differing.items()]
            await asyncio.sleep(0)
        for batch in _batches(items):
            async with self._replica.steady:
                differences = list(comparison.items(batch))
            findings.items.update(item for item, _ in differences)
            found += [f"item {item}: {what}" for item, what in differences]
            await asyncio.sleep(0)
        # A row may only have been waiting its turn. It is at fault if it still lacks the same item.
        if suspects := await self._missing_neighbours(comparison, items):
            await self._rows.full_pass()
            still = await self._missing_neighbours(comparison, [*dict(suspects)])
            found += [
                f"item {item}: its similarity row lacks {other}, one of its nearest"
                for item, other in sorted(suspects & still)
            ]
        async with self._replica.steady:
            found += comparison.totals()
        findings.differences += found
        findings.reload |= bool(found)

    async def _missing_neighbours(
        self, comparison: ConsistencyCheck, items: list[str]
    ) -> set[tuple[str, str]]:
        missing: set[tuple[str, str]] = set()
        for batch in _batches(items):
            async with self._replica.steady:
                missing.update(comparison.missing_neighbours(batch))
            await asyncio.sleep(0)
        return missing

    async def _check_lists(self, serving: ServingState, findings: Findings) -> None:
        keys, state, lists = self._store.keys, serving.state, self._store.lists
        wanted = {*await lists.stored(keys.user_lists), *await lists.stored(keys.item_lists)}
        wanted.update(keys.user_lists + user.encode() for user in state.users.ids)
        wanted.update(keys.item_lists + item.encode() for item in state.items.ids)
        suspects = await self._list_faults(serving, [*wanted, keys.trending])
        # A list may only have been waiting its turn. It is at fault if it stays as it was.
        await self._settle()
        for key, fault in (await self._list_faults(serving, list(suspects))).items():
            if fault == suspects[key]:
                findings.lists.add(key)
                findings.differences.append(f"{key.decode(errors='replace')} {fault[0]}")

    async def _list_faults(
        self, serving: ServingState, keys: list[bytes]
    ) -> dict[bytes, tuple[str, float]]:
        """The fault and time of each bad list."""
        faults = {}
        swept = await self._store.membership.swept()
        last_change = max(self._replica.positions) / 1e6
        count = len(serving.state.users) + len(serving.state.items)
        age = max(self._settings.list_age, count * _SECONDS_PER_LIST)
        overdue = last_change if time.time() - last_change > age else 0
        # A shard's lists are as new as the start of its last sweep, and of any old enough change.
        oldest = [max(started, overdue) - _CLOCK_SKEW_SECONDS for started in swept]
        for batch in _batches(keys):
            for key, stored in zip(batch, await self._store.lists.read(batch), strict=True):
                if fault := self._fault(serving, key, stored, oldest):
                    faults[key] = fault, stored.updated if stored else 0
        return faults

    def _fault(
        self, serving: ServingState, key: bytes, stored: ItemList | None, oldest: list[float]
    ) -> str:
        state, keys = serving.state, self._store.keys
        user, item = self._owner(serving, key)
        taken_off: Iterable[int] = ()
        if key == keys.trending:
            expected = bool(stored or state.totals["events"])
        elif user is not None:
            expected, taken_off = bool(state.standing[user]), state.taken_off(user)
        else:
            expected = item is not None and serving.has_list([item])[0]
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

    def _owner(self, serving: ServingState, key: bytes) -> tuple[int | None, int | None]:
        """The number of the user, or of the item, whose list this is."""

        def number(prefix: bytes, index: IdIndex) -> int | None:
            name = key.removeprefix(prefix).decode(errors="replace")
            return index.numbers.get(name) if key.startswith(prefix) else None

        keys, state = self._store.keys, serving.state
        return number(keys.user_lists, state.users), number(keys.item_lists, state.items)

    async def _check_hidden_set(self, serving: ServingState, findings: Findings) -> None:
        async def differing() -> set[str]:
            stored = await self._store.catalogue.hidden()
            await self._settle()
            return stored ^ serving.withheld_ids()

        if suspects := await differing():
            for item in sorted(suspects & await differing()):
                findings.items.add(item)
                findings.differences.append(
                    f"item {item}: {self._store.keys.hidden} is wrong about it"
                )

    async def repair(self, findings: Findings) -> None:
        """Put back what only memory still has, load everything again, and rewrite bad lists."""
        store, serving = self._store, self._replica.serving
        numbers = serving.state.users.numbers
        for user, profile in await store.profiles.get(list(findings.damaged)):
            number = numbers.get(user.decode(errors="replace"))
            kept = b"" if number is None else serving.applier.packed_profile(number)
            await store.profiles.rewrite([(user, profile, kept)])
        # Merging is idempotent, so adding the served records can only bring back lost ones.
        served = {
            u.encode(): serving.applier.packed_profile(numbers[u])
            for u in findings.users & {*numbers}
        }
        await store.profiles.append({u: p for u, p in served.items() if p}, records=0)
        await self._repair_items(serving, sorted(findings.items))
        if findings.reload or findings.damaged:
            await store.changelog.announce_reload()
        await self._settle()
        await self._rewrite_lists(self._replica.serving, sorted(findings.lists))

    async def _repair_items(self, serving: ServingState, ids: list[str]) -> None:
        catalogue = self._store.catalogue
        while True:
            progress, stored = await catalogue.get(ids)
            entries = serving.entries(ids) | stored
            if await catalogue.put(list(entries.values()), progress):
                return await catalogue.unhide([item for item in ids if item not in entries])

    async def _rewrite_lists(self, serving: ServingState, keys: list[bytes]) -> None:
        store = self._store
        builder = ListBuilder(serving, store.keys, self._settings.list_size)
        for batch in _batches(keys):
            await store.lists.drop_versions(batch)
            now, writes = time.time(), []
            for key in batch:
                user, item = self._owner(serving, key)
                if key == store.keys.trending:
                    writes.append(builder.trending(now))
                elif user is not None:
                    writes += builder.user_lists([user], now)
                elif item is not None:
                    writes += builder.item_lists([item], now)
                else:
                    writes.append((key, 0, None))
            await store.lists.write(writes, now)
