"""Making the stored lists of many users or items at once."""

from collections import defaultdict

import numpy as np

from matinee.recommender.ranking.similar_items import SOURCES
from matinee.recommender.schema.query import Entry, ItemList, Query
from matinee.store.keys import Keys
from matinee.store.lists import Write
from matinee.workers.serving_state import ServingState, VariantConfig


class ListBuilder:
    def __init__(self, serving: ServingState, keys: Keys, size: int) -> None:
        self._serving, self._keys, self._size = serving, keys, size

    def user_lists(self, users: list[int], now: float) -> list[Write]:
        """In the users' order. A user with no history has no list, and reads the trending one."""
        serving, state = self._serving, self._serving.state
        made: dict[int, ItemList] = {}
        groups: defaultdict[VariantConfig, list[int]] = defaultdict(list)
        standing, ids = state.standing, state.users.ids
        for user in users:
            if standing[user]:
                groups[serving.variant_config(ids[user])].append(user)
        for variant_config, group in groups.items():
            items, scores, sources = serving.engines[variant_config.model].lists(
                np.array(group, np.int32),
                self._size,
                variant_config.method,
                variant_config.diversity,
            )
            for user, own, own_scores, source in zip(
                group, items.tolist(), scores.tolist(), sources, strict=True
            ):
                entries = self._entries(own, own_scores, [None] * len(own))
                made[user] = ItemList(
                    entries, source, variant_config.model, now, variant_config.variant
                )
        return [self._write(self._keys.user_lists, ids[user], made.get(user)) for user in users]

    def item_lists(self, items: list[int], now: float) -> list[Write]:
        if not items:
            return []
        serving, ids = self._serving, self._serving.state.items.ids
        numbers, exists = np.array(items, np.int32), serving.has_list(items)
        *columns, sources = serving.engine.similar_lists(numbers, self._size)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [
            self._write(
                self._keys.item_lists,
                ids[item],
                ItemList(self._entries(*row), SOURCES[source], serving.model, now)
                if there
                else None,
            )
            for item, there, row, source in zip(items, exists, rows, sources, strict=True)
        ]

    def trending(self, now: float) -> Write:
        """The list of a user with no history."""
        made = self._serving.recommend(Query(n=self._size))
        made.updated = now
        return self._keys.trending, self._position(0), made

    def _entries(self, items: list[int], scores: list[float], similarities: list) -> list[Entry]:
        ids, catalogue = self._serving.state.items.ids, self._serving.state.catalogue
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
        return self._serving.positions[shard] + self._serving.positions[-1]
