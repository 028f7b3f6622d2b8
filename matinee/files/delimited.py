"""Text with a separator between its cells: CSV, TSV and their relatives."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from matinee.files.columns import Kind
from matinee.files.options import FileOptions
from matinee.files.sheet import MAX_COLUMNS, Sheet, check_shape
from matinee.files.table_detection import HEAD_ROWS, drop_non_data, find_header
from matinee.recommender.schema.errors import BadInput

_SEPARATORS = ("::", "\t", ",", ";", "|", " ")
# Stands in for "::", as the parsers split on one character.
_UNIT = "\x1f"
_HEAD_CHARACTERS = 2**18
_CELL_CHARACTERS = 2**24
# A line, with those that continue it inside quotes, as a heading wrapped in a spreadsheet does.
_ROW = re.compile(r'((?:(?<![^,;\t\n])"[^"]{0,200}"|[^\n])*+)\n')

Cells = tuple[list[pl.Series], pl.Series]


def read_delimited(text: str, path: Path, kind: Kind, options: FileOptions) -> Sheet:
    if "\0" in text[:4]:
        raise BadInput(f"{path} is not a table of text: if it is UTF-16, give --encoding utf-16")
    if re.match(r"[^\r\n]*\r(?!\r?\n)", text):
        # The first line ends as on an old Mac.
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    csv.field_size_limit(_CELL_CHARACTERS)
    head = [row[1] for row in islice(_ROW.finditer(text[:_HEAD_CHARACTERS] + "\n"), HEAD_ROWS)]
    heads = {each: [_split_line(line, each) for line in head] for each in _SEPARATORS}
    header = find_header(heads, kind, options)
    if header is None:
        raise BadInput(f"{path} is empty")
    # The spare column catches a row with too many cells.
    separator, width = header.separator, len(header.names) + 1
    check_shape(path, text.count("\n"), width, len(text))
    start = sum(len(row) + 1 for row in head[: header.body])
    body, skipped = text[start:] if header.score else "", text.count("\n", 0, start)
    # MovieLens and IMDb quote nothing, and their titles may start with a quotation mark.
    quoted = '"' in body and separator != "::" and (separator, header.names[0]) != ("\t", "tconst")
    if separator == "::":
        body, separator = body.replace("::", _UNIT), _UNIT
    regular = not quoted or _quotes_are_regular(body, separator)
    # Most programs that write tabs do the same, and the rest quote the header too.
    if separator == "\t" and not regular and '"' not in "".join(head[: header.body][-1:]):
        quoted, regular = False, True
    cells = _split_fast(body, separator, width, quoted) if regular and separator != " " else None
    columns, lines = cells or _split_slowly(body, separator, width, quoted, path, skipped)
    sheet = Sheet(path, options, header.names, columns, lines + skipped, separator=header.separator)
    return drop_non_data(sheet)


def _split_line(line: str, separator: str) -> list[str]:
    line = line.replace("\r", " ").replace("\n", " ")
    if separator == "::":
        return line.split(separator)[: MAX_COLUMNS + 1]
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))[: MAX_COLUMNS + 1]


def _quotes_are_regular(body: str, separator: str) -> bool:
    """Whether every quotation mark stands where RFC 4180 allows one."""
    mark = re.escape(separator) if separator == "|" else separator
    cell = rf'(?:"(?:[^"]|"")*"|[^"{mark}\n]*)'
    return bool(pl.Series([body]).str.contains(rf"\A(?:{cell}(?:{mark}|\r?\n))*{cell}\z")[0])


def _split_fast(body: str, separator: str, width: int, quoted: bool) -> Cells | None:
    """None if a row has more than `width` cells."""
    names = [str(column) for column in range(width)]
    try:
        frame = pl.read_csv(
            f"{separator.join(names)}\n{body}".encode(errors="replace"),
            separator=separator,
            quote_char='"' if quoted else None,
            infer_schema=False,
        )
    except pl.exceptions.PolarsError:
        return None
    lines = pl.int_range(1, frame.height + 1, eager=True)
    if quoted and frame.height < body.count("\n") + (not body.endswith("\n")):
        inside = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
        lines += inside.to_series().cum_sum().shift(1, fill_value=0)
    return frame.get_columns(), lines


def _split_slowly(
    body: str, separator: str, width: int, quoted: bool, path: Path, skipped: int
) -> Cells:
    """Reads what a person types: 12" unquoted, a space before a quote, rows of any length."""

    def rows() -> Iterator[list[int | str | None]]:
        reader = csv.reader(
            io.StringIO(body, newline="\n"),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = 1
        try:
            for row in reader:
                row[width - 1 :] = ["".join(row[width - 1 :])]
                yield [line, *row, *[None] * (width - len(row))]
                line = reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"{path}, line {line + skipped}: a quotation mark or line break is out of place "
                f'({str(error).partition(" - ")[0]}): put the cell in quotes, and write " as ""'
            ) from None

    schema = {"line": pl.Int64, **{str(column): pl.String for column in range(width)}}
    lines, *columns = pl.DataFrame(rows(), schema=schema, orient="row").get_columns()
    return columns, lines
