"""Several catalogue files, merged into one record for each item."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from matinee.files.attributes import attribute_name, booleans, read_attribute
from matinee.files.columns import ITEM_ROLES, Kind, find_roles, item_roles, names_events
from matinee.files.formats import read_sheet
from matinee.files.ids import as_text
from matinee.files.links import TMDB, id_system, link
from matinee.files.numbers import without_blanks
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, distinct, null_where, shown
from matinee.files.times import SERIAL_EPOCH
from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import ItemPatch, is_embedding

# The order of u.item's flags, after the one for "unknown".
_GENRE_FLAGS = (
    *("Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller"),
    *("War", "Western"),
)
_U_ITEM = ["movieId", "title", "release date", "", "", "", *_GENRE_FLAGS]
_RELEASE_DATES = {"releasedate", "released", "firstairdate", "publicationdate", "datepublished"}
_BOOLEAN_FIELDS = ("hidden", "deleted")
_TMDB_IGNORED = ("status", "video")
# TMDb writes 0 where it does not know.
_UNKNOWN_AT_ZERO = ("budget", "revenue", "runtime", "vote_average")
_YEAR_IN_TITLE = r"\(((?:1[5-9]|20)[0-9]{2})(?:[-–] ?[0-9]{0,4})?\)+$"

Columns = dict[str, list[Any]]
Record = dict[str, Any]
_PATCH = msgspec.json.Decoder(ItemPatch)
_ATTRIBUTES = msgspec.json.Decoder(Record)


def _layout(row: Sequence[str], separator: str) -> list[str] | None:
    """MovieLens's movies.dat, tags.dat and u.item."""
    if separator == "::" and len(row) == 4 and row[1].isdigit():
        return ["userId", "movieId", "tag", "timestamp"]
    if separator == "::" and len(row) in (2, 3):
        return ["movieId", "title", "genres"]
    if separator == "|" and len(row) == len(_U_ITEM) and set(row[5:]) <= {"0", "1"}:
        return _U_ITEM
    return None


_ITEMS = Kind(item_roles, ITEM_ROLES, ("id",), _layout, is_other=names_events)


def read_items(paths: Iterable[Path | str], options: FileOptions) -> list[Record]:
    """Merge patches for the items topic. Of two values the later wins, and lists are joined."""
    sheets = [read_sheet(Path(path), _ITEMS, options) for path in paths]
    for sheet in sheets:
        find_roles(sheet, _ITEMS)
    records: dict[str, Record] = {}
    origins: dict[str, tuple[Sheet, int]] = {}
    for sheet, described in link(sheets):
        fields, attributes = _read_columns(sheet)
        for row, items in enumerate(described):
            for item in items:
                record = records.setdefault(item, {"item": item, "attributes": {}})
                origins[item] = (sheet, row)
                try:
                    _merge(record, fields, attributes, row)
                except BadInput as error:
                    raise sheet.fault(row, f"`attributes` or `vectors`: {error}") from None
    for item, record in records.items():
        try:
            _finish(record)
        except BadInput as error:
            sheet, row = origins[item]
            raise sheet.fault(row, f"the item {shown(item)} cannot be used: {error}") from None
    return list(records.values())


def _merge(record: Record, fields: Columns, attributes: Columns, row: int) -> None:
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
        elif name == "vectors":
            record.setdefault(name, {}).update(decode(_ATTRIBUTES, value.encode()))
        else:
            record[name] = value


def _finish(record: Record) -> None:
    attributes = record.pop("attributes")
    for name, values in attributes.items():
        if is_embedding(name, values):
            continue
        if isinstance(values, list) and not any(isinstance(each, list | dict) for each in values):
            attributes[name] = list(dict.fromkeys(values))
            # A popular film has more tags than an attribute may hold, so keep the commonest.
            if name == "tags" and len(attributes[name]) > limits.VALUES_PER_ATTRIBUTE:
                commonest = Counter(values).most_common(limits.VALUES_PER_ATTRIBUTE)
                attributes[name] = [tag for tag, _ in commonest]
    if attributes:
        record["attributes"] = attributes
    decode(_PATCH, msgspec.json.encode(record))


