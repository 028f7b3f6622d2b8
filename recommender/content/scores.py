"""Bags of tokens, and every item's score against one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from recommender.content.index import ContentIndex
from recommender.content.nearest import gather, release
from recommender.content.space import Space
from recommender.content.text import label, number
from recommender.errors import BadInput

Tastes = dict[str, dict[str, float]]


class Bag(NamedTuple):
    """Distinct tokens of `ContentIndex.values`, good until the next edit."""

    tokens: np.ndarray  # int32
    weights: np.ndarray  # float64


def bag_of_items(
    content: ContentIndex,
    items: Sequence[int] | np.ndarray,
    weights: np.ndarray | None = None,
    attributes: Sequence[str] = (),
) -> Bag:
    """The weighted sum of the items' vectors, over the attributes named or else over all."""
    content.refresh()
    vectors = content.values.vectors
    groups = vectors.groups[vectors.members["group"][items]]
    lengths = groups["end"] - groups["start"]
    entries = vectors.entries[_spans(groups["start"], lengths)]
    if weights is not None:
        entries["weight"] *= np.repeat(weights, lengths)
    if attributes:
        entries = entries[
            chosen_fields(content, attributes)[vectors.tokens["field"][entries["token"]]]
        ]
    return _summed(entries["token"], entries["weight"])


def chosen_fields(content: ContentIndex, attributes: Sequence[str]) -> np.ndarray:
    """A mask over the fields of `values`: those named, or all if none is."""
    fields = content.values.fields
    chosen = np.full(len(fields), not attributes)
    names = [content.field(name) for name in attributes]
    chosen[[fields[name] for name in names if name in fields]] = True
    if not chosen.any() and any(map(content.is_numeric, names)):
        raise BadInput("`attributes` names only numbers: compare by those with attribute-knn")
    return chosen


def bag_of_tastes(content: ContentIndex, prefer: Tastes) -> Bag:
    """The `prefer` weights as they are. A value that no item has is left out."""
    content.refresh()
    tokens, weights = [], []
    for name, tastes in prefer.items():
        field = content.field(name)
        for value, weight in tastes.items():
            if (token := content.values.token(field, label(value))) >= 0:
                tokens.append(token)
                weights.append(weight)
    return _summed(np.array(tokens, np.int32), np.array(weights, float))


def content_scores(content: ContentIndex, bag: Bag) -> np.ndarray:
    """Each item's dot product with the bag: for one item's bag, the `content` similarity."""
    content.refresh()
    vectors = content.values.vectors
    found = gather(vectors, *bag)
    scores = vectors.sums.take(vectors.members["group"][: len(content.state.items)])
    release(vectors, found)
    return scores.round(9) + 0.0


def soft_set(content: ContentIndex, prefer: Tastes) -> np.ndarray:
    """For each item, the sum of the `prefer` weights of the values that it has."""
    tokens, weights = bag_of_tastes(content, prefer)
    scores = tally(content.values, len(content.state.items), tokens, weights)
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


def _spans(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The positions of these ranges, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def _summed(tokens: np.ndarray, weights: np.ndarray) -> Bag:
    distinct, places = np.unique(tokens, return_inverse=True)
    return Bag(distinct, np.bincount(places, weights, len(distinct)).astype(float))
