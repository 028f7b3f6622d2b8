"""Checking and publishing a request's records, and erasing a user."""

import asyncio
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from matinee.recommender.live.codec import LINK, Unpacked, bundle, type_code
from matinee.recommender.live.intake import Record, Refusal, apply_patches, read_patches
from matinee.recommender.schema.errors import BadInput, Unavailable
from matinee.recommender.schema.events import FORGET, MERGE, Event
from matinee.recommender.schema.items import ItemPatch
from matinee.service.waits import WAIT_SECONDS, Waits
from matinee.store.database import Store
from matinee.streams.broker import Topics
from matinee.streams.clock import now_ms
from matinee.streams.publishers import Publisher
from matinee.streams.validator import EventValidator
from matinee.workers import groups
from matinee.workers.full_users import FullUsers
from matinee.workers.replica import Replica
from matinee.workers.waiting import if_answered, until

_MAX_CLOCK_SKEW_SECONDS = 10
_UNERASED = "the user is forgotten, but a process has yet to apply that: see `matinee status`"


class BadRecord(BadInput):
    """`reasons` are those of a request's bad records, by position. The message gives the first."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons, self.position = reasons, min(reasons)
        super().__init__(f"record {self.position} (counting from 0): {reasons[self.position]}")


class Writes:
    def __init__(
        self,
        store: Store,
        replica: Replica,
        validator: EventValidator,
        publisher: Publisher,
        topics: Topics,
        waits: Waits,
        full_users: FullUsers,
        retention: float | None,
    ) -> None:
        self._store, self._replica, self._validator = store, replica, validator
        self._publisher, self._topics, self._waits = publisher, topics, waits
        self._full_users, self._retention = full_users, retention

    async def send(
        self, what: Literal["events", "items"], values: Sequence[bytes], wait: bool
    ) -> int:
        """Publish all of these records, or none if one is bad. Returns how many have expired."""
        validator, now, expired = self._validator, now_ms(), 0
        records = [Record(value, now, 0, position) for position, value in enumerate(values)]
        if what == "events":
            packed = await validator.pack(records, now, self._full_users.all(), all_or_none=True)
            if packed.outside:
                await if_answered(validator.count(packed))
            topic, keys, refused = self._topics.ratings, packed.users, packed.refused
            expired = self._count_expired(packed.profiles, now)
        else:
            topic, (keys, refused) = self._topics.items, self._check_items(records, now)
        if refused:
            raise BadRecord({record.offset: reason for record, reason in refused})
        receipt = await self._publisher.publish(topic, list(zip(keys, values, strict=True)))
        if wait:
            await self._waits.for_write(receipt, what, keys)
        return expired

    def _count_expired(self, profiles: dict[bytes, bytes], now: int) -> int:
        """The store's cutoff moves in steps, so the setting may be ahead of it."""
        cutoff = max(self._validator.cutoff, now - self._retention * 1000 if self._retention else 0)
        if not cutoff:
            return 0
        return int(np.count_nonzero(Unpacked(bundle(profiles.items())).headers["time"] < cutoff))

    def _check_items(self, records: list[Record], now: int) -> tuple[list[bytes], list[Refusal]]:
        patches, refused = read_patches(records)
        ids = [str(patch.item) for _, patch in patches]
        refused += apply_patches(self._replica.serving.entries(ids), patches, now)
        return [name.encode() for name in ids], refused

    async def publish_events(self, events: list[Event]) -> None:
        """For the service's own events, which need no check."""
        records = [(str(event.user).encode(), msgspec.json.encode(event)) for event in events]
        await self._publisher.publish(self._topics.ratings, records)

    async def publish_patches(self, patches: list[ItemPatch]) -> None:
        records = [(str(patch.item).encode(), msgspec.json.encode(patch)) for patch in patches]
        await self._publisher.publish(self._topics.items, records)

    async def forget(self, user: str) -> bool:
        """Returns once no process and no key holds the user's history: False if none did."""
        await self._waits.settle()
        if (newest := await self._newest_record(user)) is not None:
            # Another machine's clock may have dated it a little ahead of this one's.
            if (ahead := (newest - now_ms()) / 1000) > _MAX_CLOCK_SKEW_SECONDS:
                raise Unavailable(f"this machine's clock is {ahead:.0f} s behind the user's events")
            await asyncio.sleep(ahead + 0.002)
        # Even with nothing stored, as older events may still be on their way.
        await self.send("events", [msgspec.json.encode(Event(user, type=FORGET))], wait=False)
        heads = await self._waits.settle()
        await self._store.quality.forget([user.encode()])
        await until(lambda: self._store.changelog.trimmed(heads), WAIT_SECONDS, _UNERASED)
        return newest is not None

    async def _newest_record(self, user: str) -> int | None:
        """The latest time of what was sent under this id, or counts for it, and is still kept."""
        group = await groups.of_users(self._store, self._replica.serving.state, [user])
        times = [time for line in group.timelines([user]).values() for time in line["time"][-1:]]
        if not group.damaged:
            headers = Unpacked(bundle([(b"", group.profiles[user.encode()])])).headers
            links = np.isin(headers["code"], list(map(type_code, (FORGET, MERGE, LINK))))
            times += headers["time"][~links].tolist()
        return int(max(times)) if times else None
