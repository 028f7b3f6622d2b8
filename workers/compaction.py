"""Rewriting stored profiles without the records that no longer matter."""

import numpy as np

from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers import groups
from matinee.workers.serving_state import ServingState


class Compactor:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The stream positions when forgotten records were last removed. Its reader clears it.
        self.erased: list[int] | None = None

    async def compact(self, serving: ServingState, users: list[int]) -> None:
        """Compact those of these users, and of their guests, who need it."""
        applier = serving.applier
        due = applier.needing_compaction(np.fromiter(applier.identities.with_guests(users), int))
        while due and not await with_retries(lambda: self._rewrite(serving, due)):
            pass

    async def _rewrite(self, serving: ServingState, users: list[int]) -> bool:
        applier = serving.applier
        stored = await self._store.profiles.get([applier.users.ids[u].encode() for u in users])
        # A guest's accounts may be in other agents' shards.
        group = await groups.with_accounts(self._store, serving.state, stored)
        changes, erased = [], []
        for number, (user, old) in zip(users, stored, strict=True):
            if user in group.damaged:
                continue
            kept = group.compacted(user.decode(), old)
            applier.stored[number] = len(kept)
            if len(new := b"".join(kept)) < len(old):
                changes.append((user, old, new))
                if group.is_forgotten(group.users.numbers[user.decode()]):
                    erased.append(user)
        await self._store.quality.forget(erased)
        done = await self._store.profiles.rewrite(changes)
        if erased:
            self.erased = serving.positions
        return done
