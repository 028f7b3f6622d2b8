"""Making the stored lists of many users or items at once."""

from collections import defaultdict

import numpy as np

from recommender.content.similar import SOURCES, similar_lists
from recommender.query import Entry, ItemList, Query
from store.keys import Keys
from store.lists import Write
from workers.view import Recipe, View


class Renderer:
    def __init__(self, view: View, keys: Keys, size: int) -> None:
        self._view, self._keys, self._size = view, keys, size

    def user_lists(self, users: list[int], now: float) -> list[Write]:
        """In the users' order. A user with no history has no list, and reads the trending one."""
        view, state = self._view, self._view.state
        made: dict[int, ItemList] = {}
        groups: defaultdict[Recipe, list[int]] = defaultdict(list)
        standing, ids = state.standing, state.users.ids
        for user in users:
            if standing[user]:
                groups[view.recipe(ids[user])].append(user)
        for recipe, group in groups.items():
            items, scores, sources = view.engines[recipe.model].lists(
                np.array(group, np.int32), self._size, recipe.method, recipe.diversity
            )
            for user, own, own_scores, source in zip(
                group, items.tolist(), scores.tolist(), sources, strict=True
            ):
                entries = self._entries(own, own_scores, [None] * len(own))
                made[user] = ItemList(entries, source, recipe.model, now, recipe.variant)
        return [self._write(self._keys.user_lists, ids[user], made.get(user)) for user in users]

    def item_lists(self, items: list[int], now: float) -> list[Write]:
        if not items:
            return []
        view, ids = self._view, self._view.state.items.ids
        numbers, exists = np.array(items, np.int32), view.has_list(items)
        *columns, sources = similar_lists(view.content, numbers, self._size)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [
            self._write(
                self._keys.item_lists,
                ids[item],
                ItemList(self._entries(*row), SOURCES[source], view.model, now) if there else None,
            )
            for item, there, row, source in zip(items, exists, rows, sources, strict=True)
        ]

    def trending(self, now: float) -> Write:
        made = self._view.recommend(Query(n=self._size, method="trending"))
        made.updated = now
        return self._keys.trending, self._position(0), made

    def _entries(self, items: list[int], scores: list[float], similarities: list) -> list[Entry]:
        ids, catalogue = self._view.state.items.ids, self._view.state.catalogue
        return [
            Entry(ids[item], score, known.title if (known := catalogue[item]) else None, similarity)
            for item, score, similarity in zip(items, scores, similarities, strict=True)
            if item >= 0
        ]

    def _write(self, prefix: bytes, name: str, made: ItemList | None) -> Write:
        encoded = name.encode()
        return prefix + encoded, self._position(self._keys.shard(encoded)), made

    def _position(self, shard: int) -> int:
        """Rises with the shard's events and with the catalogue's changes."""
        return self._view.positions[shard] + self._view.positions[-1]
