"""Several catalogue files, merged into one record for each item."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from matinee.files.catalogue import ITEMS, read_columns
from matinee.files.columns import ITEM_ROLES, find_roles
from matinee.files.formats import read_sheet
from matinee.files.links import Source, link
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, shown
from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import ItemPatch

Record = dict[str, Any]
_PATCH = msgspec.json.Decoder(ItemPatch)
_ATTRIBUTES = msgspec.json.Decoder(Record)


def read_items(paths: Iterable[Path | str], options: FileOptions) -> list[Record]:
    """Merge patches for the items topic. Of two values the later wins, and lists are joined."""
    sheets = [read_sheet(Path(path), ITEMS, options) for path in paths]
    sources = [
        Source(each, find_roles(each, ITEMS, options.columns, ITEM_ROLES)) for each in sheets
    ]
    records: dict[str, Record] = {}
    origins: dict[str, tuple[Sheet, int]] = {}
    for source, described in link(sources) if sources else []:
        fields, attributes = read_columns(source, options)
        for row, items in enumerate(described):
            for item in items:
                record = records.setdefault(item, {"item": item, "attributes": {}})
                origins[item] = (source.sheet, row)
                try:
                    _merge(record, fields, attributes, row)
                except BadInput as error:
                    raise source.sheet.fault(row, f"`attributes`: {error}") from None
    for item, record in records.items():
        try:
            _finish(record)
        except BadInput as error:
            sheet, row = origins[item]
            raise sheet.fault(row, f"the item {shown(item)} cannot be used: {error}") from None
    return list(records.values())


def _merge(record: Record, fields: dict[str, list], attributes: dict[str, list], row: int) -> None:
    held = record["attributes"]
    for name, values in attributes.items():
        if isinstance(value := values[row], list):
            if not isinstance(held.get(name), list):
                held[name] = []
            held[name] += value
        elif value is not None:
            held[name] = value
    for name, values in fields.items():
        if (value := values[row]) is None:
            continue
        if name == "attributes":
            # A record of the items topic: its attributes are taken as they are, nulls too.
            held.update(decode(_ATTRIBUTES, value.encode()))
        else:
            record[name] = value


def _finish(record: Record) -> None:
    attributes = record.pop("attributes")
    for name, values in attributes.items():
        if isinstance(values, list) and not any(isinstance(each, list | dict) for each in values):
            attributes[name] = list(dict.fromkeys(values))
            # A popular film has more tags than an attribute may hold, so keep the commonest.
            if name == "tags" and len(attributes[name]) > limits.VALUES_PER_ATTRIBUTE:
                commonest = Counter(values).most_common(limits.VALUES_PER_ATTRIBUTE)
                attributes[name] = [tag for tag, _ in commonest]
    if attributes:
        record["attributes"] = attributes
    decode(_PATCH, msgspec.json.encode(record))
