"""Catalogue entries, and the JSON Merge Patches (RFC 7386) that change them.

For each field the patch with the newest stamp wins, so partitions can be read in any order and a
backup can be restored over newer entries.
"""

from collections import defaultdict
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id, id_bytes, milliseconds

Scalar = str | int | float | bool
Attribute = Scalar | Annotated[list[Scalar], Meta(max_length=limits.VALUES_PER_ATTRIBUTE)]
Title = Annotated[str, Meta(max_length=limits.TITLE_CHARACTERS)]
Year = Annotated[int, Meta(ge=-9999, le=9999)]
# A patch's (time in ms, partition, offset).
Stamp = tuple[int, int, int]

# Stamps are kept under the names of the plain fields, each attribute's name behind a dot, and:
_DELETED, _RESTORED, _ALL_ATTRIBUTES = "deleted", "restored", "attributes"
_PLAIN_FIELDS = ("title", "year", "hidden")
_NEVER = (-1, 0, 0)


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the catalogue knows of an item. `former` names the attributes that it has lost."""

    item: str
    title: str | None = None
    year: int | None = None
    hidden: bool = False
    deleted: bool = False
    attributes: dict[str, Attribute] = {}
    former: tuple[str, ...] = ()

    @property
    def withheld(self) -> bool:
        return self.hidden or self.deleted

    def visible(self) -> "Item":
        """As users see it. A deleted item shows only its id."""
        if self.deleted:
            return Item(self.item, deleted=True)
        return Item(self.item, self.title, self.year, self.hidden, attributes=self.attributes)


class StampedItem(Item, frozen=True):
    """An entry as it is stored: with the fields that each stamp holds for.

    `latest` is the time of its latest patch on each partition. A partition's order is known
    whatever the producers' clocks say, so the next patch there is stamped no earlier.
    """

    stamps: list[tuple[Stamp, list[str]]] = []
    latest: dict[int, int] = {}


class ItemPatch(msgspec.Struct, omit_defaults=True):
    """One record of the items topic: what it leaves out stays, and null removes a field.

    Any other field that is a value or a flat list is an attribute.
    """

    item: Id
    title: Title | UnsetType | None = UNSET
    year: Year | UnsetType | None = UNSET
    hidden: bool | UnsetType | None = UNSET
    deleted: bool | UnsetType | None = UNSET
    attributes: dict[str, Attribute | None] | UnsetType | None = UNSET
    # When a patch from a backup was first sent.
    as_of: int | float | str | None = msgspec.field(default=None, name="_as_of")

    def __post_init__(self) -> None:
        self.item = id_bytes(self.item, "item").decode()
        _check_count(self.attributes or {})


def patched(item: Item | None, patch: ItemPatch, sent: Stamp = (3, 0, 0)) -> StampedItem:
    """The item after the patch. By default that is newer than all of an entry with no stamps."""
    time, partition, offset = sent
    latest = dict(item.latest) if isinstance(item, StampedItem) else {}
    if patch.as_of is None:
        time = latest[partition] = (
            time if time >= latest.get(partition, 0) else latest[partition] + 1
        )
    else:
        time = min(time, milliseconds(patch.as_of))
    values, stamps = _fields(item) if item else ({}, {})
    for field, value in _changes(patch).items():
        if (time, partition, offset) >= stamps.get(field, _NEVER):
            values[field], stamps[field] = value, (time, partition, offset)

    deleted = stamps.get(_DELETED, _NEVER)
    cleared = max(deleted, stamps.get(_ALL_ATTRIBUTES, _NEVER))
    values = {
        field: value
        for field, value in values.items()
        if value is not None and stamps[field] >= (cleared if field[0] == "." else deleted)
    }
    attributes = {field[1:]: value for field, value in values.items() if field[0] == "."}
    _check_count(attributes)
    lost = sorted((stamps[f], f) for f in stamps if f[0] == "." and f not in values)
    for _, field in lost[: -limits.ATTRIBUTES_PER_ITEM]:
        del stamps[field]
    return StampedItem(
        str(patch.item),
        values.get("title"),
        values.get("year"),
        values.get("hidden", False),
        deleted > stamps.get(_RESTORED, _NEVER),
        attributes,
        tuple(sorted(field[1:] for _, field in lost if field in stamps)),
        _by_stamp(stamps),
        latest,
    )


def patches_of(item: Item) -> list[ItemPatch]:
    """Patches that make this entry, each dated as the fields that it sets are."""
    values, stamps = _fields(item)
    patches = []
    for (time, _, _), fields in _by_stamp(stamps):
        patch = ItemPatch(item.item, as_of=time / 1000)
        for field in set(fields).intersection(_PLAIN_FIELDS):
            setattr(patch, field, values.get(field))
        if _DELETED in fields or _RESTORED in fields:
            patch.deleted = _DELETED in fields
        if _ALL_ATTRIBUTES in fields:
            patches.append(ItemPatch(item.item, attributes=None, as_of=patch.as_of))
        patch.attributes = {f[1:]: values.get(f) for f in fields if f[0] == "."} or UNSET
        patches.append(patch)
    return patches


def _changes(patch: ItemPatch) -> dict[str, Any]:
    if patch.deleted:
        return {_DELETED: None}
    changes = {f: value for f in _PLAIN_FIELDS if (value := getattr(patch, f)) is not UNSET}
    if patch.deleted is False or isinstance(patch.title, str):
        changes[_RESTORED] = None
    if patch.attributes is None:
        changes[_ALL_ATTRIBUTES] = None
    return changes | {f".{name}": value for name, value in (patch.attributes or {}).items()}


def _fields(item: Item) -> tuple[dict[str, Any], dict[str, Stamp]]:
    """The values that the entry has, and the stamps of those and of the ones that it has lost."""
    values = {field: getattr(item, field) for field in _PLAIN_FIELDS}
    values = {f: value for f, value in values.items() if value is not None and value is not False}
    values |= {f".{name}": value for name, value in item.attributes.items()}
    if isinstance(item, StampedItem) and item.stamps:
        return values, {field: stamp for stamp, fields in item.stamps for field in fields}
    # An entry of store format 1 replaces all that a backup of that format says, which is dated 0.
    whole = [*values] if item.deleted else [*values, _RESTORED]
    return values, {_DELETED: (1, 0, 0)} | dict.fromkeys(whole, (2, 0, 0))


def _by_stamp(stamps: dict[str, Stamp]) -> list[tuple[Stamp, list[str]]]:
    grouped: defaultdict[Stamp, list[str]] = defaultdict(list)
    for field, stamp in stamps.items():
        grouped[stamp].append(field)
    return sorted(grouped.items())


def _check_count(attributes: dict) -> None:
    if len(attributes) > limits.ATTRIBUTES_PER_ITEM:
        raise BadInput(f"an item may have at most {limits.ATTRIBUTES_PER_ITEM} attributes")
