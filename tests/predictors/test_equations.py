"""Our own predictors and kernels beside plain NumPy versions of their equations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matinee.recommender.numeric import mlp
from matinee.recommender.predictors import linear, registry, rsvd
from matinee.recommender.predictors.ensemble import gaussian_process, layout
from matinee.recommender.predictors.ensemble.network import features
from matinee.recommender.predictors.grouping import group, timelines
from tests.predictors.samples import matrices, planted, scorer_of, settings

RATINGS = planted(users=25, items=20)
VALUES, _ = matrices(RATINGS)


def ridge(features, targets, penalty):
    return np.linalg.solve(features.T @ features + np.diag(penalty), features.T @ targets)


@given(st.lists(st.integers(-1, 35), max_size=60), st.integers(0, 40))
def test_fold_in_is_one_ridge_solve(items, factors):
    random = np.random.default_rng(factors)
    table = linear.new_table(31, factors, 3.0)
    table[:-1, [0, *range(2, 2 + factors)]] += random.normal(0, 0.3, (30, 1 + factors))
    items, penalty = np.array(items, np.int32), linear.penalties(3, 8, factors)
    ratings = random.integers(1, 6, len(items)).astype(np.float32)
    rows = table[np.minimum(items, 30)]
    user_vector = linear.fold_in(table, penalty, items, ratings, linear.EXACT)
    expected = ridge(rows[:, 1:], ratings - rows[:, 0], penalty[1:])
    assert user_vector == pytest.approx([1, *expected], abs=1e-3)
    out = np.empty(len(items), np.float32)
    linear.score(table, user_vector, items, out)
    assert out == pytest.approx(rows @ user_vector, abs=1e-4)


@given(st.lists(st.integers(0, 9)))
def test_grouping_is_a_stable_sort(keys):
    starts, order = group(np.array(keys, np.int32), 10)
    assert order.tolist() == np.argsort(keys, kind="stable").tolist()
    assert np.diff(starts).tolist() == [keys.count(key) for key in range(10)]


def test_rsvd_is_alternating_least_squares():
    chosen = settings("rsvd", factors=2, regularisation=2.0)
    z, seen = (VALUES - RATINGS.mean) / RATINGS.spread, ~np.isnan(VALUES)
    penalty = [chosen.bias_regularisation, 2.0, 2.0]

    def half_step(z, seen, other):
        features = np.column_stack([np.ones(len(other)), other[:, 1:]])
        lines = zip(z - other[:, 0], seen, strict=True)
        return np.array([ridge(features[s], line[s], penalty) for line, s in lines])

    items = np.delete(rsvd.initial_factors(RATINGS, chosen)[0], linear.ONE, axis=1).astype(float)
    for _ in range(chosen.epochs):
        items = half_step(z.T, seen.T, half_step(z, seen, items))
    users = half_step(z, seen, items)
    expected = users[:, :1] + items[:, 0] + users[:, 1:] @ items[:, 1:].T
    found = everything("rsvd", RATINGS, factors=2, regularisation=2.0)
    assert found == pytest.approx(np.clip(RATINGS.mean + RATINGS.spread * expected, 1, 5), abs=2e-3)


def everything(name, ratings, **changes):
    scorer, users = scorer_of(name, ratings, **changes), timelines(ratings)
    items = np.arange(ratings.n_items)
    return np.array([scorer.predict(users.history(u), items)[0] for u in range(ratings.n_users)])


@pytest.mark.parametrize("ratings", [RATINGS, planted(users=90, items=70)])
def test_truncated_svd_is_the_filled_matrix_cut_to_rank_five(ratings):
    values, _ = matrices(ratings)
    means = np.nanmean(values, axis=1, keepdims=True)
    u, s, vt = np.linalg.svd(np.where(np.isnan(values), means, values) - means)
    expected = np.clip(means + u[:, :5] * s[:5] @ vt[:5], 1, 5)
    assert everything("truncated-svd", ratings) == pytest.approx(expected, abs=1e-3)


def similarity(x, y, gaps, metric, time_factor):
    both = ~np.isnan(x + y)
    if not both.any():
        return 0
    w = 1 / np.log(np.e + gaps[both] / 60_000) if time_factor else np.ones(both.sum())
    a, b = x[both], y[both]
    if metric == "cosine":
        return (w * a * b).sum() / np.sqrt(np.nansum(x**2) * np.nansum(y**2))
    if metric == "pearson":
        a, b = a - a.mean(), b - b.mean()
        return (w * a * b).sum() / np.sqrt((a @ a) * (b @ b)) if a.any() and b.any() else 0
    distance = np.sqrt(np.mean((a - b) ** 2)) if metric == "euclidean" else np.abs(a - b).mean()
    return w.mean() / (1 + distance)


@pytest.mark.parametrize("name", ["user-knn", "item-knn"])
@pytest.mark.parametrize("metric", ["cosine", "pearson", "euclidean", "city-block"])
@pytest.mark.parametrize("time_factor", [False, True])
@pytest.mark.parametrize("rule", [{"k": 4}, {"neighbours": "threshold", "threshold": 0.43}])
def test_knn_is_a_weighted_mean_of_neighbours(name, metric, time_factor, rule):
    # Uneven ratings, so that no two neighbours tie.
    noise = np.random.default_rng(0).uniform(0, 0.2, len(RATINGS)).astype(np.float32)
    ratings = replace(RATINGS, value=RATINGS.value * 0.9 + 0.1 + noise)
    values, times = (m if name == "user-knn" else m.T for m in matrices(ratings))
    expected = np.full(values.shape, ratings.mean)
    for row, (x, when) in enumerate(zip(values, times, strict=True)):
        others = zip(values, np.abs(times - when), strict=True)
        sims = np.array([similarity(x, y, gaps, metric, time_factor) for y, gaps in others])
        for column, given_there in enumerate(values.T):
            near = np.flatnonzero(~np.isnan(given_there) & (sims > rule.get("threshold", 0)))
            near = near[np.argsort(-sims[near])][: rule.get("k")]
            if len(near):
                expected[row, column] = np.average(given_there[near], weights=sims[near])
            if "k" in rule and np.sum(np.isclose(sims[~np.isnan(given_there)], 1)) > rule["k"]:
                expected[row, column] = np.nan  # two shared ratings always correlate fully
    found = everything(name, ratings, metric=metric, time_factor=time_factor, **rule)
    found, untied = found if name == "user-knn" else found.T, ~np.isnan(expected)
    assert untied.mean() > 0.95
    assert found[untied] == pytest.approx(expected[untied], abs=1e-5)


def test_coclustering_folds_a_user_into_the_cluster_that_fits_best():
    scorer, users = scorer_of("coclustering", RATINGS), timelines(RATINGS)
    for user in range(RATINGS.n_users):
        items, ratings, _ = users.history(user)
        user_vectors = scorer.clusters[:-1].copy()
        user_vectors[:, linear.ONE] += ratings.mean()
        errors = np.square(user_vectors @ scorer.table[items].T - ratings).sum(axis=1)
        assert scorer.user_vector(items, ratings) == pytest.approx(
            user_vectors[errors.argmin()], abs=1e-5
        )


def test_the_ensemble_starts_from_a_gaussian_process():
    arrays = registry.fit("ensemble", RATINGS, settings("ensemble")).arrays
    weights, (items, z, times) = arrays["weights"], timelines(RATINGS).history(0)
    rows = arrays["rows"][items].astype(float)

    def between(a, b):
        x, y = rows[a], rows[b]
        audience, content = ((1 + x[s] @ y[s]) / 2 for s in (layout.AUDIENCE, layout.CONTENT))
        products = [x[c] * y[c] for c in (layout.BIAS, layout.POPULARITY)]
        parts = [1, *products, x[layout.FACTORS] @ y[layout.FACTORS], audience**2, audience**16]
        parts += [content**4, np.exp(-abs(x[layout.YEAR] - y[layout.YEAR]))]
        return weights[:-1] @ [
            *parts,
            *np.exp(-abs(times[a] - times[b]) / gaussian_process.TIME_SCALES),
        ]

    k = np.array([[between(a, b) for b in range(len(z))] for a in range(len(z))])
    left = (z - rows[:, layout.BIAS])[3:]
    alpha = np.linalg.solve(k[3:, 3:] + weights[-1] * np.eye(len(left)), left)
    points = gaussian_process.Points(arrays["rows"][items], times)
    found = features(weights, points.take(slice(3, None)), z[3:], points.take(slice(3)))
    assert found[:, 0] == pytest.approx(rows[:3, layout.BIAS] + k[:3, 3:] @ alpha, abs=1e-3)


def test_backpropagation_matches_finite_differences():
    random = np.random.default_rng(0)
    shapes = [(2, 3, 4), (2, 1, 4), (2, 4, 4), (2, 1, 4), (2, 4, 1)]
    layers = [random.normal(size=shape) for shape in shapes]
    x, y = random.normal(size=(2, 20, 3)), random.normal(size=(2, 20, 1))

    def loss(index, change):
        moved = [layer + change if at == index else layer for at, layer in enumerate(layers)]
        return np.sum((mlp.forward(moved, x)[-1] - y) ** 2) / 2

    values = mlp.forward(layers, x)
    for index, gradient in enumerate(mlp.backward(layers, values, values[-1] - y)):
        step = 1e-6 * random.normal(size=gradient.shape)
        assert np.sum(2 * step * gradient) == pytest.approx(loss(index, step) - loss(index, -step))
