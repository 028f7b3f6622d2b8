"""Sparse query vectors, and every item's score against one."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.inverted_index import InvertedIndex
from matinee.recommender.content.nearest import clear_sums, dot_products
from matinee.recommender.content.text import label, number
from matinee.recommender.content.values import AllValues
from matinee.recommender.content.vectors import Vectors

Preferences = dict[str, dict[str, float]]


class SparseVector(NamedTuple):
    """Distinct tokens of one index, valid until the next edit."""

    tokens: np.ndarray  # int32
    weights: np.ndarray  # float64


def select_fields(
    content: ContentIndex, named: Sequence[str] = (), without: Sequence[str] = ()
) -> list[tuple[Vectors, np.ndarray]]:
    """The attributes' vectors and then the titles', each with a mask of the fields to compare.

    They hold every value of the attributes named or, if none is, the informative values of all.
    """
    content.refresh()
    names = {content.field(name) for name in named}
    selections = []
    for index in (content.values, content.titles):
        fields = index.source.fields
        mask = np.full(len(fields), not names)
        mask[[fields[name] for name in names if name in fields]] = True
        mask[[fields[name] for name in without if name in fields]] = False
        selections.append(((index.source if names else index).vectors, mask))
    return selections


def sum_of_items(index: InvertedIndex, items: np.ndarray, weights: np.ndarray) -> SparseVector:
    """The weighted sum of the items' vectors."""
    entries, owners = index.entries(items)
    return _summed(entries["token"], entries["weight"] * weights[owners])


def content_scores(content: ContentIndex, items: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each item, the weighted sum of its `content` similarities to these."""
    content.refresh()
    indexes = content.values, content.titles
    scores = _products(content, [(index, sum_of_items(index, items, weights)) for index in indexes])
    if not content.embeddings.empty:
        rows = content.embeddings.rows[: len(scores)]
        scores += (rows @ (weights @ rows[items]).astype(np.float32)).clip(min=0).round(6)
    return scores


def preference_scores(content: ContentIndex, prefer: Preferences) -> np.ndarray:
    """Each item's dot product with the `prefer` weights."""
    return _products(content, _preference_vectors(content, prefer))


def soft_set(content: ContentIndex, prefer: Preferences) -> np.ndarray:
    """For each item, the sum of the `prefer` weights of the values that it has."""
    scores = np.zeros(len(content.state.items))
    for index, query in _preference_vectors(content, prefer):
        scores += token_sums(index, len(scores), *query)
    for name, preferences in prefer.items():
        if content.is_numeric(field := name.casefold()):
            by_number = {number(value): weight for value, weight in preferences.items()}
            column = content.column(field)
            having = np.flatnonzero(np.isin(column, list(by_number)))
            scores[having] += [by_number[value] for value in column[having].tolist()]
    return scores.round(9) + 0.0


def token_sums(
    index: InvertedIndex, count: int, tokens: Iterable[int], weights: Iterable[float]
) -> np.ndarray:
    """For each of `count` items, the sum of the weights of those tokens that it has."""
    vectors = index.vectors
    sums = np.zeros(len(vectors.groups))
    for token, weight in zip(tokens, weights, strict=False):
        start, length = vectors.tokens[token].item()[:2]
        sums[vectors.postings["group"][start : start + length]] += weight
    return sums.take(vectors.members["group"][:count])


def _preference_vectors(
    content: ContentIndex, prefer: Preferences
) -> list[tuple[AllValues, SparseVector]]:
    """The `prefer` weights as they are. A value that no item has is left out."""
    content.refresh()
    fields, queries = {name: content.field(name) for name in prefer}, []
    for index in (content.all_values, content.all_titles):
        tokens, weights = [], []
        for name, preferences in prefer.items():
            for value, weight in preferences.items():
                if (token := index.token(fields[name], label(value))) >= 0:
                    tokens.append(token)
                    weights.append(weight)
        if tokens:
            queries.append((index, _summed(np.array(tokens, np.int32), np.array(weights, float))))
    return queries


def _products(
    content: ContentIndex, queries: Iterable[tuple[InvertedIndex, SparseVector]]
) -> np.ndarray:
    scores = np.zeros(len(content.state.items))
    for index, query in queries:
        vectors = index.vectors
        found = dot_products(vectors, *query)
        scores += vectors.sums.take(vectors.members["group"][: len(scores)])
        clear_sums(vectors, found)
    return scores.round(9) + 0.0


def _summed(tokens: np.ndarray, weights: np.ndarray) -> SparseVector:
    distinct, places = np.unique(tokens, return_inverse=True)
    return SparseVector(distinct, np.bincount(places, weights, len(distinct)).astype(float))
