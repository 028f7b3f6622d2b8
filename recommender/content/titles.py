"""Titles in the forms that people type them."""

import math
import re
from typing import NamedTuple

import numpy as np

from recommender.content.space import with_room
from recommender.content.text import split_year, words
from recommender.live.state import State

_ARTICLES = "the|a|an|le|la|les|l|el|los|las|il|der|die|das|un|une|den|det"
_ARTICLE_LAST = re.compile(rf"(.*), ({_ARTICLES})(['’]?)(:.*|\s*)", re.IGNORECASE | re.DOTALL)
_ARTICLE_FIRST = re.compile(rf"^(?:{_ARTICLES}) ")
_OTHER_NAME = re.compile(r"\((?:a\.k\.a\. )?([^()]*)\)")
_QUERY_WORDS = 20


class Matches(NamedTuple):
    """Items that have every word, and those of them whose whole title it is."""

    items: np.ndarray
    exact: np.ndarray  # a mask over `items`


class TitleIndex:
    """Built by the first search, and brought up to date by each later one."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._edits = 0
        # "Matrix, The (1999)" is kept as "| the matrix | ~ matrix ~ 1999".
        self._texts = np.zeros(0, np.dtypes.StringDType())
        self._hashes = np.zeros(0, [("name", "i8"), ("dated", "i8")])

    def titled(self, titles: list[str], years: np.ndarray) -> np.ndarray:
        """The items with any of these titles. A title that has a year must match that too."""
        self._refresh(years)
        wanted = [hash((_name(title), year or 0)) for title, year in map(split_year, titles)]
        hashes = self._hashes[: len(years)]
        return np.flatnonzero(np.isin(hashes["name"], wanted) | np.isin(hashes["dated"], wanted))

    def matches(self, text: str, years: np.ndarray) -> Matches:
        """A word may be the start of one, as it is while someone types."""
        self._refresh(years)
        title, year = split_year(text)
        name = _name(title)
        needed = sorted(set(_bare(name).split()), key=len, reverse=True)[:_QUERY_WORDS]
        if not needed:
            return Matches(np.zeros(0, np.int64), np.zeros(0, bool))
        items = np.flatnonzero(_holding(self._texts[: len(years)], f" {needed[0]}"))
        for word in needed[1:]:
            items = items[_holding(self._texts[items], f" {word}")]
        if year is not None:
            items = items[(years[items] == year) | np.isnan(years[items])]
        return Matches(items, _exact(self._texts[items], years[items], name))

    def _refresh(self, years: np.ndarray) -> None:
        state = self._state
        self._texts = with_room(self._texts, len(years))
        self._hashes = with_room(self._hashes, len(years))
        if state.edits == self._edits:
            return
        for item in np.flatnonzero(state.item_stats["edited"] > self._edits).tolist():
            entry = state.catalogue[item]
            if entry is None or not entry.title:
                self._texts[item], self._hashes[item] = "", (0, 0)
                continue
            title, year = split_year(entry.title)[0], years[item]
            year, names = 0 if math.isnan(year) else int(year), _names(title)
            forms = [f"| {name} | ~ {_bare(name)} ~" for name in names]
            self._texts[item] = " ".join([*forms, str(year or "")])
            self._hashes[item] = hash((names[0], 0)), hash((names[0], year))
        self._edits = state.edits


def _exact(texts: np.ndarray, years: np.ndarray, name: str) -> np.ndarray:
    """By the strictest reading that fits any: "Heat" is "The Heat" only if there is no "Heat"."""
    readings = [(name, np.ones(len(texts), bool))]
    start, _, last = name.rpartition(" ")
    if start and len(last) == 4 and last.isdecimal():
        readings.append((start, years == int(last)))
    for reading, dated in readings:
        for form in (f"| {reading} |", f"~ {_bare(reading)} ~"):
            if (exact := _holding(texts, form) & dated).any():
                return exact
    return exact


def _holding(texts: np.ndarray, part: str) -> np.ndarray:
    return np.strings.find(texts, part) >= 0


def _names(title: str) -> list[str]:
    """The whole title, then its parts, as in "Seven (a.k.a. Se7en)"."""
    parts = [_OTHER_NAME.sub("", title), *_OTHER_NAME.findall(title)] if "(" in title else []
    return [_name(part) for part in (title, *parts)]


def _name(title: str) -> str:
    if moved := _ARTICLE_LAST.fullmatch(title):
        rest, article, elided, subtitle = moved.groups()
        title = f"{article}{elided or ' '}{rest}{subtitle}"
    return " ".join(words(title) or title.split())


def _bare(name: str) -> str:
    return _ARTICLE_FIRST.sub("", name)
