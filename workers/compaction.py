"""Rewriting stored profiles without the records that no longer matter."""

import numpy as np

from matinee.recommender.live.codec import bundle
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.workers.serving_state import ServingState


class Compactor:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The stream positions when forgotten records were last removed. Its reader clears it.
        self.erased: list[int] | None = None

    async def compact(self, serving: ServingState, users: list[int]) -> None:
        """Compact those of these users who need it."""
        due = serving.applier.needing_compaction(np.array(users, np.int32))
        while due and not await with_retries(lambda: self._rewrite(serving, due)):
            pass

    async def _rewrite(self, serving: ServingState, users: list[int]) -> bool:
        applier = serving.applier
        ids = [applier.state.users.ids[user].encode() for user in users]
        changes, erased = [], []
        for number, (user, old) in zip(users, await self._store.profiles.get(ids), strict=True):
            if not applier.can_read(bundle([(user, old)])):
                continue
            kept = applier.compacted(user.decode(), old)
            applier.stored[number] = len(kept)
            if len(new := b"".join(kept)) < len(old):
                changes.append((user, old, new))
                if applier.is_forgotten(number):
                    erased.append(user)
        await self._store.quality.forget(erased)
        done = await self._store.profiles.rewrite(changes)
        if erased:
            self.erased = serving.positions
        return done
