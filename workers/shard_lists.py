"""The stored lists of the shards that a process holds: writing them, and searching them."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable
from functools import partial

import numpy as np

from matinee.recommender.live.state import IdIndex
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.lists import Outcome, Write
from matinee.workers.list_builder import ListBuilder
from matinee.workers.list_index import ListedItems
from matinee.workers.scheduler import ListSet
from matinee.workers.serving_state import ServingState

# Each takes a millisecond or two.
_ENTRIES_TO_SCAN, _ENTRIES_TO_READ = 300_000, 4000


class Overtaken(Exception):
    """Another writer was ahead of this one, so some lists or rows could not be written."""


class ShardLists:
    def __init__(
        self, store: Store, serving: ServingState, shards: frozenset[int], list_size: int
    ) -> None:
        self._store, self._serving, self.shards, self._size = store, serving, shards, list_size
        self._builder = ListBuilder(serving, store.keys, list_size)
        self.users = _Owners(serving.state.users, store.keys.user_lists, store, shards)
        self.items = _Owners(serving.state.items, store.keys.item_lists, store, shards)
        self._listed = {
            owners: ListedItems(serving.state.items, list_size)
            for owners in (self.users, self.items)
        }
        self._author = uuid.uuid4().hex
        self._signed = False
        self._writing: asyncio.Task[Outcome] | None = None

    def among(self, users: np.ndarray, items: np.ndarray) -> ListSet:
        """The held lists that a change to these users and items touches."""
        trending = 0 in self.shards and bool(len(users) or len(items))
        return ListSet(self.users.among(users), self.items.among(items), trending)

    async def write(self, lists: ListSet) -> float:
        """Redis takes these while the next are being made. Returns the processor time spent."""
        now, started = time.time(), time.thread_time()
        users, items = list(lists.users), list(lists.items)
        of_users = await self._made(self._builder.user_lists, users, now)
        of_items = await self._made(self._builder.item_lists, items, now)
        writes = of_users + of_items + ([self._builder.trending(now)] if lists.trending else [])
        seconds = time.thread_time() - started
        await self.flush()
        if not self._signed:
            await self._sign()
        self._listed[self.users].remember(users, [made for _, _, made in of_users])
        self._listed[self.items].remember(items, [made for _, _, made in of_items])
        store = partial(self._store.lists.write, writes, now, self._author)
        self._writing = asyncio.create_task(with_retries(store))
        await asyncio.sleep(0)
        return seconds

    async def _made(
        self, build: Callable[[list[int], float], list[Write]], owners: list[int], now: float
    ) -> list[Write]:
        return await with_retries(partial(self._serving.answer, partial(build, owners, now)))

    async def flush(self) -> None:
        """Wait until all that was written is stored."""
        if self._writing:
            outcome, self._writing = await self._writing, None
            if outcome.missing:
                raise Overtaken
            if outcome.contested:
                self._forget()

    async def search(self) -> AsyncIterator[ListSet]:
        """In short steps, the lists that hold a withheld item. Writing may go on between steps."""
        withheld = self._serving.state.item_stats["withheld"].copy()
        await self.flush()
        await self._sign()
        yield ListSet(trending=0 in self.shards)
        async for users in self._search(self.users, withheld):
            yield ListSet(users=users)
        async for items in self._search(self.items, withheld):
            yield ListSet(items=items)

    async def _search(self, owners: "_Owners", withheld: np.ndarray) -> AsyncIterator[set[int]]:
        listed = self._listed[owners]
        for part in _parts(owners.all(), _ENTRIES_TO_SCAN // self._size):
            for unknown in _parts(listed.unknown(part), _ENTRIES_TO_READ // self._size):
                await self.flush()
                stored = await with_retries(partial(self._store.lists.read, owners.keys(unknown)))
                yield listed.remember(unknown.tolist(), stored)
            yield listed.holding(part, withheld)

    async def _sign(self) -> None:
        if await with_retries(partial(self._store.lists.sign, self.shards, self._author)):
            self._forget()
        self._signed = True

    def _forget(self) -> None:
        """After a repair, or a write by the shards' last holder, the lists must be read again."""
        for listed in self._listed.values():
            listed.forget()


class _Owners:
    """The users, or the items, whose ids fall in some shards."""

    def __init__(
        self, id_index: IdIndex, prefix: bytes, store: Store, shards: frozenset[int]
    ) -> None:
        self._ids, self._prefix = id_index.ids, prefix
        self._shard, self._shards = store.keys.shard, shards
        self._flags = bytearray()

    def _mask(self) -> np.ndarray:
        new = self._ids[len(self._flags) :]
        self._flags.extend(self._shard(name.encode()) in self._shards for name in new)
        return np.frombuffer(self._flags, bool)

    def among(self, numbers: np.ndarray) -> set[int]:
        return set(numbers[self._mask()[numbers]].tolist())

    def all(self) -> np.ndarray:
        return np.flatnonzero(self._mask())

    def keys(self, numbers: np.ndarray) -> list[bytes]:
        return [self._prefix + self._ids[number].encode() for number in numbers.tolist()]


def _parts(numbers: np.ndarray, size: int) -> list[np.ndarray]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
