"""Reading request bodies, within the limits."""

import codecs

import msgspec
from litestar import Request

from recommender import limits
from recommender.errors import BadInput

_ARRAY, _LINES = msgspec.json.Decoder(list[msgspec.Raw]), msgspec.json.Decoder(msgspec.Raw)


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
    is_array = body.startswith(b"[")
    try:
        values = _ARRAY.decode(body) if is_array else _LINES.decode_lines(body)
    except RecursionError:
        raise BadInput("the body is nested too deeply") from None
    except msgspec.DecodeError as error:
        if is_array:
            raise BadInput(f"the body is not a JSON array: {error}") from None
        # Line by line, the bad record is found again with its position.
        return [line for line in body.split(b"\n", limits.RECORDS_PER_REQUEST) if line.strip()]
    if len(values) > limits.RECORDS_PER_REQUEST:
        raise TooLarge(f"a request may hold at most {limits.RECORDS_PER_REQUEST:,} records")
    return [bytes(value) for value in values]
