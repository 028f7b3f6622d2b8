"""The service's engine, in the caller's process."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, Unpack

import msgspec
import polars as pl

from matinee.api.arguments import (
    Events,
    FileKeywords,
    FilePath,
    Items,
    QueryKeywords,
    SettingKeywords,
    SimilarKeywords,
    id_text,
    scale_of,
    to_json,
)
from matinee.api.memory_store import LocalSettings, MemoryStore
from matinee.api.records import Sources
from matinee.recommender.predictors import registry
from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.events import DEFAULT_SCALE, FORGET, RATE, Id, Scale
from matinee.recommender.schema.query import (
    ItemList,
    Prediction,
    Query,
    Ranked,
    SimilarQuery,
    Why,
)
from matinee.recommender.serving.engine import LIST_METHODS

_SETTINGS = msgspec.json.Decoder(LocalSettings)
_QUERY, _SIMILAR = msgspec.json.Decoder(Query), msgspec.json.Decoder(SimilarQuery)


class Recommender:
    """Learns from events and makes lists, with no Redis or Kafka.

    Threads may share one: its calls take turns, and a `fit` does not hold up the others.
    """

    def __init__(self, **settings: Unpack[SettingKeywords]) -> None:
        given = {**settings, "scale": scale_of(settings.get("scale"))}
        checked = decode(_SETTINGS, to_json(given))
        registry.fitted_names(checked)
        self._store, self._lock = MemoryStore(checked), threading.Lock()

    def fit(
        self,
        events: Events | None = None,
        items: Items | None = None,
        **reading: Unpack[FileKeywords],
    ) -> Self:
        """Replace all that it knows with these events and items, and train on them.

        Each is a path, a pandas or Polars frame, or dicts. Unless `scale` is given here or as a
        setting, it is inferred from the ratings. After a failure the recommender is as it was.
        """
        store, sources = MemoryStore(self._store.settings), Sources(events, items, reading)
        read = sources.event_lines(store.settings.event_types, store.scale, bool(store.scale))
        scale = read.scale or store.scale or _scale_of_dicts(sources, store)
        store.add(read.lines, sources.item_lines, scale)
        if not store.engine.state.items:
            raise BadInput("there are no events and no items to fit")
        store.retrain()
        with self._lock:
            self._store = store
        return self

    def learn(
        self,
        events: Events | None = None,
        items: Items | None = None,
        **reading: Unpack[FileKeywords],
    ) -> Self:
        """Add events and item patches: all of them, or none if one is bad.

        The next list reflects them, with no training.
        """
        sources = Sources(events, items, reading)
        with self._lock:
            store = self._store
            types, scale = store.settings.event_types, store.engine.state.scale
            read = sources.event_lines(types, scale, bool(store.scale))
            store.add(read.lines, sources.item_lines, read.scale)
        return self

    def retrain(self) -> bool:
        """Train on all that it knows. False if the new model was worse, so the old one stays."""
        with self._lock:
            return self._store.retrain()

    def recommend(self, user: Id | None = None, **query: Unpack[QueryKeywords]) -> ItemList:
        """A list for a user, a group or a visitor."""
        checked = decode(_QUERY, to_json({"user": user, **query}), limits.BODY_BYTES)
        with self._lock:
            if checked.method not in LIST_METHODS:
                self._check_fitted(checked.method)
            return self._list(self._store.engine.recommend(checked))

    def similar(self, item: Id, **query: Unpack[SimilarKeywords]) -> ItemList:
        """The items nearest to this one."""
        checked = decode(_SIMILAR, to_json({"item": item, **query}), limits.BODY_BYTES)
        with self._lock:
            return self._list(self._store.engine.similar(checked))

    def predict(
        self, user: Id | None = None, item: Id | None = None, method: str = "rsvd"
    ) -> Prediction:
        """A predicted rating. With no user, the item's mean."""
        name = None if user is None else id_text(user, "user")
        with self._lock:
            if name:
                self._check_fitted(method)
            return self._store.engine.predict(name, id_text(item, "item"), method)

    def why(self, user: Id, item: Id) -> Why:
        """Why the item is, or is not, on the user's list."""
        with self._lock:
            return self._store.engine.why(id_text(user, "user"), id_text(item, "item"))

    def forget(self, user: Id) -> None:
        """Erase a user's history."""
        self.learn({"type": FORGET, "user": user})

    def save(self, path: FilePath) -> None:
        """Write the settings, events, items and model to one file, replacing it atomically."""
        with self._lock:
            self._store.save(Path(path).expanduser())

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """A recommender that gives the lists of the saved one, and can go on learning."""
        loaded = cls()
        loaded._store = MemoryStore.load(Path(path).expanduser())
        return loaded

    def __repr__(self) -> str:
        store, state = self._store, self._store.engine.state
        counts = f"{state.totals['users']:,} users, {state.totals['events']:,} events"
        return f"<Recommender: {counts}, scale {state.scale}, model {store.version}>"

    def _list(self, ranked: Ranked) -> ItemList:
        store = self._store
        return ItemList(ranked.items, ranked.source, store.version, store.updated / 1000)

    def _check_fitted(self, method: str) -> None:
        """The engine's own advice is for a service."""
        model = self._store.engine.model
        if method not in registry.METHODS or (model and method in model.predictors):
            return
        if method in registry.fitted_names(self._store.settings):
            raise MatineeError(f"`{method}` needs a trained model: call `fit` or `retrain`")
        raise BadInput(f'`{method}` is not fitted: use Recommender(methods=["{method}"])')


def _scale_of_dicts(sources: Sources, store: MemoryStore) -> Scale | None:
    """If a rating is off the default scale, the one that a frame of the ratings would get."""
    rows: list[Any] = [each for each in sources.events if isinstance(each, Mapping)]
    values = msgspec.json.decode(
        to_json([row.get("rating") for row in rows if row.get("type") in (None, RATE)])
    )
    ratings = [float(value) for value in values if type(value) in (int, float)]
    if all(DEFAULT_SCALE.low <= rating <= DEFAULT_SCALE.high for rating in ratings):
        return None
    frame = pl.DataFrame({"rating": ratings}).with_row_index("user").with_columns(item=0)
    try:
        return Sources(frame, None, {}).event_lines(store.settings.event_types, None, False).scale
    except BadInput:
        # The scale is in doubt, so the first rating outside the default one is refused.
        return None