def _read_columns(sheet: Sheet) -> tuple[Columns, Columns]:
    """The fields of the records, and their attributes: a value or None for every row."""
    if names_events(sheet.names):
        raise BadInput(f"{sheet.path} holds users' ratings: give it without --items")
    rest = {at: name for at, name in enumerate(sheet.keys) if at not in sheet.roles.values()}
    released = [at for at, name in rest.items() if name in _RELEASE_DATES]
    titles = as_text(sheet, sheet.cells("title").replace("\\N", None))
    years = _years(sheet, "year").fill_null(titles.str.extract(_YEAR_IN_TITLE).cast(pl.Int64))
    for column in released:
        years = years.fill_null(_years(sheet, column))
    fields = {"title": titles.to_list(), "year": years.to_list()}
    attributes: Columns = {}
    # Each row of tags.csv is one tag by one user, whatever commas it holds.
    by_user = "tag" in sheet.keys and bool({"user", "userid"} & set(sheet.keys))
    if sheet.names == _U_ITEM:
        flags = zip(*(sheet.cells(at) for at in range(6, len(_U_ITEM))), strict=True)
        attributes["genres"] = [
            [genre for genre, flag in zip(_GENRE_FLAGS, row, strict=True) if flag == "1"] or None
            for row in flags
        ]
        rest = {}
    for column, heading in rest.items():
        name = attribute_name(sheet.names[column])
        if heading in _BOOLEAN_FIELDS:
            cells = sheet.cells(column)
            parsed = booleans(cells)
            unread = parsed.is_null() & cells.is_not_null()
            sheet.flag(unread, f"`{heading}` is {{}}, not true or false", cells)
            fields[heading] = parsed.to_list()
        elif (
            heading in ("attributes", "vectors") and sheet.cells(column).str.starts_with("{").all()
        ):
            fields[heading] = sheet.cells(column).to_list()
        elif name and column not in released and (name == "tags" or not by_user):
            for part, values in read_attribute(sheet, column, name, split=not by_user):
                attributes[part] = _merge_columns(attributes.get(part), values)
    if id_system(sheet) == TMDB:
        attributes = {name: attributes[name] for name in attributes if name not in _TMDB_IGNORED}
        for name in attributes.keys() & _UNKNOWN_AT_ZERO:
            attributes[name] = [value or None for value in attributes[name]]
    sheet.check()
    return fields, attributes


def _merge_columns(first: list[Any] | None, second: list[Any]) -> list[Any]:
    """Two columns under one plain name, such as genre and genres, as one."""
    if first is None:
        return second
    return [
        one + other if type(one) is type(other) is list else other if one is None else one
        for one, other in zip(first, second, strict=True)
    ]


def _years(sheet: Sheet, column: int | str) -> pl.Series:
    cells = null_where(without_blanks(sheet.cells(column)), r"^0(?:\.0)?$")
    texts, rows = distinct(cells.str.normalize("NFKC"))
    years = pl.Series([_year(text) for text in texts], dtype=pl.Int64).gather(rows)
    if column == "year":
        sheet.flag(years.is_null() & cells.is_not_null(), "the year {} is not one", cells)
    return years


def _year(text: str) -> int | None:
    """Of a year, a span of years or a date, whatever the order of its day and month."""
    if match := re.fullmatch(r"(-?[0-9]{1,4})(?:[.,]0+)?|([12])[,. ]([0-9]{3})", text):
        return int("".join(match.groups("")))
    if match := re.fullmatch(r"([0-9]{5})(?:[.,][0-9]+)?", text):
        return (date(1970, 1, 1) + timedelta(int(match[1]) - SERIAL_EPOCH)).year
    if re.fullmatch(r"[12]\.[0-9]+[eE]\+?0*3", text):
        return round(float(text))
    if match := re.search(r"(?<![0-9])([12][0-9]{3})(?:[01][0-9][0-3][0-9])?(?![0-9])", text):
        return int(match[1])
    if match := re.match(r"[0-9]{1,2}[-/. ]\w+[-/. ]([0-9]{2})\b", text):
        # Two digits name the latest such year up to the next one.
        latest = date.today().year + 1
        return latest - (latest - int(match[1])) % 100
    return None
