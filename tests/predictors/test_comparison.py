"""Splits, metrics, tuning and the memory guard."""

import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matinee.recommender.comparison import jobs, metrics, study
from matinee.recommender.comparison.data import Plan, standing_ratings
from matinee.recommender.comparison.runner import Machine
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import Scale
from matinee.recommender.schema.items import Item
from tests.predictors.samples import planted, settings


def rows(user, value, item=None, time=None):
    count = len(user)
    item = np.arange(count) if item is None else item
    time = np.zeros(count) if time is None else time
    columns = map(np.array, (user, item, value, time), (np.int32, np.int32, np.float32, np.int64))
    return Ratings(*columns, max(user) + 1, max(item) + 1, Scale(0.5, 5))


def test_trial_t_tests_the_last_quarter_of_its_permutation():
    train, test = Plan().train_and_test(rows([0] * 100, [3] * 100), 4)
    order = np.random.default_rng(4).permutation(100).tolist()
    assert (train.item.tolist(), test.item.tolist()) == (order[:75], order[75:])


@given(st.lists(st.integers(0, 9), min_size=8), st.integers(2, 8))
def test_splits_never_share_or_lose_a_row(times, folds):
    ratings, tested = rows([0] * len(times), [3] * len(times), time=times), []
    for fold in range(folds):
        train, test = Plan("k-fold", folds).train_and_test(ratings, fold)
        assert sorted([*train.item, *test.item]) == list(range(len(times)))
        tested += test.item.tolist()
    assert sorted(tested) == list(range(len(times)))
    train, test = Plan("time").train_and_test(ratings, 0)
    assert train.time.max() <= test.time.min()


@pytest.mark.parametrize(
    "plan, count, reason",
    [(Plan(), 3, "at least 8"), (Plan("k-fold", 1), 9, "folds"), (Plan("time"), 9, "timestamps")],
)
def test_a_split_that_cannot_be_made_is_refused(plan, count, reason):
    with pytest.raises(BadInput, match=reason):
        plan.check(rows([0] * count, [3] * count))


def test_only_standing_star_ratings_are_compared():
    events = [(1, 0, 0, 5, 9), (0, 0, 0, 4, 5), (0, 0, 0, 1, 2), (0, 1, 0, 3, 1)]
    events += [(0, 1, 1, np.nan, 2), (1, 1, 2, np.nan, 3)]
    names = ["ann", "bob"], ["x", "y"], ["rate", "unrate", "view"]
    table = EventTable(*names, *map(np.array, zip(*events, strict=True)), Scale(1, 5))
    ratings = standing_ratings(table, [Item("z")], ModelConfig())
    assert (ratings.value.tolist(), ratings.catalogue) == ([5, 4], [None, None, Item("z")])


def test_precision_and_recall_at_ten():
    test = rows([0] * 12 + [1] * 3, [2, 2] + [4] * 10 + [3.5, 5, 1])
    predicted = np.array([*np.linspace(5, 4, 12), 3.5, 3.4, 2])
    precision, recall = (8 / 10 + 1 / 1) / 2, (8 / 10 + 1 / 2) / 2
    f1 = 2 * precision * recall / (precision + recall)
    expected = {"precision": precision, "recall": recall, "f1": f1}
    assert metrics.top_n_metrics(test, predicted) == pytest.approx(expected)
    assert metrics.relevant_from(Scale(0, 10)) == 7


def test_genre_relevance():
    rated = [["Drama", "War"], ["Drama", "Action"], [metrics.NO_GENRE]]
    unrated = [["Action"]] * 6 + [["Drama", "War"]] * 20 + [["Drama", "Action", "War"]] * 4
    films = [Item(str(n), attributes={"genres": g}) for n, g in enumerate(rated + unrated)]
    assert metrics.favourites(map(metrics.genres_of, films[:3])) == {"Drama", "Action"}

    class InCatalogueOrder:
        def predict(self, history, items):
            return -items, None

    train = replace(rows([0] * 3, [3] * 3), n_items=len(films), catalogue=films)
    assert metrics.genre_metrics(InCatalogueOrder(), train, 20, 0) == pytest.approx(
        {"genre_precision": 6 / 15, "genre_recall": 6 / 10, "genre_f1": 0.48}
    )


def test_validation_never_sees_the_trial_s_test_rows():
    ratings, job = planted(), jobs.Job("rsvd", settings("rsvd"), 1, validating=True)
    spoiled = ratings.value.copy()
    spoiled[np.random.default_rng(1).permutation(len(ratings))[len(ratings) * 3 // 4 :]] = 1
    both = ratings, replace(ratings, value=spoiled)
    first, second = (jobs.run(job, each, Plan(), float) for each in both)
    assert first == second
    first, second = (jobs.run(job._replace(validating=False), r, Plan(), float) for r in both)
    assert first != second


def test_a_method_too_large_for_memory_is_refused_and_the_rest_are_scored():
    wide = rows(range(40_000), np.arange(40_000) % 5 + 1, item=np.arange(40_000) % 20)
    machine, seen = Machine(1, 2**31, time.process_time), []
    names = ["knn-basic", "knn-basic-item"]
    result = study.compare(
        wide, names, ModelConfig(), Plan(trials=2), machine, lambda *a: seen.append(a)
    )
    assert "would need 20.1 GiB" in result.refused["knn-basic"]
    assert list(result.methods) == ["knn-basic-item"]
    assert result.methods["knn-basic-item"]["genre_f1"] is None
    assert seen[-1] == ("knn-basic-item", 4, 4)
