"""Bringing a store of format 1 up to format 2.

Opening it marks it as format 2 at once, which stops any process of the older release. The rest can
be repeated, so any number of processes may do it, and a crash only has it done again.
"""

import contextlib

from matinee.recommender.live.codec import (
    HEADER,
    CorruptRecords,
    Unpacked,
    bundle,
    link_to,
    unbundle,
)
from matinee.recommender.live.packed_profile import PackedProfile
from matinee.recommender.schema.events import DAY_MS, MERGE
from matinee.store.changelog import Gap
from matinee.store.database import Store
from matinee.store.notices import notice_in

# Shared keys that format 2 has under other names.
_OUTDATED = "listed", "swept", "members", "heartbeats"


async def migrate(store: Store) -> None:
    """Catalogue entries need nothing: one with no stamps is older than any patch."""
    if not await store.is_migrating():
        return
    # A gap means that another process has just done this.
    with contextlib.suppress(Gap):
        await _replace_streams(store)
    async for profiles in store.profiles.scan():
        changes = [(user, old, _without_future_times(old)) for user, old in profiles]
        await store.profiles.rewrite([change for change in changes if change[1] != change[2]])
        await store.profiles.add_links([link for entry in profiles for link in _links(*entry)])
    await store.lists.migrate()
    await store.redis.call("DEL", *(store.keys.shared("") + name for name in _OUTDATED))
    await store.finish_migrating()


async def _replace_streams(store: Store) -> None:
    """Entries whose lists are still to be written come again, with their times corrected."""
    changelog, shards = store.changelog, range(store.keys.shards)
    heads, starts = await changelog.heads(), await changelog.readable_from([0] * len(shards))
    for shard, position in zip(shards, starts, strict=True):
        while position < heads[shard]:
            ((position, entry),) = (await changelog.read({shard: position}, 1))[shard]
            # A process that has finished already may have posted one.
            entry = b"" if notice_in(entry) else entry
            changes = {user: _without_future_times(own) for user, own in unbundle(entry)}
            await store.profiles.append(changes, records=0)
    await changelog.trim({shard: heads[shard] for shard in shards})


def _links(guest: bytes, profile: bytes) -> list[tuple[bytes, bytes]]:
    """Format 1 had nothing in an account's profile that named its guests."""
    with contextlib.suppress(CorruptRecords):
        own = PackedProfile(profile)
        return [(account, link_to(guest)) for account in own.ids(own.of_type(MERGE))]
    return []


def _without_future_times(profile: bytes) -> bytes:
    """Format 1 let an event's time be up to a day later than the time that it was received."""
    packed = bytearray(bundle([(b"", profile)]))
    try:
        unpacked = Unpacked(bytes(packed))
    except CorruptRecords:
        return profile
    ahead = unpacked.headers["time"] - unpacked.headers["recorded"]
    for start in unpacked.starts[(ahead > 0) & (ahead <= DAY_MS)].tolist():
        _, recorded, *rest = HEADER.unpack_from(packed, start)
        HEADER.pack_into(packed, start, recorded, recorded, *rest)
    return bytes(packed[len(packed) - len(profile) :])
