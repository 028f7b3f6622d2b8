"""`matinee verify`: the store against what is served and, if asked, against the topics."""

from collections.abc import AsyncIterator

import msgspec
import numpy as np

from matinee.recommender.live.codec import LINK
from matinee.recommender.live.packed_profile import PackedProfile
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import FORGET
from matinee.recommender.schema.items import Item
from matinee.service.waits import Waits
from matinee.store.audits import AuditReport
from matinee.store.database import Store
from matinee.store.profiles import Rewrite
from matinee.streams.broker import Broker
from matinee.streams.replay import TopicReplay
from matinee.streams.spill import Spill
from matinee.streams.validator import EventValidator
from matinee.workers import groups
from matinee.workers.audit.auditor import Auditor
from matinee.workers.replica import Replica

_SHOWN = 1000


class Verdict(msgspec.Struct):
    """`differences` holds the first thousand of the `found`. `remaining` are left after repair."""

    ok: bool
    found: int
    differences: list[str]
    remaining: int


class Verifier:
    def __init__(
        self,
        store: Store,
        replica: Replica,
        validator: EventValidator,
        broker: Broker | None,
        auditor: Auditor,
        waits: Waits,
        guest_prefix: str,
    ) -> None:
        self._store, self._replica, self._validator = store, replica, validator
        self._broker, self._auditor, self._waits = broker, auditor, waits
        self._guest_prefix = guest_prefix

    async def verify(self, log: bool, repair: bool) -> Verdict:
        first = await self._check(log, repair)
        left = first.found
        if repair and left:
            # Repairing profiles can show lists to be wrong, so it takes a second pass.
            left = (await self._check(log, repair)).found and (await self._check(log, False)).found
        return Verdict(not left, first.found, first.differences[:_SHOWN], left)

    async def _check(self, log: bool, repair: bool) -> AuditReport:
        of_log = await self._check_log(repair) if log else AuditReport()
        report = await self._auditor.audit(repair)
        report.found += of_log.found
        report.differences[:0] = of_log.differences
        return report

    async def _check_log(self, repair: bool) -> AuditReport:
        if not self._broker:
            raise BadInput("--log replays Kafka's topics, and this service runs without Kafka")
        await self._waits.settle()
        async with Spill() as spill:
            replay = TopicReplay(self._broker, self._validator.rules, spill)
            await replay.read()
            replay.complete &= not await self._store.has_lost_records()
            await self._waits.settle()
            comparison = _LogComparison(self._store, self._replica, replay, self._guest_prefix)
            return await comparison.run(repair)


class _LogComparison:
    def __init__(self, store: Store, replica: Replica, replay: TopicReplay, prefix: str) -> None:
        self._store, self._replica, self._replay = store, replica, replay
        self._guest_prefix = prefix

    async def run(self, repair: bool) -> AuditReport:
        store, report = self._store, AuditReport()
        try:
            async for logged in self._pages():
                users = await self._differing(logged)
                for user, _, _ in users:
                    report.add(f"user {user.decode()}: the profile differs from the topic", repair)
                if repair:
                    await store.profiles.rewrite(users)
            for item in (items := await self._items()):
                report.add(f"item {item.item}: the entry differs from the topic", repair)
            if repair and items:
                progress, _ = await store.catalogue.get([])
                if sum(progress.offsets.values()) == self._replay.items_end:
                    await store.catalogue.put(items, progress)
        finally:
            # After a failure too, as some profiles may have been rewritten.
            if report.reload:
                await store.changelog.announce_reload()
        return report

    async def _pages(self) -> AsyncIterator[dict[bytes, bytes]]:
        """The users of the topic with their records, and then those that only the store has."""
        async for logged in self._replay.spill.profiles():
            yield logged
        async for users in self._store.profiles.users():
            if unknown := await self._replay.spill.unknown(users):
                yield dict.fromkeys(unknown, b"")

    async def _differing(self, logged: dict[bytes, bytes]) -> list[Rewrite]:
        """(user, stored profile, right profile) for each that differs."""
        profiles, differing = await self._store.profiles.get(list(logged)), []
        profiles = [(user, stored) for user, stored in profiles if stored != logged[user]]
        group = await groups.with_accounts(self._store, self._replica.serving.state, profiles)
        # Read last, so that it is past whatever had been deleted from those profiles.
        cutoff = await self._store.expiry.cutoff()
        for user, stored in profiles:
            own = PackedProfile(logged[user]).since(cutoff) if cutoff else logged[user]
            if not own and not stored:
                continue
            if readable := user not in group.damaged:
                own += self._beyond_the_replay(PackedProfile(stored), cutoff)
            if readable and group.has_all_of(user.decode(), stored, own):
                continue
            right = b"".join(group.compacted(user.decode(), own))
            if stored or not self._is_expired_guest(user, right):
                differing.append((user, stored, right))
        return differing

    def _beyond_the_replay(self, stored: PackedProfile, cutoff: int) -> bytes:
        """What it cannot judge: links, and records newer than it, expiring or not in Kafka."""
        if not self._replay.complete:
            return stored.packed
        ends = [self._replay.ends.get(number, 0) for number in stored.headers["partition"].tolist()]
        newer = stored.headers["offset"] >= np.array(ends, np.int64)
        return stored.only(newer | stored.of_type(LINK) | stored.older_than(cutoff))

    def _is_expired_guest(self, user: bytes, profile: bytes) -> bool:
        forgets = PackedProfile(profile).of_type(FORGET).tolist()
        return user.decode().startswith(self._guest_prefix) and forgets == [True]

    async def _items(self) -> list[Item]:
        """The right entry for each item that differs. Nothing, if the catalogue has moved on."""
        stored = {item.item: item async for items in self._store.catalogue.scan() for item in items}
        progress, _ = await self._store.catalogue.get([])
        if sum(progress.offsets.values()) != self._replay.items_end or not self._replay.complete:
            return []
        right = {name: Item(name, deleted=True) for name in stored} | self._replay.items
        return [
            item
            for name, item in right.items()
            if name not in stored or stored[name].visible() != item.visible()
        ]
