"""The same questions for every predictor."""

import io
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from matinee.recommender.comparison import jobs
from matinee.recommender.comparison.data import last_quarter
from matinee.recommender.live.state import State
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import RatingHistory
from matinee.recommender.predictors.grouping import timelines
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import Scale
from tests.predictors.samples import loaded, planted, rmse, scorer_of, served, settings

TRAIN, TEST = last_quarter(planted())
ITEMS = np.arange(TRAIN.n_items)
HISTORY = timelines(TRAIN).history(3)
NOBODY = RatingHistory(*(column[:0] for column in HISTORY))
every_method = pytest.mark.parametrize("name", registry.METHODS)


@cache
def fitted(name):
    return registry.fit(name, TRAIN, settings(name))


def scorer(name):
    return loaded(name, fitted(name).arrays, TRAIN)


@every_method
def test_recovers_the_planted_pattern(name):
    # A mean over nearly all of the user's own ratings cannot tell items apart, so narrow it.
    narrowed = {"k": 5} if "k" in settings(name).__struct_fields__ else {}
    error = rmse(served(scorer_of(name, TRAIN, **narrowed), TRAIN, TEST), TEST)
    # The cosine of raw item vectors mostly measures who rated both, which is random here.
    assert error < (0.95 if name == "item-knn" else 0.9) * rmse(TRAIN.mean, TEST)


@pytest.mark.parametrize("name", ["svd", "svdpp", "coclustering", "nmf", "baseline"])
def test_folding_in_is_about_as_good_as_the_fit(name):
    offline = rmse(jobs.predictions(fitted(name).estimate, TEST), TEST)
    assert rmse(served(scorer(name), TRAIN, TEST), TEST) < 1.03 * offline


@every_method
def test_repeats_itself_and_survives_saving(name):
    saved = io.BytesIO()
    np.savez(saved, **registry.train(name, TRAIN, ModelConfig()))
    saved.seek(0)
    again = loaded(name, dict(np.load(saved, allow_pickle=False)), TRAIN)
    assert np.array_equal(again.predict(HISTORY, ITEMS)[0], scorer(name).predict(HISTORY, ITEMS)[0])


@every_method
def test_publishes_nothing_that_grows_with_the_users(name):
    fewer = registry.train(name, planted(users=40), ModelConfig())
    assert {k: a.shape for k, a in fewer.items()} == {
        k: a.shape for k, a in fitted(name).arrays.items()
    }


@every_method
def test_one_item_gets_what_it_gets_among_all(name):
    everything, fallback = scorer(name).predict(HISTORY, ITEMS)
    assert not fallback.any()
    assert scorer(name).predict(HISTORY, [7])[0] == pytest.approx(everything[7], abs=1e-4)
    assert len(scorer(name).predict(HISTORY, [])[0]) == 0


@every_method
def test_strangers_get_a_flagged_rating(name):
    wandering = RatingHistory(np.array([-1, 9000, 4]), np.array([2.0, 4.0, 5.0]), np.zeros(3))
    for history, items in [(NOBODY, ITEMS), (HISTORY, [-1, 50, 10**6]), (wandering, [-1, 51])]:
        ratings, fallback = scorer(name).predict(history, items)
        assert fallback.all()
        assert ((ratings > 1) & (ratings < 5)).all()


@every_method
def test_a_process_may_number_items_its_own_way(name):
    numbers = (np.random.default_rng(0).permutation(len(ITEMS)) * 2).astype(np.int32)
    live = jobs.FixedRatings(replace(TRAIN, item=numbers[TRAIN.item]))
    moved = registry.load(name, fitted(name).arrays, numbers, live)
    ratings, _ = moved.predict(HISTORY._replace(items=numbers[HISTORY.items]), numbers)
    assert ratings == pytest.approx(scorer(name).predict(HISTORY, ITEMS)[0], abs=1e-4)
    assert moved.predict(HISTORY, [1])[1].all()


@every_method
@pytest.mark.parametrize("rows, users, items", [(0, 0, 0), (0, 3, 4), (1, 120, 50), (5, 120, 50)])
def test_copes_with_next_to_no_ratings(name, rows, users, items):
    few = replace(TRAIN.take(slice(rows)), n_users=users, n_items=items)
    for history in (NOBODY, HISTORY):
        ratings, _ = scorer_of(name, few).predict(history, ITEMS)
        assert ((ratings >= 1) & (ratings <= 5)).all()


@pytest.mark.parametrize("name", ["svd", "svdpp", "coclustering", "nmf", "rsvd", "ensemble"])
def test_an_unusual_scale_changes_nothing(name):
    wide = replace(TRAIN, value=50 * TRAIN.value - 150, scale=Scale(-100, 100))
    ratings = served(scorer_of(name, wide), wide, replace(TEST, scale=wide.scale))
    expected = rmse(served(scorer(name), TRAIN, TEST), TEST)
    assert rmse((ratings + 150) / 50, TEST) == pytest.approx(expected, rel=0.01)


def test_neighbours_follow_the_live_profiles():
    state = State(ModelConfig(), TRAIN.scale)

    def send(*events):
        user, item, kind, rating, time = map(np.array, zip(*events, strict=True))
        names = ["ann", "bob"], ["x", "y"], ["rate", "unrate"]
        state.merge(
            *state.records_of(EventTable(*names, user, item, kind, rating, time, TRAIN.scale))
        )

    send((0, 0, 0, 4.0, 1), (1, 0, 0, 4.0, 1), (1, 1, 0, 2.0, 1))
    live = registry.load("user-knn", fitted("user-knn").arrays, np.arange(50), state)
    timeline = state.timeline(0)
    ann = RatingHistory(timeline["item"], timeline["rating"], timeline["time"])
    assert live.predict(ann, [1])[0] == pytest.approx(2)
    send((1, 1, 0, 5.0, 2))
    assert live.predict(ann, [1])[0] == pytest.approx(5)
    send((1, 1, 1, np.nan, 3))
    assert live.predict(ann, [1])[1].all()


@pytest.mark.parametrize(
    "model_config, named",
    [
        (ModelConfig(methods=["svdd"]), "svdd"),
        (ModelConfig(method={"svd": {"factor": 3}}), "factor"),
        (ModelConfig(method={"user-knn": {"k": 0}}), "user-knn"),
    ],
)
def test_a_mistaken_setting_is_named(model_config, named):
    with pytest.raises(BadInput, match=named):
        registry.fitted_names(model_config)


def test_a_fit_that_diverges_or_cannot_fit_in_memory_is_refused():
    with pytest.raises(BadInput, match="diverged"):
        registry.fit("svd", TRAIN, settings("svd", learning_rate=1.0))
    with pytest.raises(BadInput, match=r"would need 1\.5 GiB"):
        registry.train("svd", replace(TRAIN, n_items=10**6), ModelConfig(), free_memory=2**30)


def test_serving_needs_no_surprise(tmp_path):
    for name in registry.METHODS:
        np.savez(tmp_path / name, **fitted(name).arrays)
    program = """
import sys, numpy as np
from matinee.recommender.predictors import registry
for name in registry.METHODS:
    registry.load(name, dict(np.load(f"{sys.argv[1]}/{name}.npz")), np.arange(50), None)
assert not {"surprise", "scipy.linalg", "scipy.sparse", "scipy.stats"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)
