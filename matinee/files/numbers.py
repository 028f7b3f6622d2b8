"""Numbers with either decimal mark, and with or without marks between thousands."""

import polars as pl

from matinee.files.ids import SPREADSHEET_ERROR
from matinee.files.sheet import Sheet, null_where

# What programs write in a text column for "no value". NA is left out: it is also a country.
NO_TEXT = rf"^(?:\\N|(?i:n/a|nan|null|<na>)|{SPREADSHEET_ERROR})$"
_NO_VALUE = rf"{NO_TEXT}|^(?:(?i:na|nat|none|unknown)|[-–—?])$"
_SPACING = r"[\s'’]"


def _written(decimal: str, group: str) -> str:
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{group}]|{_SPACING})[0-9]{{3}})+"
    return rf"^[-+]?(?:{whole})(?:[{decimal}][0-9]+)?(?:[eE][-+]?[0-9]+)?$"


_WITH_POINT, _WITH_COMMA = _written(".", ","), _written(",", ".")


def without_blanks(cells: pl.Series) -> pl.Series:
    """For a column of numbers or dates: null in place of NA and its like."""
    return null_where(cells, _NO_VALUE)


def read_numbers(sheet: Sheet, cells: pl.Series, decimal: str | None) -> pl.Series:
    """Finite floats, and null for a cell that is no number.

    1,234 is read as the rest of its column shows; where nothing does, it is a bad row. So is 1.234
    between semicolons, the separator of places where the point groups thousands.
    """
    numbers = cells.cast(pl.Float64, strict=False)
    ambiguous_point = decimal == "comma" or sheet.separator == ";"
    if numbers.null_count() > cells.null_count() or ambiguous_point:
        numbers = _read_local(sheet, cells, decimal)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _read_local(sheet: Sheet, cells: pl.Series, decimal: str | None) -> pl.Series:
    text = cells.str.replace("−", "-", literal=True)
    if text.str.contains("[０-９]").any():
        text = text.str.normalize("NFKC")
    fits_point, fits_comma = text.str.contains(_WITH_POINT), text.str.contains(_WITH_COMMA)
    point, comma = (fits_point & ~fits_comma).any(), (fits_comma & ~fits_point).any()
    if decimal:
        point, comma = decimal == "point", decimal == "comma"
    elif point == comma:
        marks = "[.,]" if comma or sheet.separator == ";" else ","
        sheet.flag(
            fits_point & fits_comma & text.str.contains(marks),
            "{} could have a decimal mark or a mark between thousands: "
            "give --decimal point or --decimal comma",
            cells,
        )
    prefer_comma = comma and not point
    as_comma = (fits_comma & (~fits_point | prefer_comma)).fill_null(False)
    text = text.set(~(fits_point | fits_comma).fill_null(True), None).str.replace_all(_SPACING, "")
    swapped = text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    plain = text.str.replace_all(",", "", literal=True)
    return swapped.zip_with(as_comma, plain).cast(pl.Float64, strict=False)
