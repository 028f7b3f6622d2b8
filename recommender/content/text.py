"""Normalising and tokenising attribute values and titles."""

import math
import re
import unicodedata
from typing import TypeGuard

from matinee.recommender.schema.items import Attribute, Item, Scalar, is_embedding

TITLE = "title"
# A single string of this many words, or unspaced characters, is prose. Names are shorter.
_PROSE_WORDS, _PROSE_CHARACTERS = 8, 24
PROSE_FIELDS = frozenset({"description", "overview", "plot", "summary", "synopsis", "tagline"})
# Thai, Lao, Myanmar, Khmer, kana and Han, which are written with no spaces between words.
_UNSPACED = (
    "\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\U00020000-\U0002ffff"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# To `\w`, the vowel signs of those scripts and of the Indic ones are not letters.
_WORD = re.compile(f"(?:[^\\W_]|[\u0900-\u0963\u0966-\u0df3{_UNSPACED}])+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f’]")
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


class Words(set[str]):
    """The value set of a title or of prose. Its members are weighted by rarity."""


def words(text: str) -> list[str]:
    """Without case, accents or punctuation. Text with no spaces gives its pairs of characters."""
    text = text.replace("'", "")
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    text = unicodedata.normalize("NFC", _MARKS.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_UNSPACED_RUN.sub(_bigrams, text.casefold()))


def _bigrams(run: re.Match[str]) -> str:
    return f" {' '.join(run[0][at : at + 2] for at in range(max(1, len(run[0]) - 1)))} "


def _is_prose(text: str) -> bool:
    if len(text.split(maxsplit=_PROSE_WORDS)) >= _PROSE_WORDS:
        return True
    return not text.isascii() and sum(map(len, _UNSPACED_RUN.findall(text))) >= _PROSE_CHARACTERS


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
    elif isinstance(value, str) and (field in PROSE_FIELDS or _is_prose(value)):
        found = _keywords(value)
    else:
        found = {label(value)}
    found.discard("")
    return found


def title_sets(item: Item) -> dict[str, set[str]]:
    found = _keywords(split_year(item.title or "")[0])
    return {TITLE: found} if found else {}


def value_sets(item: Item) -> dict[str, set[str]]:
    """Each attribute that is neither a number nor an embedding."""
    sets: dict[str, set[str]] = {}
    for name, value in item.attributes.items():
        field = name.casefold()
        if not (is_number(value) or is_embedding(name, value)) and (found := labels(field, value)):
            sets[field] = sets[field] | found if field in sets else found
    return sets


def _keywords(text: str) -> Words:
    found = set(words(text))
    return Words(found - _STOP_WORDS or found)
