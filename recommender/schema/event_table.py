"""Many events as columns: what a file holds, and what the offline commands read."""

from dataclasses import dataclass

import numpy as np

from matinee.recommender.schema.events import Scale

NO_TIME = -1


@dataclass(frozen=True)
class EventTable:
    """One row an event, in the order of the source. Ids and types index the lists of names."""

    user_ids: list[str]
    item_ids: list[str]
    type_names: list[str]
    user: np.ndarray  # int32
    item: np.ndarray  # int32
    type: np.ndarray  # uint8
    rating: np.ndarray  # float32; NaN for an event with no stars
    time: np.ndarray  # int64 Unix milliseconds, or NO_TIME
    scale: Scale
    count: np.ndarray | None = None  # uint16; None if each happened once

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray | slice) -> "EventTable":
        """Those rows, with the same numbering of users, items and types."""
        columns = (self.user, self.item, self.type, self.rating, self.time)
        user, item, kind, rating, time = (column[rows] for column in columns)
        return EventTable(
            self.user_ids,
            self.item_ids,
            self.type_names,
            user,
            item,
            kind,
            rating,
            time,
            self.scale,
            None if self.count is None else self.count[rows],
        )
