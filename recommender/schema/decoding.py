"""JSON from outside, turned into a typed value or into a reason for refusing it."""

import difflib
import re
from collections.abc import Collection
from typing import TypeVar

import msgspec

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput

T = TypeVar("T")

_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)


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
        if (unknown := _UNKNOWN.fullmatch(str(error))) and "` - at `$" not in unknown[1]:
            known = getattr(decoder.type, "__struct_encode_fields__", ())
            raise unknown_name(unknown[1], known, "field") from None
        raise BadInput(str(error)) from None
    except RecursionError:
        raise BadInput("the record is nested too deeply") from None


def unknown_name(name: str, known: Collection[str], what: str) -> BadInput:
    name = name[:80]
    nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)
    hint = f"the nearest known one is `{nearest[0]}`" if nearest else "this call takes none"
    return BadInput(f"unknown {what} `{name}`; {hint}")
