"""Changing the store's rating scale and event types."""

import numpy as np

from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.live.tables import NO_EVENTS
from matinee.recommender.schema import limits
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import EventType, Scale
from matinee.service.waits import Waits
from matinee.store.database import Store, StoreSchema
from matinee.streams.validator import EventValidator
from matinee.workers import groups
from matinee.workers.replica import Replica


class SchemaChanges:
    def __init__(
        self, store: Store, replica: Replica, validator: EventValidator, waits: Waits
    ) -> None:
        self._store, self._scales, self._replica = store, store.scales, replica
        self._validator, self._waits = validator, waits

    async def declare(self, scale: Scale | None, types: dict[str, EventType]) -> StoreSchema:
        rules = self._validator.rules
        if len(types := types | rules.types) > limits.EVENT_TYPES:
            raise BadInput(f"there may be at most {limits.EVENT_TYPES} event types")
        # Refused now, as every process would fail on a bad table later.
        EventTypes(ModelConfig(types=types).event_types, rules.scale)
        return await self._validator.declare(scale, types)

    async def rescale(self, scale: Scale) -> int:
        """Returns how many refused ratings were recovered. Stored ones keep their values."""
        await self._waits.settle()
        outside, low, high = 0, np.inf, -np.inf
        async for lines in groups.scan_timelines(self._store, self._replica.serving.state):
            stars = np.concatenate([line["rating"] for line in (NO_EVENTS, *lines.values())])
            outside += int(np.count_nonzero((stars < scale.low) | (stars > scale.high)))
            low, high = np.fmin.reduce(stars, initial=low), np.fmax.reduce(stars, initial=high)
        if outside:
            raise BadInput(
                f"{outside:,} stored ratings are outside {scale}: they run from {low:g} to"
                f" {high:g}, so choose a scale that holds them"
            )
        before = await self._scales.recovered()
        await self._validator.rescale(scale)

        async def finished() -> bool:
            return not await self._scales.former()

        failure = "the scale is changed, but no agent has yet taken in the refused ratings"
        await self._waits.for_job("agents", finished, failure, failure)
        await self._waits.settle()
        return await self._scales.recovered() - before
