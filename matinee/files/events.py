"""A file of ratings or other events."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from matinee.files import columns
from matinee.files.formats import read_sheet
from matinee.files.ids import read_ids, unescaped
from matinee.files.numbers import read_numbers, without_blanks
from matinee.files.options import FileOptions
from matinee.files.rating_column import PLAY, RatingColumn, TypeOverride, as_counts
from matinee.files.scales import WIDEST_SCALE, StoreScale, infer_scale, outside
from matinee.files.sheet import Sheet, distinct, shown
from matinee.files.table_detection import NUMBER
from matinee.files.times import read_times
from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_TYPES, RATE, UNRATE, EventType

# In place of a row's position among the known types.
_UNTYPED, _NO_EVENT = -1, -2


def _layout(row: Sequence[str], _separator: str) -> list[str] | None:
    """The order of MovieLens, and of most research data since."""
    if len(row) in (3, 4) and NUMBER.fullmatch(row[2]):
        return ["user", "item", "rating", "timestamp"][: len(row)]
    return None


_EVENTS = columns.Kind(columns.event_roles, columns.EVENT_ROLES, ("user", "item"), _layout)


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
    _find_roles(sheet)
    user_ids, user = read_ids(sheet, "user")
    item_ids, item = read_ids(sheet, "item")
    known = [*types, UNRATE]
    written = _read_types(sheet, known)
    time = read_times(sheet, _time_cells(sheet))
    codes, rating, count = _read_types_and_ratings(sheet, written, types, store)
    stars, scale = sheet.cells("rating"), options.scale or (store.scale if store else None)
    sheet.flag(outside(rating, WIDEST_SCALE), "the rating {} is too large to be one", stars)
    if scale:
        cause = f"is outside the scale {scale}: give the file's own with --scale LOW:HIGH"
        sheet.flag(outside(rating, scale), f"the rating {{}} {cause}", stars)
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
        count[kept] if (count > 1).any() else None,
    )


def _find_roles(sheet: Sheet) -> None:
    columns.find_roles(sheet, _EVENTS)
    roles, options = sheet.roles, sheet.options
    if "count" in roles:
        is_uncertain = sheet.keys[roles["count"]] in columns.POSSIBLE_COUNTS.split()
        if roles["count"] == roles.get("rating"):
            del roles["rating"]
        elif is_uncertain and options.type and "count" not in options.columns:
            del roles["count"]
    if not (roles.keys() & {"rating", "count", "type"} or options.type):
        raise BadInput(
            f"{sheet.path} has no rating, count or type column: say what its rows are, as in "
            "--type purchase, or name the column with --columns rating=NAME or count=NAME"
        )


def _read_types(sheet: Sheet, known: list[str]) -> np.ndarray:
    """Each row's position in `known`, or _UNTYPED."""
    if (stated := sheet.options.type) and stated not in known:
        raise BadInput(f"--type {shown(stated)} is not one of {', '.join(known)}")
    cells = sheet.cells("type")
    written, rows = distinct(cells)
    exact = {name: at for at, name in enumerate(known)} | {"": _UNTYPED}
    lower = {name.lower(): at for name, at in exact.items()}
    codes = [exact.get(name, lower.get(name.lower())) for name in unescaped(written, written)]
    sheet.flag(
        np.array([code is None for code in codes], bool)[rows],
        f"the type {{}} is not one of {', '.join(known)}: add it to the config, "
        "or pass over the column with --columns type=",
        cells,
    )
    # A row of an unknown type is bad already, so it is given one that needs no other cell.
    return np.array([exact[UNRATE] if code is None else code for code in codes], np.int16)[rows]


def _read_types_and_ratings(
    sheet: Sheet, written: np.ndarray, types: Mapping[str, EventType], store: StoreScale | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's type, rating and count as they are meant, which is not always as written."""
    roles, options = sheet.roles, sheet.options
    known, stars = [*types, UNRATE], sheet.cells("rating")
    takes_stars = np.array([each.weight == "rating" for each in types.values()] + [False])
    untyped = written == _UNTYPED
    codes = np.where(untyped, known.index(RATE), written)
    unrated = np.zeros(len(sheet), bool)
    if options.type or "count" in roles:
        unrated = untyped & without_blanks(stars).is_null().to_numpy()
        codes[unrated] = known.index(options.type or PLAY)
    rated = takes_stars[codes]
    stars = stars.set(pl.Series(~rated), None)
    rating = read_numbers(sheet, stars, options.decimal).to_numpy(writable=True)
    blank = stars.is_null().to_numpy()
    missing = "the rating is missing: fill it in, or give such rows a type, as in --type view"
    sheet.flag(rated & blank, missing, stars)
    sheet.flag(np.isnan(rating) & ~blank, "the rating {} is not a number", stars)
    overrides = []
    if "rating" in roles:
        declared = (rated & ~untyped).any() or takes_stars[known.index(options.type or UNRATE)]
        overrides += RatingColumn(sheet, rating, store, declared, bool(unrated.any())).overrides()
    if "count" in roles:
        overrides += _read_counts(sheet, codes, unrated, ~rated & (codes != known.index(UNRATE)))
    count = np.ones(len(sheet))
    for rows, event_type, reason, counts in overrides:
        count = count if counts is None else np.fmax(count, counts)
        codes[rows], rating[rows] = known.index(event_type) if event_type else _NO_EVENT, np.nan
        sheet.note(rows, reason, f"read as `{event_type}` events" if event_type else "left out")
    return codes, rating, count.round().clip(max=limits.COUNT).astype(np.uint16)


def _read_counts(
    sheet: Sheet, types: np.ndarray, untyped: np.ndarray, counted: np.ndarray
) -> list[TypeOverride]:
    """What the count column says of the `counted` rows. The `untyped` ones have nothing else."""
    column, cells, options = sheet.roles["count"], sheet.cells("count"), sheet.options
    # A count is seldom a fraction, so 1,234 is over a thousand unless the option says otherwise.
    numbers = read_numbers(sheet, cells, options.decimal or "point")
    counts = np.where(counted, numbers.to_numpy(), np.nan)
    unread, blank = counted & np.isnan(counts), without_blanks(cells).is_null().to_numpy()
    if not options.type:
        sheet.flag(untyped & blank, "the count is missing: fill it in, or give --type play", cells)
    needed = counted if "count" in options.columns else untyped & (options.type is None)
    sheet.flag(needed & unread & ~blank, "the count {} is not a number", cells)
    if sheet.keys[column] in columns.QUANTITIES.split():
        # A shop's log gives a quantity to orders, and 0 to every view.
        counts[~untyped & ~np.isin(types, types[counts > 0])] = np.nan
        # Twelve of something in one order are one purchase.
        counts = counts.clip(max=1)
    return as_counts(sheet, sheet.names[column], counts, untyped)


def _time_cells(sheet: Sheet) -> pl.Series:
    """The timestamp column, joined to the time of day where that has a column of its own."""
    date = next((at for at, name in enumerate(sheet.keys) if name.endswith("date")), None)
    clock = sheet.keys.index("time") if "time" in sheet.keys else None
    if date is not None and clock is not None and sheet.roles.get("timestamp") in (date, clock):
        # A workbook gives a bare date a midnight, and a bare time a day in 1899.
        dates, clocks = sheet.cells(date), sheet.cells(clock).str.replace(r"^1899-12-3[01] ", "")
        if clocks.str.contains(r"^[0-9]{1,2}:[0-9]{2}").all():
            return (dates.str.strip_suffix(" 00:00:00") + " " + clocks).fill_null(dates)
    return sheet.cells("timestamp")
