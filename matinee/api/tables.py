"""Files and data frames, read as `matinee import` reads them.

A frame is written to a temporary Parquet file, so that one reader has all the rules.
"""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from matinee.api.arguments import FileKeywords, Table, builtin, is_path, scale_of, to_json
from matinee.files import FileOptions, StoreScale, read_events, read_items
from matinee.files.columns import parse_roles
from matinee.recommender.schema.decoding import unknown_name
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import EventType, Scale

log = logging.getLogger(__name__)

_KEYWORDS = list(FileKeywords.__annotations__)
# An option in the reader's advice, such as --zero rating or --columns 'count=Play count'.
_OPTION = re.compile(rf"--({'|'.join(_KEYWORDS)}) (?:'([^']*)'|(\S*[^\s,;]))")
_ADVISED_SCALE = re.compile(r'scale="(\S+)" if that is theirs')
_UNNAMED_COLUMNS = ["user", "item", "rating", "timestamp"]


def file_options(keywords: FileKeywords) -> FileOptions:
    values: dict[str, Any] = {**keywords, "scale": scale_of(keywords.get("scale"))}
    for name in values.keys() - _KEYWORDS:
        raise unknown_name(name, [*_KEYWORDS, "items"], "keyword")
    for name, parse in ("columns", parse_roles), ("header", lambda text: text.split(",")):
        if isinstance(values.get(name), str):
            values[name] = parse(values[name])
    try:
        return msgspec.json.decode(to_json(values), type=FileOptions)
    except msgspec.ValidationError as error:
        raise BadInput(f"bad keyword: {str(error).replace('$.', '')}") from None


def events_in(
    table: Table, options: FileOptions, types: Mapping[str, EventType], store: StoreScale | None
) -> EventTable:
    """If no scale is in force, an unusual one that the reader advises, such as 0:20, is used."""
    try:
        with _as_files([table], "the events frame", options) as (paths, reworded):
            return read_events(
                paths[0], options, types, store, lambda remark: log.warning("%s", reworded(remark))
            )
    except BadInput as error:
        if store or options.scale or not (advised := _ADVISED_SCALE.search(str(error))):
            raise
    log.warning("Taking the ratings' scale to be %s; `scale` states another", advised[1])
    return events_in(table, replace(options, scale=Scale.parse(advised[1])), types, store)


def items_in(tables: Sequence[Table], options: FileOptions) -> list[dict[str, Any]]:
    with _as_files(tables, "the items frame", options) as (paths, _):
        return read_items(paths, options)


@contextmanager
def _as_files(
    tables: Sequence[Any], name: str, options: FileOptions
) -> Iterator[tuple[list[Path], Callable[[str], str]]]:
    """Their paths, and a function that words the reader's messages for a Python caller."""
    with tempfile.TemporaryDirectory(prefix="matinee-") as folder:
        temporary = re.escape(folder) + r".\d+"

        def reworded(message: str) -> str:
            message = re.sub(rf"({temporary}, row \d+)", r"\1 (counting from 1)", message)
            message = re.sub(temporary, name, message)
            message = re.sub(r"--(items|header(?= if))", r"\1=", message)
            return _OPTION.sub(lambda found: f'{found[1]}="{found[2] or found[3]}"', message)

        paths = [
            Path(table).expanduser()
            if is_path(table)
            else _written(table, Path(folder, str(at)), options)
            for at, table in enumerate(tables)
        ]
        try:
            yield paths, reworded
        except BadInput as error:
            raise BadInput(reworded(str(error))) from None


def _written(frame: Any, path: Path, options: FileOptions) -> Path:
    try:
        frame = _from_pandas(frame) if hasattr(frame, "iloc") else frame.lazy().collect()
        frame.columns = options.header or frame.columns
        frame.write_parquet(path, compression="uncompressed")
    except (pl.exceptions.PolarsError, AttributeError, ValueError) as error:
        raise BadInput(f"the frame cannot be read: {str(error).splitlines()[0]}") from None
    return path


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since `polars.from_pandas` needs pyarrow for text."""
    if list(frame.columns) in ([0, 1, 2], [0, 1, 2, 3]):
        frame = frame.set_axis(_UNNAMED_COLUMNS[: frame.shape[1]], axis=1)
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    return pl.DataFrame([_series(column).alias(str(name)) for name, column in frame.items()])


def _series(column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        return pl.Series(column.to_numpy("datetime64[ms]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return pl.Series(column.to_numpy())
    cells = column.astype(object).where(column.notna(), None).tolist()
    texts = [cell if cell is None or type(cell) is str else _text(cell) for cell in cells]
    return pl.Series(texts, dtype=pl.String)


def _text(cell: object) -> str:
    value = msgspec.to_builtins(cell, enc_hook=builtin)
    return value if isinstance(value, str) else to_json(value).decode().removesuffix(".0")
