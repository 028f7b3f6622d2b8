"""Compiling this package's kernels, or loading them, before the first query needs them."""

import numpy as np

from recommender.content.index import ContentIndex
from recommender.content.methods import by_user_item_knn
from recommender.content.nearest import candidates
from recommender.content.scores import bag_of_items
from recommender.content.search import find_titles
from recommender.content.similar import similar
from recommender.events import DEFAULT_SCALE
from recommender.items import Item
from recommender.live.state import State
from recommender.query import Query
from recommender.tuning import Tuning


def warm_up() -> None:
    state = State(Tuning(), DEFAULT_SCALE)
    state.put_items([Item("a", "A", 2000), Item("b", "B", 2001)])
    content = ContentIndex(state)
    similar(content, "a", 1)
    bag = bag_of_items(content.values, np.array([0]), np.ones(1))
    candidates(content.values.vectors, state.item_stats, *bag, 1, 1)
    by_user_item_knn(content, Query(user="u", like="a"), [])
    find_titles(content, "a", 1)
