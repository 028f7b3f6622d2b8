"""Getting a merged guest's records to the agents that hold the guest's accounts.

An account's profile has a link to each guest, so that whoever reads it finds them. The guest's
agent passes new links, and all that the guest sends, to the other agents, before it marks the
guest's shard as listed. A crash in between only has it done again.
"""

import uuid

from matinee.recommender.live.applier import RecordApplier, Touched
from matinee.recommender.live.codec import bundle, link_to, unbundle
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.notices import Awaited, Expired, GuestRecords, Notice
from matinee.workers.scheduler import Lane


class GuestRelay:
    def __init__(self, store: Store, applier: RecordApplier) -> None:
        self._store, self._applier, self._author = store, applier, uuid.uuid4().hex

    async def after_loading(self, touched: Touched) -> None:
        """A link can be missing after damage to the store, or its repair."""
        if added := await self._add_links(self._links(touched)):
            await self._post(GuestRecords(self._author, Lane.BULK, bundle(added)))

    async def after_applying(self, records: bytes, touched: Touched, lane: Lane) -> None:
        """For records from the streams of the agent's own shards."""
        merges, ids = self._applier.identities.merges, self._applier.users.ids
        if not merges or not (found := merges.keys() & set(touched.users.tolist())):
            return
        guests, links = {ids[guest].encode() for guest in found}, self._links(touched)
        # `retention` may have removed one just before its merge was stored.
        await self._add_links(links)
        own = [entry for entry in unbundle(records) if entry[0] in guests]
        await self._post(GuestRecords(self._author, lane, bundle([*links, *own])))

    async def after_expiry(self, notice: Expired) -> None:
        if notice.guests:
            await self._post(Expired(notice.guests))

    async def pass_on(self, notice: Awaited) -> None:
        if guests := [user for user in notice.users if self._is_guest(user)]:
            await self._post(Awaited(notice.lane, notice.since, notice.rows, guests))

    def wanted(self, notice: GuestRecords) -> bytes:
        """Those of another agent's records that may count for an account that is held here."""
        owns = self._applier.owns
        if notice.author == self._author or not owns:
            return b""
        entries = unbundle(notice.bundle)
        return bundle(each for each in entries if self._is_guest(each[0]) or owns(each[0].decode()))

    def _is_guest(self, user: bytes) -> bool:
        return self._applier.users.numbers.get(user.decode()) in self._applier.identities.merges

    def _links(self, touched: Touched) -> list[tuple[bytes, bytes]]:
        ids = self._applier.users.ids
        return [(ids[to].encode(), link_to(ids[guest].encode())) for guest, to in {*touched.merges}]

    async def _add_links(self, links: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        return await with_retries(lambda: self._store.profiles.add_links(links))

    async def _post(self, notice: Notice) -> None:
        stream = self._store.keys.shared_stream
        await with_retries(lambda: self._store.changelog.post(stream, notice.entry()))
