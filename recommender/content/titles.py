"""An index of titles that ignores case, accents, punctuation and the place of an article."""

import math
import re

import numpy as np

from matinee.recommender.content.text import split_year, words
from matinee.recommender.live.state import State
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel

# Only these may be left out, or "Die Hard" and "La La Land" would lose a word.
_ARTICLES = ("the", "a", "an")
_ARTICLE_LAST = re.compile(
    r"(.*), (the|an?|l[aeo]s?|l|el|il|der|die|das|de[nt]|une?)(['’]?)(:.*|\s*)", re.I | re.DOTALL
)
_OTHER_NAME = re.compile(r"\((?:a\.k\.a\. )?([^()]*)\)")
_QUERY_WORDS = 20


class TitleIndex:
    """Built by the first search, and brought up to date by each later one."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._edits = 0
        # "Matrix, The (1999)" is kept as "| the ~ matrix | 1999", and all of them end to end.
        self._texts: list[bytes] = []
        self._joined, self._starts = np.frombuffer(b"", np.uint8), np.zeros(1, np.int64)
        self._lengths = np.zeros(0, np.int64)
        self._hashes = np.zeros(0, [("name", "i8"), ("dated", "i8")])

    def titled(self, titles: list[str], years: np.ndarray) -> np.ndarray:
        """The items with any of these titles. A title that has a year must match that too."""
        self._refresh(years)
        wanted = [hash((_name(title), year or 0)) for title, year in map(split_year, titles)]
        hashes = self._hashes[: len(years)]
        return np.flatnonzero(np.isin(hashes["name"], wanted) | np.isin(hashes["dated"], wanted))

    def matches(self, text: str, years: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Items that have every word, or one that starts with it, and a mask of exact matches."""
        self._refresh(years)
        title, year = split_year(text)
        name = _name(title)
        needed = sorted(set(name.partition("~ ")[2].split()), key=len, reverse=True)
        items = np.arange(len(self._starts) - 1 if needed else 0)
        for word in needed[:_QUERY_WORDS]:
            items = items[self._contains(items, f" {word}")]
        if year is not None:
            items = items[(years[items] == year) | np.isnan(years[items])]
        return items, self._exact(items, years[items], name)

    def _exact(self, items: np.ndarray, years: np.ndarray, name: str) -> np.ndarray:
        """By the strictest match: "Heat" is "The Heat" only if there is no "Heat"."""
        variants = [(name, np.ones(len(items), bool))]
        start, _, last = name.rpartition(" ")
        if len(last) == 4 and last.isdecimal():
            variants.append((start, years == int(last)))
        for variant, dated in variants:
            for form in (f"| {variant} |", f"~ {variant.partition('~ ')[2]} |"):
                if (exact := self._contains(items, form) & dated).any():
                    return exact
        return exact

    def _contains(self, items: np.ndarray, part: str) -> np.ndarray:
        wanted = np.frombuffer(part.encode(errors="replace"), np.uint8)
        return _contains(self._joined, self._starts, items, wanted)

    def _refresh(self, years: np.ndarray) -> None:
        state = self._state
        self._hashes = with_room(self._hashes, len(years))
        if state.edits == self._edits:
            return
        self._texts += [b""] * (len(years) - len(self._texts))
        self._lengths = with_room(self._lengths, len(years))
        for item in np.flatnonzero(state.item_stats["edited"] > self._edits).tolist():
            entry, text, hashes = state.catalogue[item], b"", (0, 0)
            if entry and entry.title:
                names = _names(split_year(entry.title)[0])
                year = 0 if math.isnan(years[item]) else int(years[item])
                text = f"| {' | '.join(names)} | {year or ''}".encode()
                hashes = hash((names[0], 0)), hash((names[0], year))
            self._texts[item], self._lengths[item], self._hashes[item] = text, len(text), hashes
        self._joined = np.frombuffer(b"".join(self._texts), np.uint8)
        self._starts = np.append(0, np.cumsum(self._lengths[: len(years)]))
        self._edits = state.edits


@kernel
def _contains(
    text: np.ndarray, starts: np.ndarray, items: np.ndarray, part: np.ndarray
) -> np.ndarray:
    """Whether each item's text contains `part`, which is two bytes or more."""
    found = np.zeros(len(items), np.bool_)
    first, second = part[0], part[1]
    for index in range(len(items)):
        for at in range(starts[items[index]], starts[items[index] + 1] - len(part) + 1):
            if (text[np.uint64(at)] == first) & (text[np.uint64(at + 1)] == second):
                same = 2
                while same < len(part) and text[at + same] == part[same]:
                    same += 1
                found[index] |= same == len(part)
    return found


def _names(title: str) -> list[str]:
    """The whole title, then its parts, as in "Seven (a.k.a. Se7en)"."""
    parts = [_OTHER_NAME.sub("", title), *_OTHER_NAME.findall(title)] if "(" in title else []
    return [_name(part) for part in (title, *parts)]


def _name(title: str) -> str:
    """Its article if it has one, a tilde, and its other words."""
    if moved := _ARTICLE_LAST.fullmatch(title):
        rest, article, elided, subtitle = moved.groups()
        title = f"{article}{elided or ' '}{rest}{subtitle}"
    found = words(title) or title.split()
    found.insert(len(found) > 1 and found[0] in _ARTICLES, "~")
    return " ".join(found)
