"""Opens a file of any format. The content tells which, as names often mislead."""

import re
from pathlib import Path

from matinee.files.columns import Kind
from matinee.files.delimited import read_delimited
from matinee.files.options import FileOptions
from matinee.files.raw_bytes import decode, read_bytes
from matinee.files.records import read_json, read_parquet
from matinee.files.sheet import Sheet
from matinee.files.workbook import read_workbook
from matinee.recommender.schema.errors import BadInput

_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
# JSON under a comment is refused as JSON, which names the line at fault.
_JSON = re.compile(r"\s*+(?:(?:```|//).*+\s*+)?(?:\{|\[\s*[{\]])")


def read_sheet(path: Path, kind: Kind, options: FileOptions) -> Sheet:
    data = read_bytes(path)
    if data.startswith(b"PAR1"):
        return read_parquet(data, path)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, path, kind, options)
    if data.startswith(_OLD_EXCEL):
        raise BadInput(f"{path} is an old or locked Excel file: save it as plain xlsx or CSV")
    # GroupLens publishes u.item in Latin-1 only.
    usual = "latin-1" if path.name.lower().removesuffix(".gz") == "u.item" else "utf-8"
    text = decode(data, path, options.encoding or usual)
    del data
    if _JSON.match(text):
        return read_json(text, path)
    return read_delimited(text, path, kind, options)
