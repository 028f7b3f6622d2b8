"""What can be asked of the service that takes more than a look at its view."""

import asyncio
import time
from collections.abc import Sequence
from typing import Literal

import msgspec
import numpy as np

from matinee.recommender.live.codec import bundle, type_code, unpack
from matinee.recommender.live.intake import Refusal, apply_patches, read_patches
from matinee.recommender.schema.errors import BadInput, MatineeError, Unavailable
from matinee.recommender.schema.events import FORGET, MERGE, Event, EventType, Scale
from matinee.service import waits
from matinee.service.components import Components
from matinee.service.history import if_answered
from matinee.store.changelog import Rejection
from matinee.store.membership import Member
from matinee.store.models import Report
from matinee.streams.batch import Record
from matinee.workers.serving_state import ServingState
from matinee.workers.waiting import until

_TRAINING_SECONDS = 6 * 3600
_TAKE_UP_SECONDS = 60
_CLOCK_PATIENCE_SECONDS = 10


class BadRecord(BadInput):
    """`reasons` are those of a request's bad records, by position. The message gives the first."""

    def __init__(self, reasons: dict[int, str]) -> None:
        self.reasons, self.position = reasons, min(reasons)
        super().__init__(f"record {self.position} (counting from 0): {reasons[self.position]}")


class Status(msgspec.Struct):
    users: int
    items: int
    ratings: int
    rejected: int
    # Records sent and not yet applied, and all that the store has ever taken.
    lag: int
    records: int
    settled: bool
    model: int
    scale: Scale
    scale_fixed: bool
    # Why the scale seems to be wrong, and the cure.
    scale_problem: str | None
    types: dict[str, EventType]
    redis: str
    kafka: str | None
    namespace: str
    processes: list[Member]


