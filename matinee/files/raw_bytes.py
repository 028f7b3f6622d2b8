"""A file's bytes, unpacked within limits, and its text."""

import gzip
import io
import zlib
from pathlib import Path
from typing import IO

from matinee.recommender.schema.errors import BadInput

MAX_BYTES = 2 * 2**30
# Real tables pack to a 3rd to a 30th of their size; a decompression bomb packs to a 1,000th.
MAX_EXPANSION = 200
_ALWAYS_ALLOWED = 16 * 2**20


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _too_large(path)
        with path.open("rb") as file:
            data = _read_within(file, path, None)
        if data.startswith(b"\x1f\x8b"):
            return _read_within(gzip.open(io.BytesIO(data)), path, len(data))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise BadInput(f"{path} is a damaged gzip file: {error}") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    return data


def check_unpacked(path: Path, size: int, packed: int | None) -> None:
    if size > MAX_BYTES:
        raise _too_large(path)
    if packed is not None and size > max(_ALWAYS_ALLOWED, MAX_EXPANSION * packed):
        raise BadInput(
            f"{path} unpacks to more than {MAX_EXPANSION} times its size: "
            "if it is a real table, give it as a plain CSV file"
        )


def decode(data: bytes, path: Path, encoding: str) -> str:
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise BadInput(f"--encoding {encoding!r} is not a known text encoding") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(
            f"{path}, line {line}: the byte 0x{data[error.start]:02x} is not {encoding} text: "
            "name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
        ) from None


def _read_within(file: IO[bytes] | gzip.GzipFile, path: Path, packed: int | None) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(2**22):
        data.write(chunk)
        check_unpacked(path, data.tell(), packed)
    return data.getvalue()


def _too_large(path: Path) -> BadInput:
    return BadInput(f"{path} holds more than {MAX_BYTES // 2**30} GiB: split it")
