"""A file of ratings or other events."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from matinee.files.columns import (
    EVENT_ROLES,
    POSSIBLE_COUNTS,
    Kind,
    Roles,
    event_roles,
    find_roles,
    key,
)
from matinee.files.counts import PLAY, TypeOverride, read_count_column
from matinee.files.formats import read_sheet
from matinee.files.ids import read_ids, unescaped
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.rating_column import RatingColumn
from matinee.files.scales import WIDEST_SCALE, StoreScale, infer_scale, outside
from matinee.files.sheet import Sheet, distinct, shown
from matinee.files.table_detection import NUMBER
from matinee.files.times import read_times
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_TYPES, RATE, UNRATE, EventType, Scale

# In place of a row's position among the known types.
_UNTYPED, _NO_EVENT = -1, -2


def _layout(row: Sequence[str], _separator: str) -> list[str] | None:
    """The order of MovieLens, and of most research data since."""
    if len(row) in (3, 4) and NUMBER.fullmatch(row[2]):
        return ["user", "item", "rating", "timestamp"][: len(row)]
    return None


_EVENTS = Kind(event_roles, ("user", "item"), _layout)


def read_events(
    path: Path | str,
    options: FileOptions,
    types: Mapping[str, EventType] = DEFAULT_TYPES,
    store: StoreScale | None = None,
    report: Callable[[str], None] = lambda _note: None,
) -> EventTable:
    """Every event in the file's order, or BadInput for the first bad row.

    `report` is told of the rows that are not read as they are written.
    """
    sheet = read_sheet(Path(path), _EVENTS, options)
    roles = _find_roles(sheet, options)
    user_ids, user = read_ids(sheet, roles["user"], "user")
    item_ids, item = read_ids(sheet, roles["item"], "item")
    known = [*types, UNRATE]
    written = _read_types(sheet, roles.get("type"), known, options)
    time = read_times(sheet, _time_cells(sheet, roles), options)
    codes, rating, overrides = _read_types_and_ratings(sheet, roles, written, types, store, options)
    for rows, name, reason in overrides:
        codes[rows], rating[rows] = known.index(name) if name else _NO_EVENT, np.nan
        sheet.note(rows, reason, f"read as `{name}` events" if name else "left out")
    scale = options.scale or (store.scale if store else None)
    _check_scale(sheet, rating, scale, sheet.cells(roles.get("rating")))
    sheet.check()
    for note in sheet.notes:
        report(note)
    kept = codes != _NO_EVENT
    if not kept.all():
        user_ids, user = distinct(user_ids.gather(user[kept]))
        item_ids, item = distinct(item_ids.gather(item[kept]))
    type_names, codes = distinct(pl.Series(known).gather(codes[kept]))
    return EventTable(
        user_ids.to_list(),
        item_ids.to_list(),
        type_names.to_list(),
        user,
        item,
        codes.astype(np.uint8),
        rating[kept].astype(np.float32),
        time[kept],
        scale or infer_scale(rating[~np.isnan(rating)]),
    )


def _find_roles(sheet: Sheet, options: FileOptions) -> Roles:
    roles = find_roles(sheet, _EVENTS, options.columns, EVENT_ROLES)
    if "count" in roles:
        is_uncertain = key(sheet.names[roles["count"]]) in POSSIBLE_COUNTS.split()
        if roles["count"] == roles.get("rating"):
            del roles["rating"]
        elif is_uncertain and options.type and "count" not in options.columns:
            del roles["count"]
    if not (roles.keys() & {"rating", "count", "type"} or options.type):
        raise BadInput(
            f"{sheet.path} has no rating, count or type column: say what its rows are, as in "
            "--type purchase, or name the column with --columns rating=NAME or count=NAME"
        )
    return roles


def _read_types(
    sheet: Sheet, column: int | None, known: list[str], options: FileOptions
) -> np.ndarray:
    """Each row's position in `known`, or _UNTYPED."""
    if options.type and options.type not in known:
        raise BadInput(f"--type {shown(options.type)} is not one of {', '.join(known)}")
    cells = sheet.cells(column)
    written, rows = distinct(cells)
    written = unescaped(written, written)
    spellings = {name.lower(): name for name in known} | {"": ""}
    names = written.zip_with(
        written.is_in(known), written.str.to_lowercase().replace_strict(spellings, default=None)
    )
    sheet.flag(
        names.is_null().to_numpy()[rows],
        f"the type {{}} is not one of {', '.join(known)}: add it to the config, "
        "or pass over the column with --columns type=",
        cells,
    )
    positions = {name: at for at, name in enumerate(known)} | {"": _UNTYPED}
    # A row of an unknown type is bad already, so it is given one that needs no other cell.
    return np.array([positions[name] for name in names.fill_null(UNRATE)], np.int16)[rows]


def _read_types_and_ratings(
    sheet: Sheet,
    roles: Roles,
    written: np.ndarray,
    types: Mapping[str, EventType],
    store: StoreScale | None,
    options: FileOptions,
) -> tuple[np.ndarray, np.ndarray, list[TypeOverride]]:
    """Each row's type and rating as they are written, and the rows that mean something else."""
    known, stars = [*types, UNRATE], sheet.cells(roles.get("rating"))
    takes_stars = np.array([each.weight == "rating" for each in types.values()] + [False])
    untyped = written == _UNTYPED
    codes = np.where(untyped, known.index(RATE), written)
    unrated = np.zeros(len(sheet), bool)
    if options.type or "count" in roles:
        unrated = untyped & without_blanks(stars).is_null().to_numpy()
        codes[unrated] = known.index(options.type or PLAY)
    rated = takes_stars[codes]
    rating = _read_ratings(sheet, stars, pl.Series(rated), options)
    overrides = []
    if "rating" in roles:
        declared = (rated & ~untyped).any() or takes_stars[known.index(options.type or UNRATE)]
        name = sheet.names[roles["rating"]]
        column = RatingColumn(sheet, name, rating, options, store, declared, bool(unrated.any()))
        overrides += column.overrides()
    if "count" in roles:
        counted = ~rated & (codes != known.index(UNRATE))
        overrides += read_count_column(sheet, roles["count"], codes, unrated, counted, options)
    return codes, rating, overrides


def _read_ratings(
    sheet: Sheet, stars: pl.Series, needed: pl.Series, options: FileOptions
) -> np.ndarray:
    stars = stars.set(~needed, None)
    ratings = read_numbers(sheet, stars, options)
    sheet.flag(
        needed & stars.is_null(),
        "the rating is missing: fill it in, or give such rows a type, as in --type view",
        stars,
    )
    sheet.flag(ratings.is_null() & stars.is_not_null(), "the rating {} is not a number", stars)
    return ratings.to_numpy(writable=True)


def _check_scale(sheet: Sheet, ratings: np.ndarray, scale: Scale | None, cells: pl.Series) -> None:
    sheet.flag(outside(ratings, WIDEST_SCALE), "the rating {} is too large to be one", cells)
    if scale:
        cause = f"is outside the scale {scale}: give the file's own with --scale LOW:HIGH"
        sheet.flag(outside(ratings, scale), f"the rating {{}} {cause}", cells)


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
