"""Catalogue entries, and the JSON Merge Patches (RFC 7386) that change them.

For each field the patch with the newest stamp wins, so partitions can be read in any order and a
backup can be restored over newer entries.
"""

import re
from array import array
from collections import defaultdict
from typing import Annotated, Any, cast

import msgspec
from msgspec import UNSET, Meta, UnsetType

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id, id_bytes, milliseconds

Scalar = str | int | float | bool
Attribute = Scalar | Annotated[list[Scalar], Meta(max_length=limits.VALUES_PER_ATTRIBUTE)]
Title = Annotated[str, Meta(max_length=limits.TITLE_CHARACTERS)]
Year = Annotated[int, Meta(ge=-9999, le=9999)]
Numbers = Annotated[
    list[Annotated[float, Meta(ge=-1e30, le=1e30)]],
    Meta(min_length=1, max_length=limits.NUMBERS_PER_VECTOR),
]
# It is stored as float32 bytes, which take an eighth of a list's memory.
Vector = bytes | list[float]
# A patch's (time in ms, partition, offset).
Stamp = tuple[int, int, int]

# Stamps are kept under these names, and under the names in each map, behind that map's prefix.
_DELETED, _RESTORED = "deleted", "restored"
_PLAIN_FIELDS = ("title", "year", "hidden")
_MAPS = {".": "attributes", "#": "vectors"}
_NEVER = (-1, 0, 0)
_EMBEDDING = re.compile(r".*(embedding|vector)s?", re.IGNORECASE)


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the catalogue knows of an item. `former` names the attributes that it has lost."""

    item: str
    title: str | None = None
    year: int | None = None
    hidden: bool = False
    deleted: bool = False
    attributes: dict[str, Attribute] = {}
    former: tuple[str, ...] = ()
    vectors: dict[str, Vector] = {}

    @property
    def withheld(self) -> bool:
        return self.hidden or self.deleted

    def visible(self) -> "Item":
        """As users see it. A deleted item shows only its id."""
        if self.deleted:
            return Item(self.item, deleted=True)
        vectors = {n: [float(f"{x:.7g}") for x in array("f", v)] for n, v in self.vectors.items()}
        plain = self.item, self.title, self.year, self.hidden
        return Item(*plain, attributes=self.attributes, vectors={**vectors})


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
    vectors: dict[str, Numbers | None] | UnsetType | None = UNSET
    # When a patch from a backup was first sent.
    as_of: int | float | str | None = msgspec.field(default=None, name="_as_of")

    def __post_init__(self) -> None:
        self.item = id_bytes(self.item, "item").decode()
        _check_count(self.attributes or {})


def is_embedding(name: str, value: object) -> bool:
    """An attribute under such a name is compared as one of the `vectors` is."""
    is_list = isinstance(value, list) and bool(_EMBEDDING.fullmatch(name))
    return is_list and {*map(type, cast(list, value))} <= {int, float}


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
    cleared = {prefix: max(deleted, stamps.get(name, _NEVER)) for prefix, name in _MAPS.items()}
    values = {
        field: value
        for field, value in values.items()
        if value is not None and stamps[field] >= cleared.get(field[0], deleted)
    }
    attributes, vectors = ({f[1:]: v for f, v in values.items() if f[0] == p} for p in _MAPS)
    _check_count(attributes)
    _check_vectors(vectors)
    lost = sorted((stamps[f], f) for f in stamps if f[0] in _MAPS and f not in values)
    for _, field in lost[: -limits.ATTRIBUTES_PER_ITEM]:
        del stamps[field]
    return StampedItem(
        str(patch.item),
        values.get("title"),
        values.get("year"),
        values.get("hidden", False),
        deleted > stamps.get(_RESTORED, _NEVER),
        attributes,
        tuple(sorted(field[1:] for _, field in lost if field in stamps and field[0] == ".")),
        vectors,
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
        for name in sorted(set(fields).intersection(_MAPS.values())):
            patches.append(ItemPatch(item.item, as_of=patch.as_of, **{name: None}))
        patch.attributes = {f[1:]: values.get(f) for f in fields if f[0] == "."} or UNSET
        vectors = {f[1:]: array("f", values.get(f, b"")).tolist() for f in fields if f[0] == "#"}
        patch.vectors = {name: numbers or None for name, numbers in vectors.items()} or UNSET
        patches.append(patch)
    return patches


def _changes(patch: ItemPatch) -> dict[str, Any]:
    if patch.deleted:
        return {_DELETED: None}
    changes = {f: value for f in _PLAIN_FIELDS if (value := getattr(patch, f)) is not UNSET}
    if patch.deleted is False or isinstance(patch.title, str):
        changes[_RESTORED] = None
    changes |= {name: None for name in _MAPS.values() if getattr(patch, name) is None}
    for name, numbers in (patch.vectors or {}).items():
        changes[f"#{name}"] = numbers and array("f", numbers).tobytes()
    return changes | {f".{name}": value for name, value in (patch.attributes or {}).items()}


def _fields(item: Item) -> tuple[dict[str, Any], dict[str, Stamp]]:
    """The values that the entry has, and the stamps of those and of the ones that it has lost."""
    values = {field: getattr(item, field) for field in _PLAIN_FIELDS}
    values = {f: value for f, value in values.items() if value is not None and value is not False}
    for prefix, name in _MAPS.items():
        values |= {prefix + key: value for key, value in getattr(item, name).items()}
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


def _check_vectors(vectors: dict[str, bytes]) -> None:
    if len(vectors) > limits.VECTORS_PER_ITEM:
        raise BadInput(f"an item may have at most {limits.VECTORS_PER_ITEM} `vectors`")
    if sum(map(len, vectors.values())) > 4 * limits.NUMBERS_IN_VECTORS:
        raise BadInput(f"an item's `vectors` may hold {limits.NUMBERS_IN_VECTORS:,} numbers in all")
    if any(len(name.encode()) > limits.ID_BYTES for name in vectors):
        raise BadInput(f"a name in `vectors` may be at most {limits.ID_BYTES} bytes long")
