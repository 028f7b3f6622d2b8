"""Variants, live quality, and the statistics behind the verdicts."""

import json

import numpy as np
import pytest

from dev.service import Service
from matinee.recommender.evaluation.experiments import Experiment, Variant, VariantCounts, results
from tests.service.support import ids, rating, small_world, stored

VARIANTS = {"a": Variant(1), "b": Variant(1)}


def simulated(rng, rate, users=400):
    """Users who differ widely in how active and how easily pleased they are."""
    events = 1 + rng.geometric(0.1, users)
    hits = rng.binomial(events, rng.beta(rate, 1 - rate, users))
    sums = (events, hits, events**2, hits**2, hits * events)
    return VariantCounts(users, *(int(values.sum()) for values in sums))


@pytest.mark.parametrize(
    ("other", "verdict", "least", "most"),
    [(0.2, "no clear difference", 0.93, 0.97), (0.35, "better", 0.9, 1)],
)
def test_equal_variants_are_not_called_different_and_unequal_ones_are(other, verdict, least, most):
    rng = np.random.default_rng(0)
    found = [results(VARIANTS, [simulated(rng, 0.2), simulated(rng, other)]) for _ in range(1000)]
    assert least <= np.mean([pair[1].verdict == verdict for pair in found]) <= most
    assert 0.92 <= np.mean([pair[0].low <= 0.2 <= pair[0].high for pair in found]) <= 0.97


def test_users_are_split_by_the_shares():
    experiment = Experiment({"a": Variant(90), "b": Variant(10)})
    assert (
        0.09 < np.mean([experiment.variant_of(str(user)) == "b" for user in range(10_000)]) < 0.11
    )


def test_each_user_keeps_a_variant_and_hits_are_counted_for_it():
    variants = {"control": {"share": 1}, "plain": {"share": 1, "method": "popular"}}
    experiment = Experiment({name: Variant(**fields) for name, fields in variants.items()})
    with Service(auto_retrain=False, variants=variants, quality_samples=1e6) as service:
        catalogue, events = small_world()
        service.post("/v1/items", catalogue)
        service.post("/v1/events", events, wait=True)
        assert service.run("experiments").stdout.count("too little data") == 2

        likes = []
        for user in (f"u{number}" for number in range(90)):
            found, variant = stored(service, f"recs:{user}"), experiment.variant_of(user)
            fresh = service.get("/v1/recommendations", user=user, n=20)
            assert found["variant"] == fresh["variant"] == variant
            assert found["source"] == fresh["source"] == variants[variant].get("method", "hybrid")
            assert ids(found) == ids(fresh)
            missed = variant == "plain" and int(user[1:]) % 2
            likes.append(rating(user, "unlisted" if missed else ids(found)[0], 5))
        service.post("/v1/events", likes, wait=True)
        service.post("/v1/events", [*likes, rating("u0", "disliked", 1)], wait=True)

        hours = service.get("/v1/quality")["hours"]
        assert sum(hour["events"] for hour in hours) == 90
        assert sum(hour["hits"] for hour in hours) == sum(e["item"] != "unlisted" for e in likes)
        control, plain = json.loads(service.run("experiments", "--json").stdout)["variants"]
        assert (control["hit_rate"], control["users"] + plain["users"]) == (1, 90)
        assert plain["verdict"] == "worse"
        assert plain["low"] < plain["hit_rate"] < plain["high"] < 1
