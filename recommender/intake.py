"""Checking raw records against the rules, and packing those that pass."""

import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from recommender import limits
from recommender.decoding import decode
from recommender.errors import BadInput
from recommender.events import (
    COMMANDS,
    DAY_MS,
    FORGET,
    MERGE,
    RATE,
    Event,
    EventType,
    Scale,
    id_bytes,
    milliseconds,
)
from recommender.items import Item, ItemPatch, patched
from recommender.live.packing import HEADER, type_code

_EVENT = msgspec.json.Decoder(Event)
_PATCH = msgspec.json.Decoder(ItemPatch)


class Delivered(Protocol):
    """A record as a topic delivers it. `timestamp` is the record's own time, in ms."""

    value: bytes | None
    timestamp: int
    partition: int
    offset: int


Refusal = tuple[Delivered, str]


@dataclass
class Packed:
    profiles: dict[bytes, bytes] = field(default_factory=dict)
    refused: list[Refusal] = field(default_factory=list)
    # The user of each record that passed, in order.
    users: list[bytes] = field(default_factory=list)
    has_stars: bool = False


@dataclass(frozen=True)
class Rules:
    scale: Scale
    types: dict[str, EventType]
    # When the topics were made, in ms. A record time from then until now is a real sending time.
    born: int = 0

    def pack(self, records: Iterable[Delivered], now: int, full: Container[bytes] = ()) -> Packed:
        """Pack events by user. Users in `full` may only remove events."""
        packed = Packed()
        codes = {name: type_code(name) for name in (*self.types, *COMMANDS)}
        starred = {name for name, kind in self.types.items() if kind.weight == "rating"}
        low, high, born = self.scale.low, self.scale.high, self.born
        parts: dict[bytes, list[bytes]] = {}
        for record in records:
            try:
                event = decode(_EVENT, record.value)
                kind = RATE if event.type is None else event.type
                if kind not in codes:
                    raise BadInput(f"unknown `type` {kind[:40]!r}; use one of {', '.join(codes)}")
                user = id_bytes(event.user, "user")
                if kind == MERGE:
                    user, about = id_bytes(event.guest, "from"), user
                    if user == about:
                        raise BadInput("`from` and `user` are the same")
                else:
                    about = b"" if kind == FORGET else id_bytes(event.item, "item")
                if user in full and kind not in COMMANDS:
                    raise BadInput("the user has reached `history_limit`: unrate items or raise it")
                rating = event.rating if kind in starred else math.nan
                if rating is None:
                    raise BadInput("`rating` is missing")
                if rating < low or rating > high:
                    raise BadInput(f"`rating` {rating:g} is outside the scale {self.scale}")
                sent = record.timestamp if record.timestamp >= 0 else now
                time = sent if event.timestamp is None else milliseconds(event.timestamp)
                # Judged from the sending time, a replay refuses what the first reading refused.
                if time > (sent if born <= sent <= now else now) + DAY_MS:
                    raise BadInput("the event's time is more than a day ahead")
            except BadInput as error:
                packed.refused.append((record, str(error)))
                continue
            if kind in starred:
                packed.has_stars = True
            header = HEADER.pack(
                time, sent, record.offset, rating, record.partition, codes[kind], len(about)
            )
            parts.setdefault(user, []).append(header + about)
            packed.users.append(user)
        packed.profiles = {user: b"".join(own) for user, own in parts.items()}
        return packed


def read_patches(
    records: Iterable[Delivered],
) -> tuple[list[tuple[Delivered, ItemPatch]], list[Refusal]]:
    patches, refused = [], []
    for record in records:
        try:
            patches.append((record, decode(_PATCH, record.value)))
        except BadInput as error:
            refused.append((record, str(error)))
    return patches, refused


def apply_patches(
    items: dict[str, Item], patches: Iterable[tuple[Delivered, ItemPatch]]
) -> list[Refusal]:
    """Patch `items` in place, in order."""
    refused = []
    for record, patch in patches:
        try:
            item = patched(items.get(str(patch.item)), patch)
            if len(msgspec.json.encode(item)) > limits.RECORD_BYTES:
                raise BadInput(f"the item would be larger than {limits.RECORD_BYTES:,} bytes")
            items[item.item] = item
        except BadInput as error:
            refused.append((record, str(error)))
    return refused
