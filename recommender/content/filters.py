"""A query's `where`, as a mask over all items."""

from collections.abc import Mapping
from itertools import repeat

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.scores import token_sums
from matinee.recommender.content.text import TITLE, label, labels, number
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Scalar
from matinee.recommender.schema.query import Condition, Range

_ITEM = "item"


def where(content: ContentIndex, conditions: Mapping[str, Condition]) -> np.ndarray:
    """True for the items that have, in every field named, one of the values given for it."""
    content.refresh()
    mask = np.ones(len(content.state.items), bool)
    for name, condition in conditions.items():
        field = content.field(name, others=(_ITEM,))
        if isinstance(condition, Range):
            mask &= _within(content, field, condition)
        else:
            values = condition if isinstance(condition, list) else [condition]
            mask &= _any_of(content, field, values)
    return mask


def _within(content: ContentIndex, field: str, bounds: Range) -> np.ndarray:
    if not content.is_numeric(field) and (
        field in (_ITEM, TITLE) or content.all_values.has_field(field)
    ):
        raise BadInput(f"`{field}` holds no numbers: give `where` a list of its values instead")
    low = -np.inf if bounds.min is None else bounds.min
    high = np.inf if bounds.max is None else bounds.max
    column = content.column(field)
    return (column >= low) & (column <= high)


def _any_of(content: ContentIndex, field: str, values: list[Scalar]) -> np.ndarray:
    index, count = content.all_values, len(content.state.items)
    if field in (_ITEM, TITLE):
        names = [str(value) for value in values]
        if field == _ITEM:
            found = content.state.items.find(names)
        else:
            found = content.names.titled(names, content.year)
        mask = np.zeros(count, bool)
        mask[found[found >= 0]] = True
        return mask

    tokens = {index.token(field, label(value)) for value in values} - {-1}
    mask = token_sums(index, count, tokens, repeat(1.0)) > 0
    for prose in {frozenset(words) for v in values if (words := labels(field, v)) - {label(v)}}:
        tokens = {index.token(field, word) for word in prose}
        if -1 not in tokens:
            mask |= token_sums(index, count, tokens, repeat(1.0)) == len(tokens)
    if content.is_numeric(field):
        mask |= np.isin(content.column(field), [number(value) for value in values])
    return mask
