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
    mask, has_values = np.ones(len(content.state.items), bool), content.all_values.has_field
    for name, condition in conditions.items():
        field = content.field(name, others=(_ITEM,))
        if not isinstance(condition, Range):
            mask &= _any_of(content, field, condition)
        elif content.is_numeric(field) or not (field in (_ITEM, TITLE) or has_values(field)):
            low = -np.inf if condition.min is None else condition.min
            high = np.inf if condition.max is None else condition.max
            mask &= (content.column(field) >= low) & (content.column(field) <= high)
        else:
            raise BadInput(f"`{field}` holds no numbers: give `where` a list of its values instead")
    return mask


def _any_of(content: ContentIndex, field: str, wanted: Scalar | list[Scalar]) -> np.ndarray:
    values = wanted if isinstance(wanted, list) else [wanted]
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
