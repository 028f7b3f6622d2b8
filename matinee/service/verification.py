"""`matinee verify`: the store against what is served and, if asked, against the topics."""

import asyncio

import msgspec

from matinee.recommender.live.codec import LINK, Unpacked, bundle, type_code
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import FORGET
from matinee.recommender.schema.items import Item
from matinee.service.waits import Waits
from matinee.store.audits import AuditReport
from matinee.store.database import Store
from matinee.streams.broker import Broker
from matinee.streams.replay import TopicReplay
from matinee.streams.validator import EventValidator
from matinee.workers import groups
from matinee.workers.audit.auditor import Auditor
from matinee.workers.groups import Group
from matinee.workers.replica import Replica

_SHOWN = 1000
_AT_ONCE = 200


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
        differences = await self._check_log(repair) if log else []
        report = await self._auditor.audit(repair)
        report.found += len(differences)
        report.differences[:0] = differences
        return report

    async def _check_log(self, repair: bool) -> list[str]:
        if not self._broker:
            raise BadInput("--log replays Kafka's topics, and this service runs without Kafka")
        replay = TopicReplay(self._broker, self._validator.rules)
        await self._waits.settle()
        await replay.read()
        replay.complete &= not await self._store.has_lost_records()
        await self._waits.settle()
        comparison = _LogComparison(self._store, self._replica, replay, self._guest_prefix)
        return await comparison.run(repair)


class _LogComparison:
    def __init__(self, store: Store, replica: Replica, replay: TopicReplay, prefix: str) -> None:
        self._store, self._replica, self._replay = store, replica, replay
        self._guest_prefix = prefix

    async def run(self, repair: bool) -> list[str]:
        users, items = await self._profiles(), await self._items()
        differences = [
            *(f"user {user.decode()}: the profile differs from the topic" for user, _, _ in users),
            *(f"item {item.item}: the entry differs from the topic" for item in items),
        ]
        if repair and differences:
            await self._store.profiles.rewrite(users)
            progress, _ = await self._store.catalogue.get([])
            if sum(progress.offsets.values()) == self._replay.items_end:
                await self._store.catalogue.put(items, progress)
            await self._store.changelog.announce_reload()
        return differences

    async def _profiles(self) -> list[tuple[bytes, bytes, bytes]]:
        """(user, stored profile, right profile) for each that differs."""
        logged, differing, seen = self._replay.profiles, [], set[bytes]()
        async for profiles in self._store.profiles.scan():
            differing += await self._differing(profiles)
            seen.update(user for user, _ in profiles)
        unseen = [user for user in logged if user not in seen]
        for start in range(0, len(unseen), _AT_ONCE):
            profiles = await self._store.profiles.get(unseen[start : start + _AT_ONCE])
            differing += await self._differing(profiles)
            await asyncio.sleep(0)
        return differing

    async def _differing(
        self, profiles: list[tuple[bytes, bytes]]
    ) -> list[tuple[bytes, bytes, bytes]]:
        replay, differing = self._replay, []
        profiles = [entry for entry in profiles if entry[1] != replay.profiles.get(entry[0], b"")]
        group = await groups.with_accounts(self._store, self._replica.serving.state, profiles)
        for user, stored in profiles:
            logged, readable = bytes(replay.profiles.get(user, b"")), user not in group.damaged
            if readable:
                logged += self._beyond_the_replay(stored)
            records = group.compacted(user.decode(), logged)
            if readable and _holds(group, user, group.compacted(user.decode(), stored), records):
                continue
            right = b"".join(records)
            if stored or not self._is_expired_guest(user, right):
                differing.append((user, stored, right))
        return differing

    def _beyond_the_replay(self, profile: bytes) -> bytes:
        """What the replay cannot judge: links, and records newer than it or not in Kafka."""
        packed, replay = bundle([(b"", profile)]), self._replay
        unpacked = Unpacked(packed)
        return b"".join(
            packed[start:end]
            for (partition, offset, code), start, end in zip(
                unpacked.headers[["partition", "offset", "code"]].tolist(),
                unpacked.starts.tolist(),
                unpacked.ends.tolist(),
                strict=True,
            )
            if not replay.complete
            or offset >= replay.ends.get(partition, 0)
            or code == type_code(LINK)
        )

    def _is_expired_guest(self, user: bytes, profile: bytes) -> bool:
        codes = Unpacked(bundle([(b"", profile)])).headers["code"].tolist()
        return user.decode().startswith(self._guest_prefix) and codes == [type_code(FORGET)]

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


def _holds(group: Group, user: bytes, stored: list[bytes], right: list[bytes]) -> bool:
    """A guest's events may have been erased with one account before a merge into the next."""
    number = group.users.numbers.get(user.decode(), -1)
    if len(group.identities.merges.get(number, ())) > 1 and group.is_forgotten(number):
        return set(stored) <= set(right)
    return stored == right
