"""Items are learned from ratings that the fit did not see."""

from dataclasses import replace

import numpy as np
import pytest

from matinee.recommender.predictors import registry
from matinee.recommender.predictors.grouping import by_user
from matinee.recommender.predictors.item_updates import UPDATES
from matinee.recommender.predictors.linear import FACTORS, OFFSET
from matinee.recommender.schema.config import ModelConfig
from tests.predictors.samples import loaded, planted, rmse, served

ALL = planted(users=400)
TRAIN, TEST = ALL.take(slice(8000)), ALL.take(slice(8000, None))
# The fit sees a third of the users, and none of the last ten items.
SEEN = replace(TRAIN.take((TRAIN.user < 130) & (TRAIN.item < 40)), n_items=40)
REST = TRAIN.take(TRAIN.user >= 130)


def updated(name, pages=10):
    arrays = registry.train(name, SEEN, ModelConfig())
    update = UPDATES[name](arrays, SEEN)
    for page in range(pages):
        update.add(by_user(REST.take(REST.user % pages == page)), ALL.n_items)
    return arrays | {"table": update.table(ALL.n_items), "rated": np.ones(ALL.n_items, bool)}


@pytest.mark.parametrize("name", registry.DEFAULTS)
def test_items_that_the_fit_never_saw_are_predicted_about_as_well(name):
    unseen = TEST.take(TEST.item >= 40)
    streamed, whole = (
        rmse(served(loaded(name, arrays, TRAIN), TRAIN, unseen), unseen)
        for arrays in (updated(name), registry.train(name, TRAIN, ModelConfig()))
    )
    assert streamed < whole + 0.1
    # An item's mean and a user's mean leave the planted taste, of 0.7 stars.
    assert streamed < 0.7 or whole > 0.6


def test_coclustering_has_each_items_exact_mean_and_one_cluster():
    arrays = updated("coclustering")
    table, (items, values) = (
        arrays["table"],
        (np.concatenate(pair) for pair in ((SEEN.item, REST.item), (SEEN.value, REST.value))),
    )
    means = table[:, OFFSET] + table[:, FACTORS:] @ arrays["clusters"][-1, FACTORS:]
    np.testing.assert_allclose(means, np.bincount(items, values) / np.bincount(items), atol=1e-5)
    assert (table[:, FACTORS:].sum(axis=1) == 1).all()


@pytest.mark.parametrize("name", registry.DEFAULTS)
def test_an_item_that_nobody_rated_keeps_the_unknown_row(name):
    update = UPDATES[name](registry.train(name, SEEN, ModelConfig()), SEEN)
    row = update.table(300)[-1]
    assert row[:FACTORS].tolist() == pytest.approx([SEEN.mean, 1]) and not row[FACTORS:].any()