class Operations:
    def __init__(self, parts: Components) -> None:
        self.parts, self.store, self.settings = parts, parts.store, parts.settings

    @property
    def serving(self) -> ServingState:
        return self.parts.replica.serving

    async def take(
        self, what: Literal["events", "items"], values: Sequence[bytes], wait: bool
    ) -> None:
        """Publish all of these records, or none if one is bad."""
        parts, now = self.parts, int(time.time() * 1000)
        records = [Record(value, now, 0, position) for position, value in enumerate(values)]
        if what == "events":
            packed = await parts.validator.pack(
                records, now, parts.replica.full_users, all_or_none=True
            )
            if packed.outside:
                await if_answered(parts.validator.count(packed))
            topic, keys, refused = parts.topics.ratings, packed.users, packed.refused
        else:
            topic, (keys, refused) = parts.topics.items, self._check_items(records, now)
        if refused:
            raise BadRecord({record.offset: reason for record, reason in refused})
        receipt = await parts.publisher.publish(topic, list(zip(keys, values, strict=True)))
        if wait:
            await waits.wait_for_write(parts, receipt, what, keys)

    async def note_refused(self, call: str, reasons: dict[int, str]) -> None:
        rejections = [Rejection.of(reason, call, -1, at) for at, reason in sorted(reasons.items())]
        await self.store.changelog.note_rejections(rejections)

    def _check_items(self, records: list[Record], now: int) -> tuple[list[bytes], list[Refusal]]:
        patches, refused = read_patches(records)
        state, ids = self.serving.state, [str(patch.item) for _, patch in patches]
        known = (
            state.catalogue[number] for number in state.items.find(ids).tolist() if number >= 0
        )
        refused += apply_patches({item.item: item for item in known if item}, patches, now)
        return [name.encode() for name in ids], refused

    async def settle(self) -> list[int]:
        return await waits.settle(self.parts)

    async def status(self) -> Status:
        parts = self.parts
        sent = await parts.publisher.everything()
        progress = await self.store.changelog.progress()
        lag, heads = parts.publisher.lag(sent, progress), [stream.head for stream in progress]
        cluster = await self.store.membership.call()
        settled = not lag and await waits.listed(parts, heads)
        await parts.validator.refresh()
        serving, rules = self.serving, parts.validator.rules
        stats, outside = serving.state.item_stats, await self.store.scales.outside()
        return Status(
            users=int(serving.state.totals["users"]),
            items=int(np.count_nonzero(stats["catalogued"] | (stats["count"] > 0))),
            ratings=int(serving.state.totals["events"]),
            rejected=sum(stream.rejected for stream in progress),
            lag=lag,
            records=sum(stream.records for stream in progress),
            settled=settled,
            model=serving.model,
            scale=rules.scale,
            scale_fixed=parts.validator.facts.scale is not None,
            scale_problem=outside.problem if outside else None,
            types=rules.types,
            redis=self.store.redis.address,
            kafka=self.settings.kafka,
            namespace=self.settings.namespace,
            processes=sorted(cluster.members, key=lambda member: member.name),
        )

    async def forget(self, user: str) -> bool:
        """Returns once no process and no key holds the user's history: False if none did."""
        await self.settle()
        if (newest := await self._newest_record(user)) is not None:
            # Another machine's clock may have dated it a little ahead of this one's.
            if (ahead := newest / 1000 - time.time()) > _CLOCK_PATIENCE_SECONDS:
                raise Unavailable(f"this machine's clock is {ahead:.0f} s behind the user's events")
            await asyncio.sleep(ahead + 0.002)
        # Even with nothing stored, as older events may still be on their way.
        await self.take("events", [msgspec.json.encode(Event(user, type=FORGET))], wait=False)
        heads = await self.settle()
        await self.store.quality.forget([user.encode()])
        failure = (
            "the user is forgotten, but a process has yet to take that up: see `matinee status`"
        )
        await until(lambda: self.store.changelog.trimmed(heads), waits.WAIT_SECONDS, failure)
        return newest is not None

    async def _newest_record(self, user: str) -> int | None:
        """The latest time of what was sent under this id, or counts for it, and is still kept."""
        state, profile = self.serving.state, bundle(await self.store.profiles.get([user.encode()]))
        number = state.users.numbers.get(user)
        times = [] if number is None else state.timeline(number)["time"][-1:].tolist()
        if self.serving.applier.can_read(profile):
            headers = unpack(profile).headers
            links = np.isin(headers["code"], [type_code(FORGET), type_code(MERGE)])
            times += headers["time"][~links].tolist()
        return max(times, default=None)

    async def rescale(self, scale: Scale) -> int:
        """Returns how many refused ratings were taken in. Stored ones keep their values."""
        await self.settle()
        stars = self.serving.state.stars()[2]
        if outside := np.count_nonzero((stars < scale.low) | (stars > scale.high)):
            raise BadInput(
                f"{outside:,} stored ratings are outside {scale}: they run from {stars.min():g} to"
                f" {stars.max():g}, so choose a scale that holds them"
            )
        before = await self.store.scales.recovered()
        await self.parts.validator.rescale(scale)

        async def finished() -> bool:
            return not await self.store.scales.former()

        failure = "the scale is changed, but no agent has yet taken in the refused ratings"
        await until(finished, _TRAINING_SECONDS, failure)
        await self.settle()
        return await self.store.scales.recovered() - before

    async def retrain(self) -> Report:
        """Returns once the new model is in use in every process, or was turned down."""
        models, membership = self.store.models, self.store.membership
        await self.settle()
        last_seen = time.monotonic()
        ticket = None

        async def answered() -> bool:
            nonlocal last_seen, ticket
            if any("trainer" in member.roles for member in (await membership.call()).members):
                last_seen = time.monotonic()
            elif ticket is None or time.monotonic() - last_seen > _TAKE_UP_SECONDS:
                raise MatineeError("no trainer is running: start `matinee serve --roles trainer`")
            requests = await models.requests()
            if ticket is None or requests.asked < ticket:
                ticket = await models.ask()
                return False
            return requests.answered >= ticket

        await until(
            answered, _TRAINING_SECONDS, "the training has not ended: see the trainer's log"
        )
        report = (await models.reports())[0]
        if report.failed:
            raise MatineeError(f"training failed: {report.reason}")
        await self._model_taken_up()
        return report

    async def roll_back(self, version: int | None) -> None:
        if version is None:
            reports = await self.store.models.reports()
            current = max((report.version for report in reports if report.in_use), default=0)
            earlier = [
                report.version for report in reports if report.kept and report.version < current
            ]
            if not earlier:
                raise BadInput("no earlier model is kept")
            version = max(earlier)
        await self.store.models.use(version)
        await self._model_taken_up()

    async def _model_taken_up(self) -> None:
        async def everywhere() -> bool:
            cluster = await self.store.membership.call()
            serving = {member.model for member in cluster.members if member.positions}
            return serving | {self.serving.model} == {cluster.model}

        await until(
            everywhere, _TAKE_UP_SECONDS, "a process has not taken up the model: see its log"
        )
