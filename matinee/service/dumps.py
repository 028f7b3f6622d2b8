"""The store written out: the export of current events, and the backup of everything."""

import math
from collections.abc import AsyncIterator
from itertools import islice

import msgspec
import numpy as np

from matinee.backup import PORTABLE_SETTINGS, BackupFooter, BackupHeader
from matinee.recommender.live.codec import LINK, Unpacked, bundle
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import NO_EVENTS, RECORD
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.schema.events import DEFAULT_TYPES, FORGET, MERGE, RATE, Event
from matinee.recommender.schema.items import patches_of
from matinee.settings import Settings
from matinee.store.database import Store
from matinee.streams.validator import EventValidator
from matinee.workers import groups
from matinee.workers.groups import Group
from matinee.workers.replica import Replica

_ENCODER = msgspec.json.Encoder()
_ITEMS_AT_ONCE = 10_000


async def export(store: Store, state: State) -> AsyncIterator[bytes]:
    # It brings in Polars, which would slow every start.
    from matinee.files import EventBatch, format_events

    header, *_ = format_events([])
    yield header
    async for stored in store.profiles.scan():
        group = _undamaged(await groups.with_guests(store, state, stored))
        lines = group.timelines(user.decode() for user, _ in stored)
        events = np.concatenate([NO_EVENTS, *lines.values()], dtype=RECORD)
        batch = EventBatch(
            [user for user, line in lines.items() for _ in range(len(line))],
            _names(state.items.ids, events["item"]),
            np.ascontiguousarray(events["rating"]),
            np.ascontiguousarray(events["time"]),
            _names(state.event_types.names, events["type"]),
        )
        yield b"".join(format_events([batch]))[len(header) :]


def _undamaged(group: Group) -> Group:
    if group.damaged:
        raise MatineeError("a stored profile is damaged: run `matinee verify --repair` first")
    return group


def _names(names: list[str], numbers: np.ndarray) -> list[str]:
    return [names[number] for number in numbers.tolist()]


async def backup(
    settings: Settings, store: Store, replica: Replica, validator: EventValidator
) -> AsyncIterator[bytes]:
    """JSON Lines: a header, the items and events as they can be sent again, and a footer."""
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
    yield _ENCODER.encode_lines([header])
    while entries:
        yield b"".join(entries.pop(item) for item in list(islice(entries, _ITEMS_AT_ONCE)))
    count = 0
    async for profiles in store.profiles.scan():
        group = await groups.with_accounts(store, replica.serving.state, profiles)
        events = _events(_undamaged(group), profiles)
        count += len(events)
        yield _ENCODER.encode_lines(events)
    yield _ENCODER.encode_lines([BackupFooter(events=count)])


def _events(group: Group, profiles: list[tuple[bytes, bytes]]) -> list[Event]:
    """Each user's oldest first, so that sending them in order keeps the order of equal times."""
    kept = [(user, b"".join(group.compacted(user.decode(), own))) for user, own in profiles]
    unpacked, types = Unpacked(bundle(kept)), group.state.event_types
    headers, events = unpacked.headers, []
    for user, about, kind, rating, time, count in zip(
        _names(unpacked.user_ids, unpacked.user),
        unpacked.ids,
        _names(types.names, types.by_code[headers["code"]]),
        # Through text, so that 4.3 stays 4.3.
        headers["rating"].astype(str).astype(float).tolist(),
        (headers["time"] / 1000).tolist(),
        unpacked.counts.tolist(),
        strict=True,
    ):
        if kind == MERGE:
            events.append(Event(about, timestamp=time, type=kind, guest=user))
        elif kind != LINK:
            item, stars = None if kind == FORGET else about, None if math.isnan(rating) else rating
            named, times = None if kind == RATE else kind, count if count > 1 else None
            events.append(Event(user, item, stars, time, named, count=times))
    return events
