"""Finds the table in a grid of cells, among titles, blank rows and totals."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from matinee.files.columns import Kind
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, stripped

HEAD_ROWS = 50
TOTAL = r"(?i:(?:grand )?totals?|sum):?"
NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    names: list[str]
    separator: str
    # The index of the first row below it.
    body: int
    score: int


def find_header(heads: Mapping[str, Rows], kind: Kind, options: FileOptions) -> Header | None:
    """The header, given the first rows as each possible separator splits them.

    Where no row is one, the widest row is returned with a score of 0, so that a refusal can list
    its cells. None means that every cell is empty.
    """
    rows = [
        Header(cells, separator, at + 1, kind.score(cells, options.columns))
        for separator, head in heads.items()
        for at, row in enumerate(head)
        if (cells := _trimmed(row))
    ]
    if not rows:
        return None
    for header in sorted(rows, key=lambda row: (-row.score, -len(row.names))):
        is_split = header.separator != " " or header.score == len(header.names) > 2
        if header.score and is_split and not _data_above(heads[header.separator], header):
            return header
    top = min(row.body for row in rows)
    first = {row.separator: row.names for row in rows if row.body == top}
    if options.header and kind.score(options.header, options.columns):
        separator = min(first, key=lambda each: abs(len(first[each]) - len(options.header)))
        return Header([name.strip() for name in options.header], separator, top - 1, 1)
    for separator, cells in first.items():
        if names := kind.layout(cells, separator):
            return Header(names, separator, top - 1, 1)
    widest = max(rows, key=lambda row: (row.separator != " ", row.body == top, len(row.names)))
    return widest._replace(score=0)


def drop_non_data(sheet: Sheet) -> Sheet:
    """Drops the rows that are not data, and refuses cells beyond the header's last column."""
    width = len(sheet.names)
    sheet.keep(~(_all_equal(sheet, [""] * len(sheet.columns)) | _all_equal(sheet, sheet.names)))
    if len(sheet) and _last_cells(sheet) == ["```"]:
        sheet.keep(sheet.lines < sheet.lines[-1])
    if _is_total(sheet):
        sheet.keep(sheet.lines < sheet.lines[-1])
    for column in range(width, len(sheet.columns)):
        if sheet.columns[column].null_count() < len(sheet):
            cells = sheet.cells(column)
            cause = f"{{}} lies beyond the {width} columns: name its column"
            hint = f", or quote the cell that holds {sheet.separator!r}" if sheet.separator else ""
            sheet.flag(cells.is_not_null(), cause + hint, cells)
    del sheet.columns[width:]
    return sheet


def _trimmed(row: Sequence[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _data_above(head: Rows, header: Header) -> bool:
    """Whether skipping to this header would lose rows, as when it was sorted in with them."""
    return any(
        len(cells) >= max(3, len(header.names)) and all(cells) and any(map(NUMBER.fullmatch, cells))
        for cells in map(_trimmed, head[: header.body - 1])
    )


def _all_equal(sheet: Sheet, row: Sequence[str]) -> pl.Series:
    """The rows that start with these cells. Most are ruled out by the first column alone."""
    rows = pl.int_range(len(sheet), eager=True)
    for at, (column, cell) in enumerate(zip(sheet.columns, row, strict=False)):
        cells = column.gather(rows) if at else column
        rows = rows.filter(stripped(cells.fill_null("")) == cell)
    return pl.repeat(False, len(sheet), eager=True).scatter(rows, True)


def _last_cells(sheet: Sheet) -> list[str]:
    return [cell for column in sheet.columns if (cell := stripped(column.tail(1))[0])]


def _is_total(sheet: Sheet) -> bool:
    """Whether the last row is labelled a total, and holds the sum of a column."""
    if len(sheet) < 2 or not re.fullmatch(TOTAL, _last_cells(sheet)[0]):
        return False
    for column in range(len(sheet.columns)):
        numbers = sheet.cells(column).str.replace(",", ".").cast(pl.Float64, strict=False)
        if numbers[-1] and abs(numbers[:-1].sum() - numbers[-1]) < 0.01:
            return True
    return False
