"""The `text_model` setting: giving items a vector for their text, through the items topic."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from functools import partial

import numpy as np

from matinee.recommender.schema import limits
from matinee.recommender.schema.items import Item, ItemPatch
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.text_model import VECTOR, TextModel, text_of
from matinee.workers.replica import Replica

_AT_ONCE, _PAUSE_SECONDS = 64, 0.5


class Embedder:
    """Every agent runs one, and that of the first shard does the work."""

    def __init__(
        self,
        store: Store,
        replica: Replica,
        model: TextModel,
        publish: Callable[[list[ItemPatch]], Awaitable[object]],
    ) -> None:
        self._store, self._replica, self._model, self._publish = store, replica, model, publish

    async def run(self) -> None:
        done = 0, 0
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            state = self._replica.serving.state
            if 0 not in self._replica.shards or done == (reached := (id(state), state.edits)):
                continue
            since = done[1] if done[0] == id(state) else 0
            edited = np.flatnonzero(state.item_stats["edited"] > since).tolist()
            for start in range(0, len(edited), _AT_ONCE):
                entries = [
                    own for n in edited[start : start + _AT_ONCE] if (own := state.catalogue[n])
                ]
                await with_retries(partial(self._embed, entries))
            done = reached

    async def _embed(self, entries: list[Item]) -> None:
        ids, texts = [entry.item for entry in entries], self._store.embedded_texts
        digests, wanted = {}, {}
        for entry, old in zip(entries, await texts.get(ids) if ids else (), strict=True):
            text, has_one = text_of(entry), VECTOR in entry.vectors
            new = hashlib.blake2b(f"{self._model.name} {text}".encode(), digest_size=8).digest()
            has_room = has_one or len(entry.vectors) < limits.VECTORS_PER_ITEM
            if has_room and (has_one != bool(text) or (text and new != old)):
                digests[entry.item], wanted[entry.item] = new, text
        if not wanted:
            return
        vectors = await asyncio.to_thread(self._model.embed, list(wanted.values()))
        patches = [
            ItemPatch(item, vectors={VECTOR: vector if text else None})
            for (item, text), vector in zip(wanted.items(), vectors, strict=True)
        ]
        await self._publish(patches)
        await texts.put(digests)
