"""Excel workbooks."""

import io
import zipfile
import zlib
from pathlib import Path

import fastexcel
import polars as pl

from matinee.files.columns import Kind
from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, check_bytes, check_shape, shown
from matinee.files.table_detection import HEAD_ROWS, drop_non_data, find_header
from matinee.recommender.schema.errors import BadInput

_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)


def read_workbook(data: bytes, path: Path, kind: Kind, options: FileOptions) -> Sheet:
    """The worksheet that `--sheet` names, or else the only one with the columns needed."""
    try:
        _check_size(data, path)
        book = fastexcel.read_excel(data)
        if options.sheet and options.sheet not in book.sheet_names:
            names = ", ".join(map(shown, book.sheet_names))
            raise BadInput(f"{path} has no sheet {shown(options.sheet)}, only {names}")
        sheets = {}
        for name in [options.sheet] if options.sheet else book.sheet_names:
            grid = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            head = grid.head(HEAD_ROWS).fill_null("").rows()
            if header := find_header({"\t": head}, kind, options):
                body = grid.slice(header.body, None if header.score else 0)
                lines = pl.int_range(body.height, eager=True) + header.body + 1
                blanks = [body[:, 0].clear(body.height)] * (len(header.names) - body.width)
                sheet = Sheet(path, options, header.names, [*body, *blanks], lines, unit="row")
                sheets[name] = drop_non_data(sheet)
    except BadInput:
        raise
    except (*_ZIP_ERRORS, fastexcel.FastExcelError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{path} cannot be read as an xlsx workbook: {cause}") from None
    if not sheets:
        raise BadInput(f"{path} is empty")
    fitting = [name for name, sheet in sheets.items() if kind.score(sheet.names, options.columns)]
    if len(fitting) > 1:
        names = ", ".join(map(shown, fitting))
        raise BadInput(f"{path} has a table on each of {names}: choose one with --sheet")
    return sheets[next(iter(fitting or sheets))]


def _check_size(data: bytes, path: Path) -> None:
    """The parser holds a sheet as a full grid, so one far-off cell could take all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise BadInput(f"{path} is a zip archive but not an xlsx workbook: unpack it first")
        check_bytes(path, sum(member.file_size for member in archive.infolist()), len(data))
        for member in archive.infolist():
            with archive.open(member) as file:
                xml = file.read(member.file_size + 1).decode(errors="replace")
            # Cells that are only formatted close their own tag, and take no room.
            tags = pl.Series([xml]).str.extract_all(r"<(?:\w+:)?c\s(?:[^<>]*[^<>/])?>")[0]
            places = tags.str.extract(r"""\sr\s*=\s*["']([A-Za-z]+[0-9]+)""").drop_nulls()
            if len(places):
                letters = places.str.strip_chars_end("0123456789").unique()
                rows = places.str.extract("([0-9]+)").str.head(12).cast(pl.Int64)
                check_shape(path, rows.top_k(1)[0], max(map(_column_number, letters)), len(xml))


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters.upper()[:-9:-1]))
