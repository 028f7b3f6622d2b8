"""Opens a file of any format. The content tells which, as names often mislead."""

import gzip
import io
import re
import zlib
from pathlib import Path
from typing import IO

from matinee.files.columns import Kind
from matinee.files.delimited import read_delimited
from matinee.files.options import FileOptions
from matinee.files.records import read_json, read_parquet
from matinee.files.sheet import Sheet, check_bytes
from matinee.files.workbook import read_workbook
from matinee.recommender.schema.errors import BadInput

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# JSON under a comment is refused as JSON, which names the line at fault.
_JSON = re.compile(r"\s*+(?:(?:```|//).*+\s*+)?(?:\{|\[\s*[{\]])")


def read_sheet(path: Path, kind: Kind, options: FileOptions) -> Sheet:
    data = _read_bytes(path)
    if data.startswith(b"PAR1"):
        return read_parquet(data, path, options)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, path, kind, options)
    if data.startswith(_OLD_EXCEL):
        raise BadInput(f"{path} is an old or locked Excel file: save it as plain xlsx or CSV")
    # GroupLens publishes u.item in Latin-1 only.
    usual = "latin-1" if path.name.lower().removesuffix(".gz") == "u.item" else "utf-8"
    encoding = options.encoding or usual
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise BadInput(f"--encoding {encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(
            f"{path}, line {line}: the byte 0x{data[error.start]:02x} is not {encoding} text: "
            "name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
        ) from None
    del data
    if _JSON.match(text):
        return read_json(text, path, options)
    return read_delimited(text, path, kind, options)


def _read_bytes(path: Path) -> bytes:
    try:
        check_bytes(path, path.stat().st_size, None)
        with path.open("rb") as file:
            data = _read_within(file, path, None)
        if data.startswith(b"\x1f\x8b"):
            return _read_within(gzip.open(io.BytesIO(data)), path, len(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    return data


def _read_within(file: IO[bytes] | gzip.GzipFile, path: Path, packed: int | None) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**22):
        data.write(chunk)
        check_bytes(path, data.tell(), packed)
    return data.getvalue()
