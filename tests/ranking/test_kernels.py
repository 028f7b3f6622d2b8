"""Each fast kernel beside a plain NumPy twin."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.learning.network import gradients
from matinee.recommender.live.tables import ONE
from matinee.recommender.numeric.top_k import top, top_unsorted
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking import seeds, top_trending
from matinee.recommender.ranking.candidates import choose
from matinee.recommender.ranking.model import logits
from tests.ranking.worlds import MINUTE, START, World, films, genre_of


def described(world, user="fan-5"):
    ranker, number = world.engine.ranker, world.state.users.numbers[user]
    ranker.refresh()
    reading = ranker.read(world.state.timeline(number))
    items = choose(ranker, reading)
    return reading.seeds, items, f.describe(ranker, reading, items)


def test_the_network_and_its_contributions(shared, outcome):
    ranking_model, (_, items, x) = outcome.model.ranking_model, described(shared)
    found, x = logits(ranking_model, x, len(items)), x[:, : len(items)]
    units = np.maximum(ranking_model.hidden @ x[: f.LEARNED] + ranking_model.bias[:, None], 0)
    assert units.any()
    np.testing.assert_allclose(
        found, ranking_model.linear @ x + ranking_model.output @ units, atol=1e-4
    )
    parts = ranking_model.contributions(x, x[:, 0])
    np.testing.assert_allclose(parts.sum(axis=0), found - found[0], atol=1e-4)


def test_evidence_and_content_features(events):
    world = World(events, films(200), attribute_weights={"title": 0})
    (events, weights), items, x = described(world)
    state, stats = world.state, world.state.item_stats
    evidence = np.zeros(len(stats))
    for seed, weight in zip(events["item"], weights[:, seeds.MEDIUM], strict=True):
        row, count = state.row(int(seed)), stats["count"][seed]
        evidence[row["item"]] += (
            weight * row["sum"] * count / stats["squares"][seed] / (count + 2) ** 0.6
        )
    logged = np.log1p(evidence[items] / 0.02)
    np.testing.assert_allclose(
        x[f.NAMES.index("near recent items"), : len(items)], logged, atol=0.015
    )
    typical = state.totals["trusted_interest"] / state.totals["activity"] * ONE
    trend = np.log1p(state.trends()[items, 1] / typical / 0.1)
    np.testing.assert_allclose(
        x[f.NAMES.index("interest over 3 active days"), : len(items)], trend, atol=0.01
    )

    genres = np.unique([genre_of(name) for name in state.items.ids], return_inverse=True)[1]
    taste = np.bincount(genres[events["item"]], weights[:, seeds.LONG], 4)
    np.testing.assert_allclose(
        x[f.NAMES.index("attributes like all"), : len(items)],
        (taste / np.linalg.norm(taste))[genres[items]],
        atol=1e-5,
    )


def test_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    parameters = [random.normal(size=shape) for shape in ((5, 1), (5, 4), (1, 4), (4, 1))]
    x, offsets, targets = (
        random.normal(size=(6, 3, 5)),
        random.normal(size=(6, 3)),
        random.random((6, 3)),
    )

    def loss(linear, hidden, bias, output):
        z = (x @ linear + np.maximum(x @ hidden + bias, 0) @ output)[:, :, 0] + offsets
        return np.mean((targets * (np.log(np.exp(z).sum(axis=1))[:, None] - z)).sum(axis=1))

    for index, slope in enumerate(gradients(parameters, x, offsets, targets)):
        step, moved = random.normal(size=slope.shape) * 1e-7, list(parameters)
        moved[index] = parameters[index] + step
        assert loss(*moved) - loss(*parameters) == pytest.approx((slope * step).sum(), rel=1e-3)


change = st.tuples(st.integers(0, 2), st.integers(0, 299), st.sampled_from([4, "unrate", "forget"]))


@settings(max_examples=60, derandomize=True)
@given(st.sampled_from([5, 256, 290]), st.lists(st.lists(change, max_size=6), max_size=10))
def test_the_top_trending_stay_exact_as_events_come_and_go(items, batches):
    world = World([(f"u{n % 7}", str(n % items), 4, START + n * MINUTE) for n in range(400)])
    kept = top_trending.TopTrending(world.state)
    for batch in batches:
        world.add([(f"u{user}", str(item), what, world.clock + 1) for user, item, what in batch])
        kept.refresh()
        for found, span in zip(kept.lists, top_trending.SPANS, strict=True):
            stats = world.state.item_stats
            keys = top_trending.trend_keys(world.state.tables, span)
            best = np.sort(keys[stats["count"] > 0])[::-1][:256]
            assert keys[found].tolist() == best.tolist()
            assert (np.diff(world.state.trends()[found, span]) <= 0).all()


WARM = """
import gc
import numpy as np
from numba.core.registry import CPUDispatcher
from matinee.recommender.learning import train
from matinee.recommender.schema.query import SimilarQuery
from matinee.recommender.serving.warmup import warm_up, warm_up_training
from worlds import World, fans, film, films

def compiled():
    kernels = [each for each in gc.get_objects() if isinstance(each, CPUDispatcher)]
    ours = [each for each in kernels if each.signatures and "recommender" in each.__module__]
    return {(each.__module__, each.__name__, len(each.signatures)) for each in ours}

def serve(model):
    world = World(fans(100), [*films(20), film("new", "drama")], model)
    for who in ({"user": "fan-2"}, {"users": ["fan-1", "fan-2"]}, {"ratings": {"new": 5}}, {}):
        for more in ({}, {"like": "drama-1"}, {"where": {"year": 2000}}, {"n": 1000}):
            world.ask(explain=True, diversity=0.5, explore=0.5, **who, **more)
    for by in "hybrid", "ratings", "content":
        world.engine.similar(SimilarQuery("drama-1", by, exclude=["drama-2"]))
    world.engine.similar_lists(np.arange(5, dtype=np.int32), 20)
    world.ask(prefer={"genres": {"drama": 1}})
    world.rate("ann", ["drama-1"])
    world.engine.why("ann", "drama-2")
    world.engine.predict(None, "new", "svd")
    return world

warm_up()
before = compiled()
world = serve(None)
assert compiled() == before, compiled() - before
warm_up_training()
before = compiled()
serve(train(world.state, None).model).engine.predict("ann", "drama-2", "coclustering")
assert compiled() == before, compiled() - before
"""


def test_nothing_compiles_after_warming_up():
    subprocess.run([sys.executable, "-c", WARM], check=True, cwd=Path(__file__).parent)


@given(st.lists(st.integers(0, 12), max_size=60), st.integers(0, 70))
def test_the_unsorted_top_is_the_sorted_one(values, k):
    scores = np.array(values, float)
    assert top_unsorted(scores, k).tolist() == sorted(top(scores, k).tolist())
