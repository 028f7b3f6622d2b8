"""Reading the store into memory."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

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


async def load_catalogue(store: Store, state: State) -> None:
    async for items in store.catalogue.scan():
        state.put_items(items)


async def load_users(store: Store, applier: RecordApplier, users: list[bytes]) -> Touched:
    """Apply their profiles and their guests'."""
    stored = readable = await store.profiles.get(users)
    try:
        touched = applier.apply(bundle(stored))
    except CorruptRecords:
        touched = applier.apply(bundle(readable := applier.readable(stored)))
    # A guest's merge may have been read already, when the account was not among those owned.
    accounts = applier.accounts_among(touched.users)
    await regroup(store, applier, touched.regroup | accounts)
    if damaged := len(stored) - len(readable):
        log.error("%d stored profiles are damaged: run `matinee verify --repair`", damaged)
    return touched


async def apply(store: Store, applier: RecordApplier, changes: bytes) -> Touched:
    touched = applier.apply(changes)
    if not touched.regroup:
        return touched
    users, items = await regroup(store, applier, touched.regroup)
    return replace(
        touched, users=np.union1d(touched.users, users), items=np.union1d(touched.items, items)
    )


async def regroup(
    store: Store, applier: RecordApplier, users: Collection[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Make their histories afresh, and any others that the profiles read for that show changed.

    Returns all those users, and the items that they had before or have now.
    """
    users, ids, stored = set(users), applier.users.ids, dict[bytes, bytes]()
    read: set[bytes] = set()
    while missing := {ids[user].encode() for user in applier.identities.with_guests(users)} - read:
        found = applier.readable(await with_retries(lambda: store.profiles.get(list(missing))))
        read |= missing
        stored.update(found)
        users |= applier.owned(applier.note(*applier.read(bundle(found))[1:]))
    numbers = np.fromiter(users, np.int32)
    before = applier.state.events(numbers)[1]["item"]
    if users:
        applier.regroup(users, bundle(stored.items()))
    return numbers, np.concatenate([before, applier.state.events(numbers)[1]["item"]])
