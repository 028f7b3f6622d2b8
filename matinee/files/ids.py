"""Ids in cells, and the apostrophe that escapes a text so that a spreadsheet keeps it."""

import numpy as np
import polars as pl

from matinee.files.sheet import Sheet, distinct, stripped
from matinee.files.table_detection import TOTAL
from matinee.recommender.schema import limits

SPREADSHEET_ERROR = r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)"
_NO_ID = rf"{SPREADSHEET_ERROR}|\\N"
_WHOLE = r"[0-9]+\.0+"
_ROUNDED = r"[0-9](?:[.,][0-9]+)?[eE]\+[0-9]+"
# What a spreadsheet would run, and what `read_ids` would change or refuse.
_NEEDS_ESCAPE = rf"(?s:[=+\-@＝＋－＠\s\x00].*|.*[\s\x00]|{_WHOLE}|{_ROUNDED}|{_NO_ID}|{TOTAL})"


def escaped(texts: pl.Series) -> pl.Series:
    """With an apostrophe in front where needed. A text that looks escaped already gets one more."""
    return ("'" + texts).zip_with(texts.str.contains(rf"\A'*{_NEEDS_ESCAPE}\z"), texts)


def unescaped(cells: pl.Series, otherwise: pl.Series) -> pl.Series:
    """Undoes `escaped`. A text such as 'Tis needed no escape, so its apostrophe is its own."""
    return cells.str.slice(1).zip_with(cells.str.contains(rf"\A'+{_NEEDS_ESCAPE}\z"), otherwise)


def as_text(sheet: Sheet, cells: pl.Series) -> pl.Series:
    """Titles and other wording: unescaped, and with accents in composed form."""
    return (cells if sheet.exact else unescaped(cells, cells)).str.normalize("NFC")


def read_ids(sheet: Sheet, role: str) -> tuple[pl.Series, np.ndarray]:
    """The different ids, and each row's index among them."""
    cells = sheet.columns[sheet.roles[role]]
    ids, rows = distinct(cells)

    def flag(bad: pl.Series, cause: str) -> None:
        if bad.any():
            sheet.flag(bad.to_numpy()[rows], f"the {role} {cause}", cells)

    if not sheet.exact:
        bare = stripped(ids)
        flag(bare.str.contains(f"^(?:{_NO_ID})$"), "is missing: its cell holds {}")
        flag(
            bare.str.contains(f"^{_ROUNDED}$"),
            "{} was rounded by a spreadsheet: save that column as text",
        )
        # Beside 2.1, an id 2.0 is written as it was meant.
        if not bare.str.contains(r"^[0-9]+\.[0-9]*[1-9][0-9]*$").any():
            bare = bare.str.replace(r"^([0-9]+)\.0+$", "${1}")
        ids = unescaped(ids, bare)
    flag(ids == "", "is missing")
    flag(ids.str.len_bytes() > limits.ID_BYTES, f"{{}} is longer than {limits.ID_BYTES} bytes")
    ids, merged = distinct(ids)
    return ids, merged[rows]
