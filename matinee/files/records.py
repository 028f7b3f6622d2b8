"""The formats that name and type their own fields: JSON, JSON Lines and Parquet."""

import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from matinee.files.options import FileOptions
from matinee.files.sheet import Sheet, check_bytes, check_shape
from matinee.recommender.schema.errors import BadInput

_JSON_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
_OBJECT = msgspec.json.Decoder(dict[str, Any])


def read_json(text: str, path: Path, options: FileOptions) -> Sheet:
    """One object a line, or an array of objects."""
    unit, read = ("record", _array) if re.match(r"\s*\[", text) else ("line", _lines)
    source = read(text, path)
    names: dict[str, int] = {}
    frames, rows = [pl.DataFrame(schema={"line": pl.Int64})], 0
    while batch := list(islice(source, 20_000)):
        lines, records = zip(*batch, strict=True)
        columns, rows = [pl.Series("line", lines)], rows + len(batch)
        present = dict.fromkeys(chain.from_iterable(records))
        check_shape(path, rows, len(names.keys() | present), 10 * len(text))
        for name in present:
            column = str(names.setdefault(name, len(names)))
            columns.append(_texts([record.get(name) for record in records]).alias(column))
        frames.append(pl.DataFrame(columns))
    numbers, *cells = pl.concat(frames, how="diagonal").get_columns()
    if not cells:
        raise BadInput(f"{path} is empty")
    return Sheet(path, options, list(names), cells, numbers, unit, exact=True)


def read_parquet(data: bytes, path: Path, options: FileOptions) -> Sheet:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        rows, width = scan.select(pl.len()).collect().item(), len(scan.collect_schema())
        check_shape(path, rows, width)
        check_bytes(path, rows * width, len(data))
        frame = scan.collect()
        columns = [_as_text(column) for column in frame.get_columns()]
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(f"{path} cannot be read as Parquet: {cause}") from None
    lines = pl.int_range(1, frame.height + 1, eager=True)
    return Sheet(path, options, frame.columns, columns, lines, unit="row", exact=True)


def _lines(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not line.isspace():
            try:
                yield number, _OBJECT.decode(line)
            except _JSON_ERRORS as error:
                raise BadInput(f"{path}, line {number}: not one JSON object: {error}") from None


def _array(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    try:
        return enumerate(msgspec.json.decode(text, type=list[dict[str, Any]]), 1)
    except _JSON_ERRORS as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        line = text.encode()[: int(place[1])].count(b"\n") + 1 if place else None
        where = f"{path}, line {line}" if line else path
        raise BadInput(f"{where}: not a JSON array of objects: {error}") from None


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return _texts(column.to_list())
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.total_seconds().cast(pl.String)
    if column.dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:
            return column.bin.encode("hex")
    return column.cast(pl.String)


def _texts(values: list[Any]) -> pl.Series:
    return pl.Series(
        [value if value is None or type(value) is str else _text(value) for value in values],
        dtype=pl.String,
    )


def _text(value: Any) -> str:
    if type(value) is int:
        return str(value)
    return msgspec.json.encode(value).decode().removesuffix(".0")
