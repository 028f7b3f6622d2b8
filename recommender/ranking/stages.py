"""What a member of each stage must be. Its package's `__init__` lists the members."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

from matinee.recommender.ranking.context import RequestContext
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.schema.query import Query

# Items, best first, and how many of those that are still open to take.
Offer = tuple[np.ndarray, int]


class CandidateSource(Protocol):
    def __call__(self, ranker: Ranker, user: UserEvidence, found: int, /) -> Iterable[Offer]:
        """`found` is how many candidates the sources before it gave."""


class Scope(IntEnum):
    CANDIDATE = 0
    # The same for every candidate: it tells the model which of the others to trust.
    USER = 1
    # It always has its default weight, so training cannot undo what a user has said outright.
    FIXED = 2


class Feature(NamedTuple):
    # A stored model lists these names. Rename a feature when its meaning changes.
    name: str
    # What explanations and the dashboard call it, together with others of its kind.
    signal: str
    # Its weight until a model is trained.
    default: float = 0.0
    # If not 0, the feature is ln(1 + value / floor).
    floor: float = 0.0
    # Whether it is 0 for an item that has nothing to do with the user.
    personal: bool = False


class FeatureSet(NamedTuple):
    """What one kind of ranking model reads. Its rows are in the order of their scopes."""

    defaults: np.ndarray  # float32
    # Where the rows of Scope.USER start, and where those of Scope.FIXED do.
    first_user: int
    learned: int


@dataclass(slots=True)
class Candidates:
    """What is being described. `columns` are the `items`, and after them the user's seeds."""

    ranker: Ranker
    user: UserEvidence
    items: np.ndarray
    columns: np.ndarray
    # [taste, item], from `Ranker.content_fit`.
    content_fit: np.ndarray
    # The rows of each group that has had its turn.
    rows: dict[object, np.ndarray] = field(default_factory=dict)


class FeatureGroup(Protocol):
    SCOPE: Scope

    @property
    def FEATURES(self) -> Sequence[Feature]: ...

    def fill(self, rows: np.ndarray, candidates: Candidates) -> None:
        """`rows` is float32 [feature, column] at zero, with spare columns at its end."""


class Listing(NamedTuple):
    """Best first."""

    items: np.ndarray
    scores: np.ndarray

    def part(self, places: slice | np.ndarray) -> "Listing":
        return Listing(self.items[places], self.scores[places])


class Reranker(Protocol):
    # What explanations call its change to a score.
    SIGNAL: str

    def depth(self, query: Query) -> int:
        """The fewest entries that it needs to see, or 0 if the query does not ask for it."""

    def rerank(self, ranker: Ranker, request: RequestContext, listing: Listing, n: int) -> Listing:
        """At least the first n. It must build from the top, so that pages agree with one list."""
