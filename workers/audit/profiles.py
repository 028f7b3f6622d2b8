"""The histories that an agent holds, against the stored profiles."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

import numpy as np

from matinee.recommender.live.codec import bundle
from matinee.recommender.live.tables import NO_EVENTS
from matinee.workers import groups
from matinee.workers.audit.checks import Audit, batches

_FIELDS = ["time", "item", "weight", "type", "total"]


class _Difference(NamedTuple):
    # The events that only one side has.
    events: set[tuple]
    served: int
    stored: int


async def check(audit: Audit) -> None:
    suspects, damaged = dict[bytes, _Difference](), set[bytes]()
    async for users in _users(audit):
        suspects |= await _differences(audit, users, damaged)
    for user in sorted(damaged):
        name = user.decode(errors="replace")
        audit.report.add(f"user {name}: the stored profile is damaged", reload=True)
    if suspects:
        await audit.settle()
    differing = []
    for some in batches(sorted(suspects.keys() - damaged)):
        for user, (events, served, stored) in (await _differences(audit, some, set())).items():
            if events & suspects[user].events:
                differing.append(user)
                what = f"the {served} events served differ from the {stored} stored"
                audit.report.add(f"user {user.decode()}: {what}", reload=True)
    if audit.repair:
        await _put_back(audit, sorted(damaged), differing)


async def _users(audit: Audit) -> AsyncIterator[list[bytes]]:
    """Those of the agent's shards that it knows, and then those that only Redis does."""
    known, shards, shard_of = (
        audit.serving.state.users,
        audit.serving.shards,
        audit.store.keys.shard,
    )
    for ids in batches(known.ids):
        yield [user for user in map(str.encode, ids) if shard_of(user) in shards]
    async for users in audit.store.profiles.users(sorted(shards)):
        yield [user for user in users if user.decode(errors="replace") not in known.numbers]


async def _differences(
    audit: Audit, users: Sequence[bytes], damaged: set[bytes]
) -> dict[bytes, _Difference]:
    state, found = audit.serving.state, {}
    group = await groups.with_guests(audit.store, state, await audit.store.profiles.get(users))
    damaged |= group.damaged.intersection(users)
    names = {user: user.decode(errors="replace") for user in users}
    lines = group.timelines(names.values())
    for user, name in names.items():
        served, stored = state.timeline_of(name), lines.get(name, NO_EVENTS)
        if not np.array_equal(served[_FIELDS], stored[_FIELDS]):
            events = {*served[_FIELDS].tolist()} ^ {*stored[_FIELDS].tolist()}
            found[user] = _Difference(events, len(served), len(stored))
    return found


async def _put_back(audit: Audit, damaged: list[bytes], differing: list[bytes]) -> None:
    """What only memory still has."""
    profiles, applier = audit.store.profiles, audit.serving.applier

    async def held(user: bytes) -> bytes:
        if (number := applier.users.numbers.get(user.decode(errors="replace"))) is None:
            return b""
        # A copy of a guest's event in the account's profile would outlive the guest's `forget`.
        guests = applier.identities.with_guests([number]) - {number}
        stored = await profiles.get([applier.users.ids[guest].encode() for guest in guests])
        return applier.packed_profile(number, bundle(applier.readable(stored)))

    for users in batches(damaged):
        stored = await profiles.get(users)
        await profiles.rewrite([(user, old, await held(user)) for user, old in stored])
    # Merging is idempotent, so adding the served records can only bring back lost ones.
    for users in batches(differing):
        await profiles.append({user: own for user in users if (own := await held(user))}, records=0)
