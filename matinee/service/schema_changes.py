"""Changing the store's rating scale and event types."""

import numpy as np

from matinee.recommender.live.event_types import EventTypes
from matinee.recommender.schema import limits
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import EventType, Scale
from matinee.service.waits import Waits
from matinee.store.database import StoreSchema
from matinee.store.scale import Scales
from matinee.streams.validator import EventValidator
from matinee.workers.replica import Replica


class SchemaChanges:
    def __init__(
        self, scales: Scales, replica: Replica, validator: EventValidator, waits: Waits
    ) -> None:
        self._scales, self._replica = scales, replica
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
        stars = self._replica.serving.state.stars()[2]
        if outside := np.count_nonzero((stars < scale.low) | (stars > scale.high)):
            raise BadInput(
                f"{outside:,} stored ratings are outside {scale}: they run from {stars.min():g} to"
                f" {stars.max():g}, so choose a scale that holds them"
            )
        before = await self._scales.recovered()
        await self._validator.rescale(scale)

        async def finished() -> bool:
            return not await self._scales.former()

        failure = "the scale is changed, but no agent has yet taken in the refused ratings"
        await self._waits.for_job("agents", finished, failure, failure)
        await self._waits.settle()
        return await self._scales.recovered() - before
