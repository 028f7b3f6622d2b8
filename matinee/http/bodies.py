"""Reading request bodies, within the limits."""

import codecs
import contextlib
import re
from itertools import islice

import msgspec
from litestar import Request

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput

_ARRAY, _LINES = msgspec.json.Decoder(list[msgspec.Raw]), msgspec.json.Decoder(msgspec.Raw)
_LINE = re.compile(rb"\S.*")
_TOO_MANY = f"a request may hold at most {limits.RECORDS_PER_REQUEST:,} records"


class TooLarge(BadInput):
    pass


async def body_of(request: Request, limit: int = limits.BODY_BYTES) -> bytes:
    chunks, size = [], request.content_length or 0
    if size <= limit:
        size = 0
        async for chunk in request.stream():
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                break
    if size > limit:
        raise TooLarge(f"the body is larger than {limit:,} bytes")
    return b"".join(chunks).removeprefix(codecs.BOM_UTF8)


def records_of(body: bytes) -> list[bytes]:
    """Each record's own bytes, from one record, an array or JSON Lines."""
    body = body.strip()
    if not body:
        raise BadInput("the body is empty: send one JSON record, an array, or JSON Lines")
    try:
        values = _elements(body) if body.startswith(b"[") else _lines(body)
    except RecursionError:
        raise BadInput("the body is nested too deeply") from None
    if len(values) > limits.RECORDS_PER_REQUEST:
        raise TooLarge(_TOO_MANY)
    return values


def _elements(body: bytes) -> list[bytes]:
    # Counted before decoding, since an array of tiny values would fill the memory.
    if body.count(b",") > limits.VALUES_PER_ARRAY:
        raise TooLarge(f"{_TOO_MANY}, and an array {limits.VALUES_PER_ARRAY:,} values in all")
    try:
        return [bytes(value) for value in _ARRAY.decode(body)[: limits.RECORDS_PER_REQUEST + 1]]
    except msgspec.DecodeError as error:
        raise BadInput(f"the body is not a JSON array: {error}") from None


def _lines(body: bytes) -> list[bytes]:
    if len(body) <= limits.RECORD_BYTES:
        # A short body's records may span lines. A bad one is found again below, with its position.
        with contextlib.suppress(msgspec.DecodeError):
            return [bytes(value) for value in _LINES.decode_lines(body)]
    return [line[0] for line in islice(_LINE.finditer(body), limits.RECORDS_PER_REQUEST + 1)]
