"""Compiling this package's kernels, or loading them, before the first query needs them."""

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.methods import by_user_item_knn
from matinee.recommender.content.nearest import candidates
from matinee.recommender.content.scores import sum_of_items
from matinee.recommender.content.search import find_titles
from matinee.recommender.content.similar import similar
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Query


def warm_up() -> None:
    state = State(ModelConfig(), DEFAULT_SCALE)
    state.put_items([Item("a", "A", 2000), Item("b", "B", 2001)])
    content = ContentIndex(state)
    similar(content, "a", 1)
    query = sum_of_items(content.values, np.array([0]), np.ones(1))
    candidates(content.values.vectors, state.item_stats, *query, 1)
    by_user_item_knn(content, Query(user="u", like="a"), [])
    find_titles(content, "a", 1)
