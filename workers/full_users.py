"""The users who have reached the limit on their history. Any process may get their events."""

from collections import defaultdict

import numpy as np

from matinee.store.database import Store
from matinee.store.membership import ClusterState
from matinee.workers.replica import Replica


class FullUsers:
    def __init__(self, store: Store, replica: Replica, limit: int) -> None:
        self._store, self._replica, self._limit = store, replica, limit
        self._elsewhere = set[bytes]()
        self._own = set[bytes]()
        self._looked_at: tuple[object, int] | None = None

    def all(self) -> set[bytes]:
        return self._held() | self._elsewhere

    async def exchange(self, cluster: ClusterState) -> None:
        """Tell the others of those in this process's shards, and take note of theirs."""
        held, known = self._replica.shards, cluster.full_users
        self._elsewhere = {user for shard in known.keys() - held for user in known[shard]}
        own = defaultdict[int, set[bytes]](set)
        for user in self._held():
            own[self._store.keys.shard(user)].add(user)
        if changed := {s: own[s] for s in held if own[s] != known.get(s, set())}:
            await self._store.membership.set_full_users(changed)

    def _held(self) -> set[bytes]:
        if self._replica.loading:
            return self._own
        state = self._replica.serving.state
        if self._looked_at != (version := (id(state), state.merges)):
            some = state.own.totals["longest"] >= self._limit
            full = np.flatnonzero(state.standing >= self._limit).tolist() if some else []
            self._looked_at, self._own = version, {state.users.ids[user].encode() for user in full}
        return self._own
