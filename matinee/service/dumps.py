"""The store written out: the export of current events, and the backup of everything."""

import asyncio
import math
from collections.abc import AsyncIterator, Iterator

import msgspec
import numpy as np

from matinee.backup import PORTABLE_SETTINGS, BackupFooter, BackupHeader
from matinee.files import EventBatch, format_events
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import Unpacked, bundle
from matinee.recommender.live.state import State
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.events import DEFAULT_TYPES, FORGET, MERGE, RATE, Event
from matinee.recommender.schema.items import patches_of
from matinee.settings import Settings
from matinee.store.database import Store
from matinee.streams.validator import EventValidator
from matinee.workers.replica import Replica

_USERS_AT_ONCE = 500
_ENCODER = msgspec.json.Encoder()


async def export(state: State) -> AsyncIterator[bytes]:
    for chunk in format_events(_standing(state)):
        yield chunk
        await asyncio.sleep(0)


def _standing(state: State) -> Iterator[EventBatch]:
    for start in range(0, len(state.users), _USERS_AT_ONCE):
        stop = min(start + _USERS_AT_ONCE, len(state.users))
        users, events = state.events(np.arange(start, stop, dtype=np.int32))
        yield EventBatch(
            _names(state.users.ids, users),
            _names(state.items.ids, events["item"]),
            np.ascontiguousarray(events["rating"]),
            np.ascontiguousarray(events["time"]),
            _names(state.event_types.names, events["type"]),
        )


def _names(names: list[str], numbers: np.ndarray) -> list[str]:
    return [names[number] for number in numbers.tolist()]


async def backup(
    settings: Settings, store: Store, replica: Replica, validator: EventValidator
) -> AsyncIterator[bytes]:
    """JSON Lines: a header, the items and events as they can be sent again, and a footer."""
    applier = replica.serving.applier
    await validator.refresh()
    entries = {
        item.item: _ENCODER.encode_lines(patches_of(item))
        async for items in store.catalogue.scan(stamped=True)
        for item in items
    }
    shown = settings.shown()
    header = BackupHeader(
        scale=validator.facts.scale,
        types={
            name: kind for name, kind in validator.rules.types.items() if name not in DEFAULT_TYPES
        },
        settings={name: shown[name] for name in PORTABLE_SETTINGS},
        items=len(entries),
        patches=sum(lines.count(b"\n") for lines in entries.values()),
    )
    yield b"".join([_ENCODER.encode_lines([header]), *entries.values()])
    count = 0
    async for profiles in store.profiles.scan():
        events = _events(applier, profiles)
        count += len(events)
        yield _ENCODER.encode_lines(events)
    yield _ENCODER.encode_lines([BackupFooter(events=count)])


def _events(applier: RecordApplier, profiles: list[tuple[bytes, bytes]]) -> list[Event]:
    """Each user's oldest first, so that sending them in order keeps the order of equal times."""
    if not applier.can_read(bundle(profiles)):
        raise MatineeError("a stored profile is damaged: run `matinee verify --repair` first")
    kept = [(user, b"".join(applier.compacted(user.decode(), own))) for user, own in profiles]
    unpacked, types = Unpacked(bundle(kept)), applier.state.event_types
    headers, events = unpacked.headers, []
    for user, about, kind, rating, time in zip(
        _names(unpacked.user_ids, unpacked.user),
        unpacked.ids,
        _names(types.names, types.by_code[headers["code"]]),
        # Through text, so that 4.3 stays 4.3.
        headers["rating"].astype(str).astype(float).tolist(),
        (headers["time"] / 1000).tolist(),
        strict=True,
    ):
        if kind == MERGE:
            events.append(Event(about, timestamp=time, type=kind, guest=user))
        else:
            item, stars = None if kind == FORGET else about, None if math.isnan(rating) else rating
            events.append(Event(user, item, stars, time, None if kind == RATE else kind))
    return events
