"""Checking raw records against the rules, and packing those that pass."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

import msgspec

from matinee.recommender.live.codec import HEADER, count_as_rating, link_to, type_code
from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import (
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
from matinee.recommender.schema.items import Item, ItemPatch, Scalar, patched

_EVENT = msgspec.json.Decoder(Event)
_PATCH = msgspec.json.Decoder(ItemPatch)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_FLAT = msgspec.json.Decoder(Scalar | list[Scalar] | None)
_MOST_VALUES = limits.VALUES_PER_ATTRIBUTE
_PATCH_FIELDS = frozenset(ItemPatch.__struct_encode_fields__)
# Clocks that agree this closely count as the same.
CLOCK_SKEW_MS = 1000


class Record(msgspec.Struct, gc=False):
    """A record as a topic delivers it. Times are in ms.

    `timestamp` is the record's own time, and `read` when it was first read, if that was noted.
    """

    value: bytes | None
    timestamp: int
    partition: int
    offset: int
    read: int = 0


Refusal = tuple[Record, str]


@dataclass
class Packed:
    profiles: dict[bytes, bytes] = field(default_factory=dict)
    refused: list[Refusal] = field(default_factory=list)
    # The user of each record that passed, in order.
    users: list[bytes] = field(default_factory=list)
    # How many of those have stars, and the records that were refused for theirs.
    ratings: int = 0
    outside: list[tuple[Record, float]] = field(default_factory=list)
    # Records that were dated by the present time, which a replay will need to know.
    undated: list[Record] = field(default_factory=list)
    # The account of each merge, and the link to its guest.
    links: list[tuple[bytes, bytes]] = field(default_factory=list)


@dataclass(frozen=True)
class Rules:
    scale: Scale
    types: dict[str, EventType]
    # When matinee first ran on these topics, in ms. An older record time may be a backfill's.
    born: int = 0
    # When a release with this format first did. See `_without`.
    upgraded: int = 0

    def pack(self, records: Iterable[Record], now: int, full: Container[bytes] = ()) -> Packed:
        """Pack events by user. Users in `full` may only remove events."""
        packed = Packed()
        codes = {name: type_code(name) for name in (*self.types, *COMMANDS)}
        starred = {name for name, kind in self.types.items() if kind.weight == "rating"}
        low, high, born = self.scale.low, self.scale.high, self.born
        parts, users, ratings = defaultdict[bytes, list[bytes]](list), packed.users, 0
        header = HEADER.pack
        for record in records:
            try:
                try:
                    event = decode(_EVENT, record.value)
                except BadInput as error:
                    event = decode(_EVENT, _without("count", record, self.upgraded, error))
                kind = RATE if event.type is None else event.type
                if (code := codes.get(kind)) is None:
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
                if event.count and kind not in starred:
                    rating = count_as_rating(min(round(event.count), limits.COUNT))
                if rating is None:
                    raise BadInput("`rating` is missing")
                if rating < low or rating > high:
                    packed.outside.append((record, rating))
                    raise BadInput(f"`rating` {rating:g} is outside the scale {self.scale}")
                sent, read = record.timestamp, record.read or now
                time = sent if event.timestamp is None else milliseconds(event.timestamp)
            except BadInput as error:
                packed.refused.append((record, str(error)))
                continue
            # No event is later than the time that it was received. That is its record time,
            # unless this is missing, ahead, or so old that it cannot be the time of sending.
            if 0 <= sent <= read + CLOCK_SKEW_MS and (sent >= born or time <= sent + DAY_MS):
                if time > sent:
                    time = sent
            elif sent < 0 or max(time, sent) > read:
                time, sent = time if 0 <= time < read else read, read
                packed.undated.append(record)
            ratings += rating == rating
            if kind == MERGE:
                packed.links.append((about, link_to(user)))
            parts[user].append(
                header(time, sent, record.offset, rating, record.partition, code, len(about))
                + about
            )
            users.append(user)
        packed.ratings = ratings
        packed.profiles = {user: b"".join(own) for user, own in parts.items()}
        return packed


def _without(name: str, record: Record, upgraded: int, error: BadInput) -> bytes:
    """Format 1 ignored this field, so a record from then is never refused for what it holds."""
    if not 0 <= record.timestamp < upgraded or f"`$.{name}" not in str(error):
        raise error
    fields = decode(_FIELDS, record.value)
    return msgspec.json.encode({key: value for key, value in fields.items() if key != name})


def has_own_time(record: Record, now: int) -> bool:
    """Whether its record time is there, and no later than when it was first read."""
    return 0 <= record.timestamp <= (record.read or now) + CLOCK_SKEW_MS


def read_patches(
    records: Iterable[Record], upgraded: int = 0
) -> tuple[list[tuple[Record, ItemPatch]], list[Refusal]]:
    patches, refused = [], []
    for record in records:
        try:
            try:
                own = _patches_of(record.value)
            except BadInput as error:
                own = _patches_of(_without("vectors", record, upgraded, error))
            patches += [(record, patch) for patch in own]
        except BadInput as error:
            refused.append((record, str(error)))
    return patches, refused


def _patches_of(raw: bytes | None) -> list[ItemPatch]:
    # An entry of the largest size comes back from a backup with its date, and its lost names.
    limit = limits.RECORD_BYTES * (2 if raw and b'"_as_of"' in raw else 1)
    patch, attributes = decode(_PATCH, raw, limit), {}
    for name, value in decode(_FIELDS, raw, limit).items():
        if name not in _PATCH_FIELDS:
            with contextlib.suppress(BadInput):
                attributes[name] = decode(_FLAT, bytes(value))
            if isinstance(found := attributes.get(name), list) and len(found) > _MOST_VALUES:
                raise BadInput(f"`{name[:60]}` has more than {_MOST_VALUES:,} values")
    if not attributes:
        return [patch]
    # With `"attributes": null`, the old ones go and these stay.
    first = [ItemPatch(patch.item, attributes=None, as_of=patch.as_of)] * (patch.attributes is None)
    patch.attributes = attributes | (patch.attributes or {})
    return [*first, patch]


def apply_patches(
    items: dict[str, Item], patches: Iterable[tuple[Record, ItemPatch]], now: int
) -> list[Refusal]:
    """Patch `items` in place. Each partition's patches must come in order."""
    refused = []
    for record, patch in patches:
        sent = record.timestamp if has_own_time(record, now) else record.read or now
        try:
            item = patched(
                items.get(str(patch.item)), patch, (sent, record.partition, record.offset)
            )
            own = Item(item.item, item.title, item.year, item.hidden, attributes=item.attributes)
            if len(msgspec.json.encode(own)) > limits.RECORD_BYTES:
                raise BadInput(f"the item would be larger than {limits.RECORD_BYTES:,} bytes")
            items[item.item] = item
        except BadInput as error:
            refused.append((record, str(error)))
    return refused
