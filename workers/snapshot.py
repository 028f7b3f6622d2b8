"""Reading the store into memory."""

import logging
from collections.abc import Sequence

from recommender.live.mirror import Mirror, Touched
from recommender.live.packing import Damaged, bundle
from recommender.live.state import State
from store.connection import patiently
from store.database import Facts, Store
from workers.settings import WorkerSettings

log = logging.getLogger(__name__)


def empty_mirror(settings: WorkerSettings, facts: Facts) -> Mirror:
    return Mirror(State(settings.tuning(facts.types), facts.scale or settings.first_scale))


async def load(store: Store, mirror: Mirror) -> list[bytes]:
    """Merge all that is stored into the mirror. Returns the users whose profiles are damaged."""
    async for items in store.catalogue.scan():
        mirror.state.put_items(items)
    damaged: list[bytes] = []
    merged: set[int] = set()
    async for profiles in store.profiles.scan():
        try:
            merged |= mirror.apply(bundle(profiles)).regroup
        except Damaged:
            whole = _whole(mirror, profiles)
            damaged += {user for user, _ in profiles} - {user for user, _ in whole}
            merged |= mirror.apply(bundle(whole)).regroup
    if damaged:
        log.error("%d stored profiles are damaged: run `matinee verify --repair`", len(damaged))
    await _regroup(store, mirror, merged)
    return damaged


async def apply(store: Store, mirror: Mirror, changes: bytes) -> Touched:
    touched = mirror.apply(changes)
    await _regroup(store, mirror, touched.regroup)
    return touched


async def _regroup(store: Store, mirror: Mirror, users: set[int]) -> None:
    if users:
        sources = mirror.families.with_guests(users)
        ids = [mirror.state.users.ids[source].encode() for source in sources]
        profiles = await patiently(lambda: store.profiles.get(ids))
        mirror.regroup(users, bundle(_whole(mirror, profiles)))


def _whole(mirror: Mirror, profiles: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [entry for entry in profiles if mirror.can_read(bundle([entry]))]
