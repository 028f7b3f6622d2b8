"""The table of event types, as columns that fill in a record's rank and weight."""

import numpy as np

from matinee.recommender.live.codec import LINK, type_code
from matinee.recommender.live.tables import FORGET_RANK, LINK_RANK, MERGE_RANK, UNRATE_RANK
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import (
    COMMANDS,
    DISLIKE_SHARE,
    LIKED_WEIGHT,
    EventType,
    Scale,
)


class EventTypes:
    """A RECORD's `type` is a position in `names`."""

    def __init__(self, types: dict[str, EventType], scale: Scale) -> None:
        self.scale = scale
        self.names = [*types, *COMMANDS, LINK]
        kinds = list(types.values())
        ranks = np.unique([kind.rank for kind in kinds], return_inverse=True)[1] + 1
        commands = UNRATE_RANK, FORGET_RANK, MERGE_RANK, LINK_RANK
        self.ranks = np.array([*ranks, *commands], np.int8)
        self.by_code = np.full(2**16, -1, np.int16)
        for number, name in enumerate(self.names):
            if self.by_code[type_code(name)] >= 0:
                other = self.names[self.by_code[type_code(name)]]
                raise BadInput(f"the event types {name!r} and {other!r} share a code: rename one")
            self.by_code[type_code(name)] = number
        self.takes_off = np.array([kind.takes_off for kind in kinds] + [False] * len(commands))
        # Whether the weight says how much the user liked the item, and not how sure a sign it is.
        opinions = [isinstance(kind.weight, str) for kind in kinds]
        self.opinions = np.array(opinions + [False] * len(commands))
        # A newer opinion replaces an older one, and so does any event of its rank.
        self._adds_up = (self.ranks > 0) & ~np.isin(self.ranks, self.ranks[self.opinions])
        self.lowest_weight = lowest = self.weight_of_stars(np.array(scale.low)).item()
        self.dislike_below = self.opinions * (lowest + (DISLIKE_SHARE - 1e-4) * (1 - lowest))
        named = {"rating": np.nan, "lowest": lowest}
        weights = [named[k.weight] if isinstance(k.weight, str) else k.weight for k in kinds]
        self._weights = np.array(weights + [0.0] * len(commands), np.float32)

    def number(self, name: str) -> int:
        if name not in self.names[:-1]:
            raise BadInput(f"unknown type {name!r}; the types are {', '.join(self.names[:-1])}")
        return self.names.index(name)

    def weight_of_stars(self, ratings: np.ndarray) -> np.ndarray:
        """Ratings as shares of the top of the scale, counted from its bottom if that is below 0."""
        zero = min(self.scale.low, 0)
        return (ratings.astype(np.float64) - zero) / (self.scale.high - zero)

    def show_interest(self, records: np.ndarray) -> np.ndarray:
        """Which are events of some weight, other than a poor rating or a dislike."""
        return records["weight"] >= np.where(self.opinions[records["type"]], LIKED_WEIGHT, 1e-6)

    def complete(self, records: np.ndarray) -> None:
        """Fill in `rank` and `weight` from `type` and `rating`, and set `count` to suit."""
        records["count"] = np.maximum(records["count"], 1) * self._adds_up[records["type"]]
        records["rank"] = self.ranks[records["type"]]
        fixed = self._weights[records["type"]]
        by_stars = np.nan_to_num(self.weight_of_stars(records["rating"]), nan=1.0)
        records["weight"] = np.where(np.isnan(fixed), by_stars, fixed)
