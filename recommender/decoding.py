"""JSON from outside, turned into a typed value or into a reason for refusing it."""

from typing import TypeVar

import msgspec

from recommender import limits
from recommender.errors import BadInput

T = TypeVar("T")


def decode(
    decoder: msgspec.json.Decoder[T], raw: bytes | None, limit: int = limits.RECORD_BYTES
) -> T:
    if not raw:
        raise BadInput("the record is empty")
    if len(raw) > limit:
        raise BadInput(f"the record is larger than {limit:,} bytes")
    try:
        return decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadInput(str(error)) from None
    except RecursionError:
        raise BadInput("the record is nested too deeply") from None
