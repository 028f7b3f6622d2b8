"""Normalising and tokenising attribute values and titles."""

import math
import re
import unicodedata
from typing import TypeGuard

from matinee.recommender.schema.items import Attribute, Item, Scalar

TITLE = "title"
# A single string of this many words is prose. Names and categories are shorter.
_PROSE_WORDS = 8
PROSE_FIELDS = frozenset({"description", "overview", "plot", "summary", "synopsis", "tagline"})
_WORD = re.compile(r"[^\W_]+")
_MARKS = re.compile("[\u0300-\u036f’]")
_YEAR = re.compile(r"\s*\((\d{4})\)\s*$")
_STOP_TEXT = """
    a about after again against all also an and any are as at be because been before being between
    both but by can could did do does down during each for from had has have he her here hers
    herself him himself his how i if in into is it its itself just me more most must my no nor not
    now of off on once only or other our out over own she should so some such than that the their
    them themselves then there these they this those through to too under until up upon us very
    was we were what when where which while who whom whose why will with would you your
"""
_STOP_WORDS = frozenset(_STOP_TEXT.split())


def words(text: str) -> list[str]:
    """Without case, accents or punctuation."""
    if not text.isascii():
        text = _MARKS.sub("", unicodedata.normalize("NFKD", text))
    return _WORD.findall(text.replace("'", "").casefold())


def split_year(title: str) -> tuple[str, int | None]:
    """Take the year off a title such as "Heat (1995)"."""
    found = _YEAR.search(title[-16:])
    return (title[: -len(found[0])], int(found[1])) if found else (title, None)


def is_number(value: object) -> TypeGuard[float]:
    return type(value) in (int, float)


def number(value: Scalar) -> float:
    """A value that a query names, as a number. NaN if it is none."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan


def label(value: Scalar) -> str:
    """One value as it is matched: "Drama" is "drama", and 7.0 is "7"."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip().casefold()


def labels(field: str, value: Attribute) -> set[str]:
    """The value set of a list, of one name, or of prose, which counts as its words."""
    if isinstance(value, list):
        found = {v.strip().casefold() if type(v) is str else label(v) for v in value}
    elif isinstance(value, str) and (
        field in PROSE_FIELDS or len(value.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS
    ):
        found = _keywords(value)
    else:
        found = {label(value)}
    found.discard("")
    return found


def title_sets(item: Item) -> dict[str, set[str]]:
    found = _keywords(split_year(item.title or "")[0])
    return {TITLE: found} if found else {}


def value_sets(item: Item) -> dict[str, set[str]]:
    """Each attribute that is not a number."""
    sets: dict[str, set[str]] = {}
    for name, value in item.attributes.items():
        field = name.casefold()
        if not is_number(value) and (found := labels(field, value)):
            sets[field] = sets[field] | found if field in sets else found
    return sets


def _keywords(text: str) -> set[str]:
    found = set(words(text))
    return found - _STOP_WORDS or found
