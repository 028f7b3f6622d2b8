"""Experiments: who gets which variant, and whether the variants' hit rates differ.

A user's events are not independent, so errors are clustered by user. With user u's events n_u and
hits h_u, over U users: rate r = Σh/Σn, and Var(r) = U/(U−1) · Σ(h_u − r·n_u)² / (Σn)².
"""

import hashlib
import math
from statistics import NormalDist
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from matinee.recommender.schema.query import Share

# Below these the normal approximation is poor.
MIN_USERS, MIN_HITS = 30, 10
SIGNIFICANCE = 0.05


class Variant(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    share: Annotated[float, Meta(gt=0, le=1e9)]
    method: str = "hybrid"
    # A kept model's version; by default, the one in use.
    model: int | None = None
    diversity: Share = 0.0


class Experiment:
    def __init__(self, variants: dict[str, Variant]) -> None:
        self.variants = variants
        # Any change to the variants starts the counts afresh.
        self._stamp = hashlib.sha256(msgspec.json.encode(variants, order="sorted")).hexdigest()[:12]
        total, bound = sum(variant.share for variant in variants.values()), 0.0
        self._bounds = [
            (bound := bound + variants[name].share / total, name) for name in sorted(variants)
        ]

    def variant_of(self, user: str) -> str | None:
        """The same in every process, and after every restart."""
        if not self.variants:
            return None
        digest = hashlib.blake2b(user.encode(), digest_size=6, person=b"variant").digest()
        draw = int.from_bytes(digest) / 2**48
        return next((name for bound, name in self._bounds if draw < bound), self._bounds[-1][1])

    def trial(self, variant: str | None) -> str:
        """The name that the variant's counts are kept under; empty outside the experiment."""
        return f"{self._stamp}:{variant}" if variant in self.variants else ""


class Observation(msgspec.Struct):
    """A like or purchase: was its item on the user's list, and on trending, just before?"""

    user: str
    trial: str
    hit: bool
    trending_hit: bool


class VariantCounts(msgspec.Struct):
    """Sums over one variant's users."""

    users: int = 0
    events: int = 0
    hits: int = 0
    events_squared: int = 0
    hits_squared: int = 0
    hits_by_events: int = 0

    @property
    def enough(self) -> bool:
        return self.users >= MIN_USERS and self.hits >= MIN_HITS

    @property
    def rate(self) -> float:
        return self.hits / self.events

    @property
    def variance(self) -> float:
        rate = self.rate
        spread = self.hits_squared - 2 * rate * self.hits_by_events + rate**2 * self.events_squared
        return max(spread, 0) * self.users / (self.users - 1) / self.events**2


class Result(msgspec.Struct):
    """`low` and `high` bound a 95% interval. The verdict is against the first variant."""

    variant: str
    settings: Variant
    users: int
    events: int
    hit_rate: float | None
    low: float | None
    high: float | None
    verdict: Literal["control", "better", "worse", "no clear difference", "too little data"]


def results(variants: dict[str, Variant], counts: list[VariantCounts]) -> list[Result]:
    found = []
    for index, ((name, variant), own) in enumerate(zip(variants.items(), counts, strict=True)):
        rate = own.rate if own.events else None
        result = Result(name, variant, own.users, own.events, rate, None, None, "too little data")
        found.append(result)
        if not own.enough:
            continue
        margin = _quantile(1) * math.sqrt(own.variance)
        result.low, result.high = max(0.0, own.rate - margin), min(1.0, own.rate + margin)
        if index == 0:
            result.verdict = "control"
        elif counts[0].enough:
            gain = own.rate - counts[0].rate
            noise = _quantile(len(counts) - 1) * math.sqrt(own.variance + counts[0].variance)
            result.verdict = (
                "no clear difference" if abs(gain) <= noise else "better" if gain > 0 else "worse"
            )
    return found


def _quantile(comparisons: int) -> float:
    """Two-sided, with Bonferroni's correction."""
    return NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / comparisons)
