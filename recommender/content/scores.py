"""Bags of tokens, and every item's score against one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import gather, release
from matinee.recommender.content.space import Space
from matinee.recommender.content.text import label, number
from matinee.recommender.content.values import AllValues
from matinee.recommender.content.vectors import Vectors

Tastes = dict[str, dict[str, float]]


class Bag(NamedTuple):
    """Distinct tokens of one space, good until the next edit."""

    tokens: np.ndarray  # int32
    weights: np.ndarray  # float64


class Part(NamedTuple):
    """The attributes' or the titles' part of a comparison, and a mask of the fields it covers."""

    vectors: Vectors
    fields: np.ndarray


def compared(
    content: ContentIndex, named: Sequence[str] = (), without: Sequence[str] = ()
) -> tuple[Part, Part]:
    """Every value of the attributes named or, if none is, the informative values of all."""
    content.refresh()
    names = {content.field(name) for name in named}
    parts = []
    for space in (content.values, content.titles):
        fields = space.source.fields
        mask = np.full(len(fields), not names)
        mask[[fields[name] for name in names if name in fields]] = True
        mask[[fields[name] for name in without if name in fields]] = False
        parts.append(Part((space.source if names else space).vectors, mask))
    return parts[0], parts[1]


def bag_of_items(space: Space, items: np.ndarray, weights: np.ndarray) -> Bag:
    """The weighted sum of the items' vectors."""
    entries, owners = space.entries(items)
    return _summed(entries["token"], entries["weight"] * weights[owners])


def content_scores(content: ContentIndex, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each item, the weighted sum of its `content` similarities to these."""
    content.refresh()
    spaces = content.values, content.titles
    return _products(content, [(space, bag_of_items(space, items, weights)) for space in spaces])


def preference_scores(content: ContentIndex, prefer: Tastes) -> np.ndarray:
    """Each item's dot product with the `prefer` weights."""
    return _products(content, _bags_of_tastes(content, prefer))


def soft_set(content: ContentIndex, prefer: Tastes) -> np.ndarray:
    """For each item, the sum of the `prefer` weights of the values that it has."""
    scores = np.zeros(len(content.state.items))
    for space, bag in _bags_of_tastes(content, prefer):
        scores += tally(space, len(scores), *bag)
    for name, tastes in prefer.items():
        if content.is_numeric(field := name.casefold()):
            by_number = {number(value): weight for value, weight in tastes.items()}
            column = content.column(field)
            having = np.flatnonzero(np.isin(column, list(by_number)))
            scores[having] += [by_number[value] for value in column[having].tolist()]
    return scores.round(9) + 0.0


def tally(space: Space, count: int, tokens: Iterable[int], weights: Iterable[float]) -> np.ndarray:
    """For each of `count` items, the sum of the weights of those tokens that it has."""
    vectors = space.vectors
    sums = np.zeros(len(vectors.groups))
    for token, weight in zip(tokens, weights, strict=False):
        start, length = vectors.tokens[token].item()[:2]
        sums[vectors.postings["group"][start : start + length]] += weight
    return sums.take(vectors.members["group"][:count])


def _bags_of_tastes(content: ContentIndex, prefer: Tastes) -> list[tuple[AllValues, Bag]]:
    """The `prefer` weights as they are. A value that no item has is left out."""
    content.refresh()
    fields, bags = {name: content.field(name) for name in prefer}, []
    for space in (content.all_values, content.all_titles):
        tokens, weights = [], []
        for name, tastes in prefer.items():
            for value, weight in tastes.items():
                if (token := space.token(fields[name], label(value))) >= 0:
                    tokens.append(token)
                    weights.append(weight)
        if tokens:
            bags.append((space, _summed(np.array(tokens, np.int32), np.array(weights, float))))
    return bags


def _products(content: ContentIndex, bags: Iterable[tuple[Space, Bag]]) -> np.ndarray:
    scores = np.zeros(len(content.state.items))
    for space, bag in bags:
        vectors = space.vectors
        found = gather(vectors, *bag)
        scores += vectors.sums.take(vectors.members["group"][: len(scores)])
        release(vectors, found)
    return scores.round(9) + 0.0


def _summed(tokens: np.ndarray, weights: np.ndarray) -> Bag:
    distinct, places = np.unique(tokens, return_inverse=True)
    return Bag(distinct, np.bincount(places, weights, len(distinct)).astype(float))
