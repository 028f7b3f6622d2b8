"""Rewriting stored profiles without the records that no longer matter."""

import numpy as np

from recommender.live.packing import bundle
from store.connection import patiently
from store.database import Store
from workers.view import View


class Tidier:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The stream positions when forgotten records were last removed. Its reader clears it.
        self.erased: list[int] | None = None

    async def tidy(self, view: View, users: list[int]) -> None:
        """Tidy those of these users who need it."""
        untidy = view.mirror.untidy(np.array(users, np.int32))
        while untidy and not await patiently(lambda: self._rewrite(view, untidy)):
            pass

    async def _rewrite(self, view: View, users: list[int]) -> bool:
        mirror = view.mirror
        ids = [mirror.state.users.ids[user].encode() for user in users]
        changes, erased = [], []
        for number, (user, old) in zip(users, await self._store.profiles.get(ids), strict=True):
            if not mirror.can_read(bundle([(user, old)])):
                continue
            kept = mirror.essentials(user.decode(), old)
            mirror.stored[number] = len(kept)
            if len(new := b"".join(kept)) < len(old):
                changes.append((user, old, new))
                if mirror.is_forgotten(number):
                    erased.append(user)
        await self._store.quality.forget(erased)
        done = await self._store.profiles.rewrite(changes)
        if erased:
            self.erased = view.positions
        return done
