"""The short forms of a query's tables on the command line. Each also takes the table as JSON."""

import json
import math
from typing import Any

from matinee.recommender.schema.errors import BadInput


def ratings(texts: list[str]) -> dict[str, Any]:
    found, pairs = _split("rate", texts)
    for text in pairs:
        item, _, rating = text.rpartition("=")
        found[item] = _number(rating if item else "", f"--rate takes ITEM=RATING, not {text!r}")
    return found


def preferences(texts: list[str]) -> dict[str, Any]:
    found, pairs = _split("prefer", texts)
    for text in pairs:
        field, _, rest = text.partition(":")
        value, weight = rest.rsplit("=", 1) if "=" in rest else (rest, "1")
        usage = f"--prefer takes FIELD:VALUE=WEIGHT, as in genres:Adventure=0.8, not {text!r}"
        found.setdefault(field, {})[value] = _number(weight if value else "", usage)
    return found


def conditions(texts: list[str]) -> dict[str, Any]:
    found, pairs = _split("where", texts)
    for text in pairs:
        field, _, value = text.partition("=")
        if not value:
            raise BadInput(f"--where takes FIELD=VALUE or FIELD=LOW..HIGH, not {text!r}")
        low, dots, high = value.partition("..")
        try:
            ends = {end: _number(v, "") for end, v in (("min", low), ("max", high)) if v and dots}
        except BadInput:
            ends = {}
        earlier = found.get(field)
        found[field] = ends or [*(earlier if isinstance(earlier, list) else []), value]
    return found


def _split(name: str, texts: list[str]) -> tuple[dict[str, Any], list[str]]:
    """What was given as JSON, and the rest."""
    tables: dict[str, Any] = {}
    for text in texts:
        if text.startswith("{"):
            try:
                tables |= json.loads(text)
            except ValueError as error:
                raise BadInput(f"--{name} is not valid JSON: {error}") from None
    return tables, [text for text in texts if not text.startswith("{")]


def _number(text: str, usage: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BadInput(usage)
    return number
