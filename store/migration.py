"""Bringing a store of format 1 up to format 2.

Opening it marks it as format 2 at once, which stops any process of the older release. The rest can
be repeated, so any number of processes may do it, and a crash only has it done again.
"""

from recommender.events import DAY_MS
from recommender.live.packing import HEADER, Damaged, bundle, unpack
from store.database import Store


async def migrate(store: Store) -> None:
    """Catalogue entries need nothing: one with no stamps is older than any patch."""
    if not await store.is_migrating():
        return
    # The streams hold the same records, with their old times. Loading does not need them.
    await store.journal.trim(dict(enumerate(await store.journal.heads())))
    async for profiles in store.profiles.scan():
        changes = [(user, old, _without_future_times(old)) for user, old in profiles]
        await store.profiles.rewrite([change for change in changes if change[1] != change[2]])
    await store.lists.migrate()
    await store.finish_migrating()


def _without_future_times(profile: bytes) -> bytes:
    """Format 1 let an event's time be up to a day later than the time that it was received."""
    packed = bytearray(bundle([(b"", profile)]))
    try:
        unpacked = unpack(bytes(packed))
    except Damaged:
        return profile
    ahead = unpacked.headers["time"] - unpacked.headers["recorded"]
    for start in unpacked.starts[(ahead > 0) & (ahead <= DAY_MS)].tolist():
        _, recorded, *rest = HEADER.unpack_from(packed, start)
        HEADER.pack_into(packed, start, recorded, recorded, *rest)
    return bytes(packed[len(packed) - len(profile) :])
