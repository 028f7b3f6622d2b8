"""Reading the store into memory."""

import logging
from collections.abc import Sequence

from matinee.recommender.live.applier import RecordApplier, Touched
from matinee.recommender.live.codec import CorruptRecords, bundle
from matinee.recommender.live.state import State
from matinee.store.connection import with_retries
from matinee.store.database import Store, StoreSchema
from matinee.workers.settings import WorkerSettings

log = logging.getLogger(__name__)


def empty_applier(settings: WorkerSettings, facts: StoreSchema) -> RecordApplier:
    return RecordApplier(
        State(settings.model_config(facts.types), facts.scale or settings.first_scale)
    )


async def load(store: Store, applier: RecordApplier) -> list[bytes]:
    """Apply all that is stored. Returns the users whose profiles are damaged."""
    async for items in store.catalogue.scan():
        applier.state.put_items(items)
    damaged: list[bytes] = []
    merged: set[int] = set()
    async for profiles in store.profiles.scan():
        try:
            merged |= applier.apply(bundle(profiles)).regroup
        except CorruptRecords:
            readable = _readable(applier, profiles)
            damaged += {user for user, _ in profiles} - {user for user, _ in readable}
            merged |= applier.apply(bundle(readable)).regroup
    if damaged:
        log.error("%d stored profiles are damaged: run `matinee verify --repair`", len(damaged))
    await _regroup(store, applier, merged)
    return damaged


async def apply(store: Store, applier: RecordApplier, changes: bytes) -> Touched:
    touched = applier.apply(changes)
    await _regroup(store, applier, touched.regroup)
    return touched


async def _regroup(store: Store, applier: RecordApplier, users: set[int]) -> None:
    if users:
        sources = applier.identities.with_guests(users)
        ids = [applier.state.users.ids[source].encode() for source in sources]
        profiles = await with_retries(lambda: store.profiles.get(ids))
        applier.regroup(users, bundle(_readable(applier, profiles)))


def _readable(
    applier: RecordApplier, profiles: Sequence[tuple[bytes, bytes]]
) -> list[tuple[bytes, bytes]]:
    return [entry for entry in profiles if applier.can_read(bundle([entry]))]
