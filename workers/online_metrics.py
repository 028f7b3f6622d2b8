"""Live quality: was the item that a user has just liked on their list?"""

import time
from collections.abc import Awaitable, Callable
from functools import partial

import numpy as np

from matinee.recommender.evaluation.experiments import Observation
from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.live.intake import Packed
from matinee.recommender.live.tables import NO_EVENTS
from matinee.recommender.schema.events import LIKED_WEIGHT
from matinee.store.database import Store
from matinee.workers import groups
from matinee.workers.replica import Replica

# A larger batch is an import or a backlog: its users saw no list between these events.
_LIVE_BATCH_RECORDS = 200
_BURST_SECONDS = 10


class OnlineMetrics:
    def __init__(self, store: Store, replica: Replica, samples_per_second: float) -> None:
        self._store, self._replica, self._rate = store, replica, samples_per_second
        self._sampled_until = 0.0

    async def observe(self, packed: Packed) -> Callable[[], Awaitable[None]] | None:
        """Look at the lists before the batch is stored. The result records what was seen."""
        now = time.monotonic()
        if not self._rate or self._sampled_until > now or self._replica.loading:
            return None
        if not 0 < len(packed.users) <= _LIVE_BATCH_RECORDS or not (
            likes := await self._likes(packed)
        ):
            return None
        self._sampled_until = (
            max(self._sampled_until, now - _BURST_SECONDS) + len(likes) / self._rate
        )
        keys, experiment = self._store.keys, self._replica.serving.experiment
        trending, *own = await self._store.lists.read(
            [keys.trending, *(keys.user_lists + user.encode() for user in likes)]
        )
        if trending is None:
            return None
        observations = [
            Observation(
                user,
                experiment.trial(stored.variant if stored else None),
                hit=any(entry.item == item for entry in (stored or trending).items),
                trending_hit=any(entry.item == item for entry in trending.items),
            )
            for (user, item), stored in zip(likes.items(), own, strict=True)
        ]
        return partial(self._store.quality.observe, observations, time.time())

    async def _likes(self, packed: Packed) -> dict[str, str]:
        """Each user's first like or purchase, of an item that could have been on their list."""
        serving = self._replica.serving
        state, types = serving.state, serving.state.event_types
        unpacked = Unpacked(bundle(packed.profiles.items()))
        if (types.by_code[unpacked.headers["code"]] < 0).any():
            return {}
        records = unpacked.records(types.by_code, types.ranks)
        types.complete(records)
        rows = np.flatnonzero(records["weight"] >= LIKED_WEIGHT).tolist()
        users = [unpacked.user_ids[unpacked.user[row]] for row in rows]
        if not users:
            return {}
        group = await groups.of_users(self._store, state, users)
        lines, likes = group.timelines(users), dict[str, str]()
        for row, user in zip(rows, users, strict=True):
            line, item = lines.get(user, NO_EVENTS), unpacked.ids[row]
            taken_off = line["item"][types.takes_off[line["type"]]]
            forgotten_at = group.forgets.get(group.users.numbers.get(user, -1), (-1,))[0]
            is_new = state.items.numbers.get(item, -1) not in taken_off
            if is_new and records["time"][row] > forgotten_at:
                likes.setdefault(user, item)
        return likes
