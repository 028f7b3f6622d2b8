"""Catalogue entries, and the JSON Merge Patches (RFC 7386) that change them."""

from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, UnsetType

from recommender import limits
from recommender.errors import BadInput
from recommender.events import Id, id_bytes

Scalar = str | int | float | bool
Attribute = Scalar | Annotated[list[Scalar], Meta(max_length=limits.VALUES_PER_ATTRIBUTE)]
Title = Annotated[str, Meta(max_length=limits.TITLE_CHARACTERS)]
Year = Annotated[int, Meta(ge=-9999, le=9999)]


class Item(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that the catalogue knows of an item. A deleted one keeps only its id."""

    item: str
    title: str | None = None
    year: int | None = None
    hidden: bool = False
    deleted: bool = False
    attributes: dict[str, Attribute] = {}

    @property
    def withheld(self) -> bool:
        return self.hidden or self.deleted


class ItemPatch(msgspec.Struct):
    """One record of the items topic: what it leaves out stays, and null removes a field."""

    item: Id
    title: Title | UnsetType | None = UNSET
    year: Year | UnsetType | None = UNSET
    hidden: bool | UnsetType | None = UNSET
    deleted: bool | UnsetType | None = UNSET
    attributes: dict[str, Attribute | None] | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        self.item = id_bytes(self.item, "item").decode()
        _check_count(self.attributes or {})


def patched(item: Item | None, patch: ItemPatch) -> Item:
    """The item after the patch. Any patch brings a deleted item back, starting from nothing."""
    name = str(patch.item)
    if patch.deleted:
        return Item(name, deleted=True)
    old = item or Item(name)
    attributes = old.attributes
    if patch.attributes is not UNSET:
        merged = {} if patch.attributes is None else {**attributes, **patch.attributes}
        attributes = {key: value for key, value in merged.items() if value is not None}
        _check_count(attributes)
    return Item(
        name,
        title=old.title if patch.title is UNSET else patch.title,
        year=old.year if patch.year is UNSET else patch.year,
        hidden=old.hidden if patch.hidden is UNSET else bool(patch.hidden),
        attributes=attributes,
    )


def _check_count(attributes: dict) -> None:
    if len(attributes) > limits.ATTRIBUTES_PER_ITEM:
        raise BadInput(f"an item may have at most {limits.ATTRIBUTES_PER_ITEM} attributes")
