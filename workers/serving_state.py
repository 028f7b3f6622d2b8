"""What a process answers from: the catalogue, its shards or the shared index, and the models."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np

from matinee.recommender.content.distance import knn_settings
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.evaluation.experiments import Experiment, Variant
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.live.missing import Fetched, MissingPeers, MissingRows
from matinee.recommender.live.tables import TRENDING
from matinee.recommender.numeric.top_k import top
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
from matinee.workers.shared_index import SharedIndex

T = TypeVar("T")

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
    count: int


class ServingState:
    def __init__(
        self, applier: RecordApplier, facts: StoreSchema, settings: WorkerSettings
    ) -> None:
        self.applier, self.state, self.facts = applier, applier.state, facts
        self.content = ContentIndex(self.state)
        self.experiment = Experiment(settings.variants)
        self.positions: list[int] = []
        # The shards that it holds, and how often that or `is_loading_shard` has changed.
        self.shards, self.is_loading_shard, self.moves = frozenset[int](), False, 0
        # None while it holds them all.
        self.index: SharedIndex | None = None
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

    async def answer(self, compute: Callable[[], T], users: Sequence[str] | None = None) -> T:
        """Call `compute` with all that it needs from the store, and so perhaps more than once.

        It may read the timelines of `users` or, with None, those that this process holds.
        """
        if not self.index:
            return compute()
        fetched = None if users is None else Fetched(await self.index.fetch_timelines(users))
        rows = np.zeros(0, np.int32)
        while index := self.index:
            try:
                with self.state.answering(fetched):
                    return compute()
            except MissingRows as missing:
                rows = np.union1d(rows, missing.items)
                await index.fetch_rows(rows)
            except MissingPeers as missing:
                assert fetched
                fetched.peers = await index.fetch_peers(missing)
        return compute()

    async def fresh_list(self, query: Query) -> ItemList:
        return await self.answer(partial(self.recommend, query), query.members)

    async def knows_user(self, user: str) -> bool:
        return await self.answer(lambda: len(self.state.timeline_of(user)) > 0, [user])

    async def recent_users(self, n: int) -> list[str]:
        """Those that this process met last or, if it holds only some, trending items' latest."""
        state = self.state
        if not self.index:
            return [state.users.ids[u] for u in np.flatnonzero(state.standing)[::-1][:n].tolist()]
        trending = top(state.trends()[:, TRENDING] + (state.item_stats["count"] > 0) * 1.0, n)
        return [*dict.fromkeys(await self.index.latest_raters(trending))][:n]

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
        state, events = self.state, self.state.timeline_of(user)
        return len(events), [
            HistoryEntry(
                state.items.ids[event["item"]],
                known.title if (known := state.catalogue[event["item"]]) else None,
                state.event_types.names[event["type"]],
                None if np.isnan(event["rating"]) else float(str(event["rating"])),
                int(event["time"]) / 1000,
                max(1, int(event["total"])),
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
