"""Loading the shards that a process is to hold, and dropping the others."""

from collections.abc import AsyncIterator

import numpy as np

from matinee.memory import release_memory
from matinee.recommender.schema.errors import Unavailable
from matinee.store.database import Store
from matinee.workers import snapshot
from matinee.workers.changes import Change, Touch
from matinee.workers.guest_relay import GuestRelay
from matinee.workers.scheduler import Lane
from matinee.workers.serving_state import ServingState
from matinee.workers.shared_index import SharedIndex

_MIB = 2**20


class ShardMover:
    """It works in short steps, so that the shards that stay are followed in between."""

    def __init__(
        self, store: Store, serving: ServingState, relay: GuestRelay, cache_mib: float
    ) -> None:
        self._store, self._serving, self._relay = store, serving, relay
        self._cache_bytes = cache_mib * _MIB
        # Those that are held, and the one that is being loaded.
        self._owned = owned = set[int]()
        self._steps: AsyncIterator[None] | None = None
        # Not through `self`: a reference cycle would keep a replaced state in memory.
        serving.applier.owns = lambda user: store.keys.shard(user.encode()) in owned

    async def step(self, wanted: frozenset[int]) -> bool:
        """False if there was nothing to do."""
        serving, everything = self._serving, len(wanted) == self._store.keys.shards
        if self._steps:
            try:
                await anext(self._steps)
            except StopAsyncIteration:
                self._steps = None
            except Unavailable:
                self._steps = None
                raise
        elif not everything and not serving.index:
            index = SharedIndex(self._store, serving.state, self._cache_bytes)
            await index.sync()
            serving.index = index
            self._hold(serving.shards)
        elif leaving := self._owned - wanted:
            self._drop(min(leaving))
        elif gained := wanted - serving.shards:
            self._steps = self._load(min(gained))
        elif everything and serving.index:
            serving.index.close()
            serving.index = None
            self._hold(serving.shards)
            release_memory()
        else:
            return False
        return True

    async def _load(self, shard: int) -> AsyncIterator[None]:
        """The stream is then followed from where the shard's stored lists stand."""
        store, serving, accounts = self._store, self._serving, set[int]()
        self._owned.add(shard)
        self._hold(serving.shards)
        listed = (await store.membership.read()).all_listed
        self._place(shard, (await store.changelog.readable_from(listed))[shard])
        async for users in store.profiles.users([shard]):
            touched = await snapshot.load_users(store, serving.applier, users)
            await self._relay.after_loading(touched)
            accounts |= serving.applier.accounts_among(touched.users)
            yield
        # Their guests' latest events were passed on before this process was looking for them.
        touch = Touch(Lane.BULK, np.fromiter(accounts, np.int32))
        serving.changes.append(Change(serving.positions, [touch]))
        self._hold(serving.shards | {shard})

    def _drop(self, shard: int) -> None:
        serving, shard_of = self._serving, self._store.keys.shard
        self._owned.remove(shard)
        ids = serving.state.users.ids
        leaving = [user for user, name in enumerate(ids) if shard_of(name.encode()) == shard]
        serving.state.drop_users(np.array(leaving, np.int32))
        self._place(shard, 0)
        self._hold(serving.shards - {shard})
        release_memory()

    def _hold(self, shards: frozenset[int]) -> None:
        serving = self._serving
        serving.shards, serving.is_loading_shard = shards, self._owned != shards
        serving.moves += 1
        if serving.index:
            serving.index.hold(shards)

    def _place(self, shard: int, position: int) -> None:
        positions = self._serving.positions
        self._serving.positions = [*positions[:shard], position, *positions[shard + 1 :]]
