"""A file of ratings or other events."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from matinee.files.columns import EVENT_ROLES, Kind, Roles, event_roles, find_roles, key
from matinee.files.formats import read_sheet
from matinee.files.grid import NUMBER
from matinee.files.ids import read_ids, unguarded
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, distinct, shown
from matinee.files.times import read_times
from recommender.errors import BadInput
from recommender.events import DEFAULT_SCALE, DEFAULT_TYPES, RATE, UNRATE, EventType, Scale
from recommender.table import EventTable

_WIDEST_SCALE = Scale(-1e6, 1e6)
_USUAL_SCALES = [(0.5, 5), (0, 1), (0, 5), (1, 10), (0, 10), (-1, 1), (-10, 10), (0, 100)]


def _layout(row: Sequence[str], _separator: str) -> list[str] | None:
    """The order of MovieLens, and of most research data since."""
    if len(row) in (3, 4) and NUMBER.fullmatch(row[2]):
        return ["user", "item", "rating", "timestamp"][: len(row)]
    return None


_EVENTS = Kind(event_roles, ("user", "item"), _layout)


def read_events(
    path: Path | str, options: FileOptions, types: Mapping[str, EventType] = DEFAULT_TYPES
) -> EventTable:
    """Every row in the file's order, or BadInput for the first bad one."""
    sheet = read_sheet(Path(path), _EVENTS, options)
    roles = find_roles(sheet, _EVENTS, options.columns, EVENT_ROLES)
    if not (roles.keys() & {"rating", "type"} or options.type):
        raise BadInput(
            f"{path} has no rating column and no type column: say what its rows are, as in "
            "--type purchase, or name the column with --columns rating=NAME"
        )
    user_ids, user = read_ids(sheet, roles["user"], "user")
    item_ids, item = read_ids(sheet, roles["item"], "item")
    stars = sheet.cells(roles.get("rating"))
    type_names, kind = _read_types(sheet, roles.get("type"), stars, options, types)
    takes_stars = [name in types and types[name].weight == "rating" for name in type_names]
    rating = _read_ratings(sheet, stars, pl.Series(np.array(takes_stars, bool)[kind]), options)
    time = read_times(sheet, _time_cells(sheet, roles), options)
    sheet.check()
    return EventTable(
        user_ids.to_list(),
        item_ids.to_list(),
        type_names,
        user,
        item,
        kind,
        rating.cast(pl.Float32).to_numpy(writable=True),
        time,
        options.scale or _infer_scale(rating.drop_nulls().to_numpy()),
    )


def _read_types(
    sheet: Sheet,
    column: int | None,
    stars: pl.Series,
    options: FileOptions,
    types: Mapping[str, EventType],
) -> tuple[list[str], np.ndarray]:
    known = [*types, UNRATE]
    if options.type and options.type not in known:
        raise BadInput(f"--type {shown(options.type)} is not one of {', '.join(known)}")
    cells = sheet.cells(column)
    if options.type:
        cells = cells.set(without_blanks(stars).is_null() & cells.is_null(), options.type)
    written, rows = distinct(cells)
    written = unguarded(written, written).replace("", RATE)
    spellings = {name.lower(): name for name in known}
    names = written.zip_with(
        written.is_in(known), written.str.to_lowercase().replace_strict(spellings, default=None)
    )
    sheet.flag(
        names.is_null().to_numpy()[rows],
        f"the type {{}} is not one of {', '.join(known)}: add it to the config, "
        "or pass over the column with --columns type=",
        cells,
    )
    names, merged = distinct(names)
    return names.to_list(), merged.astype(np.uint8)[rows]


def _read_ratings(
    sheet: Sheet, stars: pl.Series, needed: pl.Series, options: FileOptions
) -> pl.Series:
    stars = stars.set(~needed, None)
    ratings = read_numbers(sheet, stars, options)
    sheet.flag(
        needed & stars.is_null(),
        "the rating is missing: fill it in, or give such rows a type, as in --type view",
        stars,
    )
    sheet.flag(ratings.is_null() & stars.is_not_null(), "the rating {} is not a number", stars)
    scale = options.scale or _WIDEST_SCALE
    # Ratings are kept as float32, and so must be compared as such with an end like 0.1.
    low, high = np.array([scale.low, scale.high], np.float32).tolist()
    cause = f"is outside the scale {scale}: give the file's own with --scale LOW:HIGH"
    sheet.flag(
        ~ratings.cast(pl.Float32).is_between(low, high),
        f"the rating {{}} {cause if options.scale else 'is too large to be one'}",
        stars,
    )
    return ratings


def _time_cells(sheet: Sheet, roles: Roles) -> pl.Series:
    """The timestamp column, joined to the time of day where that has a column of its own."""
    column = roles.get("timestamp")
    cells = sheet.cells(column)
    keys = [key(name) for name in sheet.names]
    if column is not None and "time" in keys:
        other = next((at for at, name in enumerate(keys) if name.endswith("date")), None)
        if other is not None and column in (other, keys.index("time")):
            dates, clocks = sheet.cells(other), sheet.cells(keys.index("time"))
            # A workbook gives a bare date a midnight, and a bare time a day in 1899.
            clocks = clocks.str.replace(r"^1899-12-3[01] ", "")
            if clocks.str.contains(r"^[0-9]{1,2}:[0-9]{2}").all():
                return (dates.str.strip_suffix(" 00:00:00") + " " + clocks).fill_null(dates)
    return cells


def _infer_scale(ratings: np.ndarray) -> Scale:
    """The first usual scale that holds every rating, or else their own range."""
    if not len(ratings):
        return DEFAULT_SCALE
    low, high = ratings.min(), ratings.max()
    whole = [(1, 5)] if (ratings == np.floor(ratings)).all() else []
    for start, end in whole + _USUAL_SCALES:
        if start <= low and high <= end:
            return Scale(float(start), float(end))
    if low == high:
        low, high = min(low, 0), max(high, 0)
    return Scale(float(math.floor(low)), float(math.ceil(high)))
