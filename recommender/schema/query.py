"""The one query that HTTP, the lookup agent and the command line share, and its answers."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from matinee.recommender.schema import limits
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import Id
from matinee.recommender.schema.items import Scalar

Share = Annotated[float, Meta(ge=0, le=1)]
Length = Annotated[int, Meta(ge=1, le=limits.LIST_LENGTH)]
Offset = Annotated[int, Meta(ge=0, le=limits.OFFSET)]
Preference = Annotated[float, Meta(ge=-1e6, le=1e6)]
SimilarBy = Literal["hybrid", "ratings", "content"]


class Range(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Both ends are included."""

    min: float | None = None
    max: float | None = None


Condition = Scalar | list[Scalar] | Range


class Query(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A request for a list. Every field is optional."""

    user: Id | None = None
    users: Annotated[list[Id], Meta(max_length=limits.GROUP_SIZE)] = []
    ratings: Annotated[dict[str, float], Meta(max_length=limits.VISITOR_RATINGS)] = {}
    prefer: dict[str, dict[str, Preference]] = {}
    like: Id | None = None
    where: dict[str, Condition] = {}
    exclude: Annotated[list[Id], Meta(max_length=limits.EXCLUDED_ITEMS)] = []
    n: Length = 10
    offset: Offset = 0
    method: str = "hybrid"
    diversity: Share = 0.0
    explore: Share = 0.0
    explain: bool = False

    def __post_init__(self) -> None:
        if self.user is not None and self.users:
            raise BadInput("give `user` or `users`, not both")

    @property
    def members(self) -> list[str]:
        """The users whom the list is for: none, one or a group."""
        users = self.users if self.user is None else [self.user]
        return list(dict.fromkeys(map(str, users)))


class SimilarQuery(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A request for an item's nearest. `attributes` limits content to those."""

    item: Annotated[str, Meta(min_length=1, max_length=limits.ID_BYTES)] | int
    by: SimilarBy = "hybrid"
    attributes: list[str] = []
    where: dict[str, Condition] = {}
    exclude: Annotated[list[Id], Meta(max_length=limits.EXCLUDED_ITEMS)] = []
    n: Length = 10
    offset: Offset = 0


class Reason(msgspec.Struct, omit_defaults=True):
    """One part of a score. `item` is the user's own item behind it, where there is one."""

    signal: str
    contribution: float
    item: str | None = None
    title: str | None = None
    rating: float | None = None


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    item: str
    score: float
    title: str | None
    similarity: float | None = None
    because: list[Reason] | None = None


class Ranked(msgspec.Struct):
    """Entries, best first, and what chose them."""

    items: list[Entry]
    source: str


class ItemList(msgspec.Struct, omit_defaults=True):
    """A list as users get it. `model` is 0 until the first model is trained."""

    items: list[Entry]
    source: str
    model: int
    updated: float
    variant: str | None = None
    id: Id | None = None


class Prediction(msgspec.Struct):
    """`fallback` is true when the method did not know the user or the item."""

    rating: float
    method: str
    fallback: bool


class Why(msgspec.Struct, omit_defaults=True):
    """Where an item stands for a user, and why."""

    verdict: Literal["listed", "ranked", "rated", "hidden", "unknown", "not-a-candidate"]
    detail: str
    rank: int | None = None
    score: float | None = None
    because: list[Reason] | None = None
