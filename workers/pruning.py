"""Deleting the records before a cutoff from some users' stored profiles.

Records are ordered by time first, so a removal that is older than the cutoff covers only events
that are too. Within one profile they go together. Merges spread them over several, so there:

1. Old events go from every profile that the users' removals and merges bear on.
2. The users' own old removals and merges go.
3. Links go whose merge has gone.

Each step can be repeated, and no reader between two of them finds a removed event standing.
"""

import contextlib
from collections.abc import Iterable

from matinee.recommender.live.codec import LINK, CorruptRecords, link_to
from matinee.recommender.live.packed_profile import PackedProfile
from matinee.recommender.schema.events import COMMANDS, FORGET, MERGE, Event
from matinee.store.database import Store
from matinee.store.profiles import Rewrite

Profiles = dict[bytes, PackedProfile]


class _Changed(Exception):
    """A profile was rewritten after it was read."""


class Pruner:
    def __init__(self, store: Store, cutoff: int) -> None:
        self._store, self._cutoff = store, cutoff

    async def prune(self, users: list[bytes]) -> list[Event]:
        """Returns the merges to send again. Their guests need pruning again once those are stored.

        A guest's last merge also takes the events that came after it. While any of those is kept,
        the merge is renewed with the time of the newest. That goes through the ratings topic, so a
        replay, which drops the old merge, still gives the events to the account.
        """
        while True:
            with contextlib.suppress(_Changed):
                return await self._prune(users)

    async def _prune(self, users: list[bytes]) -> list[Event]:
        cutoff, known = self._cutoff, await self._read(users)
        linked = [user for user, own in known.items() if own.of_type(LINK).any()]
        due = [user for user, own in known.items() if own.older_than(cutoff).any()]
        accounts = await self._closure(known, due, MERGE)
        related = await self._closure(known, accounts, LINK)
        guests = {user for user in related if known[user].of_type(MERGE).any()}

        merged = {u: known[u] for u in related if u in guests or known[u].of_type(LINK).any()}
        events_gone = {
            user: own.only(~own.older_than(cutoff) | own.of_type(*COMMANDS))
            for user, own in merged.items()
        }
        await self._replace(known, events_gone, guests)

        renewals = {user: await self._renewal(known, user) for user in guests.intersection(due)}
        all_gone = {user: known[user].since(cutoff) for user in due if not renewals.get(user)}
        await self._replace(known, all_gone, guests)

        if holders := {*linked, *accounts.intersection(merged)}:
            await self._unlink(holders)
        return [event for event in renewals.values() if event]

    async def _renewal(self, known: Profiles, guest: bytes) -> Event | None:
        own = known[guest]
        merges = own.of_type(MERGE)
        orders = own.headers[merges][["time", "recorded", "partition", "offset"]].tolist()
        (merged_at, *_), account = max(zip(orders, own.ids(merges), strict=True))
        if merged_at >= self._cutoff:
            return None
        senders = [known[user] for user in await self._closure(known, [guest], LINK)]
        # An account's `forget` has erased events that Kafka still has, and must still cover them.
        accounts = [known[user] for user in await self._closure(known, [guest], MERGE)]
        times = [each.headers["time"][~each.of_type(MERGE)] for each in senders]
        times += [each.headers["time"][each.of_type(FORGET)] for each in accounts]
        if (newest := max(int(some.max(initial=0)) for some in times)) < self._cutoff:
            return None
        return Event(account.decode(), timestamp=newest / 1000, type=MERGE, guest=guest.decode())

    async def _unlink(self, users: Iterable[bytes]) -> None:
        known = await self._read(users)
        links = {(u, guest) for u, own in known.items() for guest in own.ids(own.of_type(LINK))}
        if not (dead := links - await self._with_merges(links)):
            return
        kept = {}
        for user in {user for user, _ in dead}:
            own = known[user]
            mask = ~(is_link := own.of_type(LINK))
            mask[is_link] = [(user, guest) not in dead for guest in own.ids(is_link)]
            kept[user] = own.only(mask)
        try:
            await self._replace(known, kept, guests=kept.keys())
        finally:
            # A new merge may have come meanwhile, and its agent found the link still there.
            if revived := await self._with_merges(dead):
                await self._store.profiles.add_links([(u, link_to(guest)) for u, guest in revived])
                again = {user for user, _ in revived}
                await self._store.expiry.delete([(user, b"", b"") for user in again], again)

    async def _with_merges(self, links: set[tuple[bytes, bytes]]) -> set[tuple[bytes, bytes]]:
        """Those (account, guest) whose merge is stored, or may be in a damaged profile."""
        guests = await self._read({guest for _, guest in links})
        merges = {
            (to, guest) for guest, own in guests.items() for to in own.ids(own.of_type(MERGE))
        }
        return {link for link in links if link in merges or link[1] not in guests}

    async def _replace(
        self, known: Profiles, new: dict[bytes, bytes], guests: Iterable[bytes]
    ) -> None:
        changes: list[Rewrite] = [
            (user, known[user].packed, own)
            for user, own in new.items()
            if own != known[user].packed
        ]
        await self._store.quality.forget([user for user, _, own in changes if not own])
        if not await self._store.expiry.delete(changes, set(guests)):
            raise _Changed
        known |= {user: PackedProfile(own) for user, _, own in changes}

    async def _closure(self, known: Profiles, users: Iterable[bytes], by: str) -> set[bytes]:
        """These users, and all that their records of this type lead to. `known` gains them."""
        found, new = set[bytes](), set(users)
        while new:
            known |= await self._read(new - known.keys())
            found |= (new := {user for user in new if user in known})
            new = {to for user in new for to in known[user].ids(known[user].of_type(by))} - found
        return found

    async def _read(self, users: Iterable[bytes]) -> Profiles:
        """Damaged ones are left out, and so left for `verify --repair`."""
        found = {}
        for user, packed in await self._store.profiles.get(list(users)):
            with contextlib.suppress(CorruptRecords):
                own = PackedProfile(packed)
                own.ids(own.of_type(MERGE, LINK))
                found[user] = own
        return found
