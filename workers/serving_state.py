"""What a process answers from: its copy of the store, and the models in use."""

import time
from collections import deque
from dataclasses import dataclass

import msgspec
import numpy as np

from matinee.recommender.content.distance import knn_settings
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.evaluation.experiments import Experiment, Variant
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.predictors import registry
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import ItemList, Query, Ranked
from matinee.recommender.serving.engine import Engine
from matinee.settings import Settings
from matinee.store.database import StoreSchema
from matinee.workers.changes import Change
from matinee.workers.patch_queue import PatchQueue
from matinee.workers.settings import WorkerSettings

# The list methods that need nothing but a user.
VARIANT_METHODS = ("hybrid", "trending", "popular", "content")
PLAIN = Variant(share=1)


@dataclass(frozen=True)
class VariantConfig:
    """How one user's lists are made."""

    variant: str | None
    model: int
    method: str
    diversity: float


class HistoryEntry(msgspec.Struct):
    item: str
    title: str | None
    type: str
    rating: float | None
    timestamp: float


class ServingState:
    def __init__(
        self, applier: RecordApplier, facts: StoreSchema, settings: WorkerSettings
    ) -> None:
        self.applier, self.state, self.facts = applier, applier.state, facts
        self.content = ContentIndex(self.state)
        self.experiment = Experiment(settings.variants)
        self.positions: list[int] = []
        self.patches = PatchQueue(self.state)
        # Kept until every shard's lists reflect them, in case this process takes a shard over.
        self.changes: deque[Change] = deque()
        self.model = 0
        self.engines = {0: Engine(self.state, self.content, None)}
        self.use_models(0, {})

    @property
    def engine(self) -> Engine:
        return self.engines[self.model]

    def use_models(self, current: int, engines: dict[int, Engine]) -> None:
        """Serve these versions. Version 0, which needs no model, always stays."""
        self.engines = {0: self.engines[0]} | engines
        self.model = current if current in self.engines else 0
        self._variant_configs: dict[str | None, VariantConfig] = {
            None: VariantConfig(None, self.model, PLAIN.method, PLAIN.diversity)
        }
        for name, variant in self.experiment.variants.items():
            version = variant.model or self.model
            # Until its model exists, a variant's users get plain lists and count for no variant.
            engine = self.engines.get(version)
            fitted = engine.model.predictors if engine and engine.model else ()
            if engine and variant.method in (*VARIANT_METHODS, *fitted):
                self._variant_configs[name] = VariantConfig(
                    name, version, variant.method, variant.diversity
                )

    def variant_config(self, user: str) -> VariantConfig:
        return self._variant_configs.get(
            self.experiment.variant_of(user), self._variant_configs[None]
        )

    def recommend(self, query: Query) -> ItemList:
        if query.user is None or query.method != PLAIN.method or not self.experiment.variants:
            return self.stamped(self.engine.recommend(query))
        variant_config = self.variant_config(str(query.user))
        query = msgspec.structs.replace(
            query,
            method=variant_config.method,
            diversity=query.diversity or variant_config.diversity,
        )
        ranked = self.engines[variant_config.model].recommend(query)
        return ItemList(
            ranked.items, ranked.source, variant_config.model, time.time(), variant_config.variant
        )

    def stamped(self, ranked: Ranked) -> ItemList:
        return ItemList(ranked.items, ranked.source, self.model, time.time())

    def has_list(self, items: list[int]) -> list[bool]:
        """Which of these items have a stored list: those that are known and not deleted."""
        return (self.state.item_stats["catalogued"][items] | self.state.listable(items)).tolist()

    def entries(self, ids: list[str]) -> dict[str, Item]:
        """The catalogue's entries, for those of these ids that have one."""
        numbers = self.state.items.find(ids).tolist()
        found = (self.state.catalogue[number] for number in numbers if number >= 0)
        return {entry.item: entry for entry in found if entry}

    def withheld_ids(self) -> set[str]:
        withheld = np.flatnonzero(self.state.item_stats["withheld"])
        return {self.state.items.ids[item] for item in withheld.tolist()}

    def number_of(self, item: str) -> int | None:
        """None for an item that neither the catalogue nor a standing event names."""
        number = self.state.items.numbers.get(item)
        stats = None if number is None else self.state.item_stats[number]
        return number if stats is not None and (stats["count"] or stats["edited"]) else None

    def history(self, user: str, n: int) -> tuple[int, list[HistoryEntry]]:
        """How many events stand for the user, and the newest n."""
        state = self.state
        if (number := state.users.numbers.get(user)) is None:
            return 0, []
        events = state.timeline(number)
        return len(events), [
            HistoryEntry(
                state.items.ids[event["item"]],
                known.title if (known := state.catalogue[event["item"]]) else None,
                state.event_types.names[event["type"]],
                None if np.isnan(event["rating"]) else float(str(event["rating"])),
                int(event["time"]) / 1000,
            )
            for event in events[::-1][:n]
        ]


def check_methods(settings: Settings) -> None:
    """Raise `BadInput` at the start for settings that no state could be served with."""
    EventTypes(settings.event_types, settings.first_scale)
    knn_settings(settings)
    usable = [*VARIANT_METHODS, *registry.fitted_names(settings)]
    for name, variant in settings.variants.items():
        if variant.method not in usable:
            raise BadInput(
                f"the variant `{name}` cannot use the method `{variant.method}`: choose from"
                f" {', '.join(usable)}, or add a predictor to `methods`"
            )
