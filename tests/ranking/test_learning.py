import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from matinee.recommender.learning import network, train, validation
from matinee.recommender.learning.collection import Collection, TrainingProbes
from matinee.recommender.learning.replay import replay_of
from matinee.recommender.learning.tasks import Probes
from matinee.recommender.predictors import registry
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.model import DEFAULT, linear_model
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.serving.model import TrainedModel
from tests.ranking.worlds import GENRES, MINUTE, START, World, fans, films


def restless(users=400, start=START):
    """Everyone moves on to the next genre each time, which the default model does not expect."""
    random, chances = np.random.default_rng(start), 1 / (np.arange(40) + 2)
    return [
        (
            f"{start}-{user}",
            f"{GENRES[(user + k) % 4]}-{number}",
            5,
            start + (user * 5 + k) * MINUTE,
        )
        for user in range(users)
        for k, number in enumerate(random.choice(40, 12, False, chances / chances.sum()))
    ]


def scaled_default(kind, factor):
    return linear_model(kind.defaults * factor, kind.learned)


def test_the_ranking_model_learns_what_the_default_does_not_know():
    outcome = train(World(restless(), films(40)).state, None)
    assert outcome.accepted
    assert outcome.scores["new"] > 1.3 * max(
        outcome.scores[name] for name in ("current", "trending")
    )
    assert sum(outcome.signal_weights.values()) == pytest.approx(1, abs=0.01)


def test_a_clearly_worse_model_is_turned_down(monkeypatch):
    world = World(restless(), films(40))
    current = train(world.state, None).model
    assert "current" not in train(world.state, current).scores

    world.add(restless(40, world.clock + 1))
    assert train(world.state, current).accepted
    monkeypatch.setattr(network, "fit", lambda _, kind, *more: scaled_default(kind, -1))
    outcome = train(world.state, current)
    assert not outcome.accepted and "clearly worse" in outcome.reason
    assert outcome.scores["new"] < outcome.scores["current"]


def test_a_ranking_model_that_is_not_finite_never_serves(monkeypatch, events):
    monkeypatch.setattr(network, "fit", lambda _, kind, *more: scaled_default(kind, np.nan))
    outcome = train(World(events).state, None)
    assert not outcome.accepted and "not finite" in outcome.reason


def test_a_predictor_too_large_for_the_data_does_not_stop_training(monkeypatch, events):
    def refuse(name, needed, available):
        if name == refused:
            raise BadInput("too large")

    monkeypatch.setattr(registry, "require_memory", refuse)
    state, refused = World(events).state, "slope-one"
    state.model_config = replace(state.model_config, methods=["slope-one", "baseline"])
    outcome = train(state, None, free_memory=1)
    assert outcome.accepted and "`slope-one` was left out: too large" in outcome.reason
    assert set(outcome.model.predictors) == {*registry.DEFAULTS, "baseline"}
    refused = "svd"
    with pytest.raises(BadInput, match="too large"):
        train(state, None, free_memory=1)


def test_noise_is_not_clearly_worse():
    random, users = np.random.default_rng(0), np.arange(500) // 5
    draws = random.random((200, 2, 500)) < 0.1
    assert np.mean([validation.clearly_worse(*pair.astype(float), users) for pair in draws]) < 0.06


def test_features_are_as_they_stood_before_the_pick(events):
    ordered = [
        (user, item, what, START + k * MINUTE) for k, (user, item, what, _) in enumerate(events)
    ]

    def samples(events):
        replay = replay_of(World(events, films(200)).state)
        positions = np.arange(5000, 5040)
        picks = Probes(positions, list(positions[:, None]))
        probes = TrainingProbes(*[picks] * 4, replay.records["item"][positions - 1], positions)
        return Collection(replay, Ranker(replay.content), probes).run()

    for early, late in zip(samples(ordered[:5040]), samples(ordered), strict=True):
        assert len(early.x) > 5
        np.testing.assert_array_equal(early.x, late.x)


STORES = {
    "empty": [],
    "one event": [("ann", "a", 5, START)],
    "only dislikes": fans(20, kind="dislike"),
    "one time": [(user, item, what, 0) for user, item, what, _ in fans(200)],
    "one user": [("ann", str(n), 5, START + n) for n in range(2000)],
    "one item": [(str(n), "a", 5, START + n) for n in range(2000)],
}


@pytest.mark.parametrize("name", STORES)
def test_any_store_trains(name):
    state = World(STORES[name]).state
    outcome = train(state, train(state, None).model)
    assert (
        outcome.accepted
        and np.isfinite([*outcome.scores.values(), *outcome.signal_weights.values()]).all()
    )
    world = World(STORES[name], model=TrainedModel.from_bytes(outcome.model.to_bytes()))
    assert len(world.items(user="nobody")) == min(10, len(state.items))


def test_a_model_survives_bytes_and_names_no_user(events, outcome, shared):
    raw = outcome.model.to_bytes()
    assert b"fan-" not in raw
    assert World(events, films(200), TrainedModel.from_bytes(raw)).ask(user="fan-1") == shared.ask(
        user="fan-1"
    )


def test_a_model_for_other_features_keeps_its_predictors_and_not_its_ranking_model(outcome):
    stored = msgspec.msgpack.decode(outcome.model.to_bytes())
    model = TrainedModel.from_bytes(
        msgspec.msgpack.encode(stored | {"features": stored["features"][::-1]})
    )
    assert model.ranking_model is DEFAULT and outcome.model.ranking_model is not DEFAULT
    assert model.predictors.keys() == outcome.model.predictors.keys()


def test_a_crawler_neither_fills_the_windows_nor_decides_the_verdict():
    world = World(restless(), films(40))
    alone = train(world.state, None)
    world.add([("crawler", f"page-{n}", "view", world.clock + n) for n in range(100_000)])
    outcome = train(world.state, None)
    assert outcome.model.ranking_model is not DEFAULT
    assert outcome.scores["new"] > 0.7 * alone.scores["new"]
    assert outcome.scores["new"] > 1.3 * outcome.scores["current"]


def test_picks_that_both_models_miss_are_no_comparison():
    outcome = train(World([(f"u{n}", f"i{n}", 5, START + n) for n in range(2000)]).state, None)
    assert "too few" in outcome.reason and "current" not in outcome.scores


def test_damaged_models_are_refused(outcome):
    model = outcome.model
    raw = model.to_bytes()
    stored = msgspec.msgpack.decode(raw)
    short = {**model.predictors["svd"], "penalty": np.zeros(3, np.float32)}
    for bad in (
        b"",
        raw[: len(raw) // 2],
        msgspec.msgpack.encode([1]),
        msgspec.msgpack.encode(stored | {"format": 0}),
        msgspec.msgpack.encode(stored | {"blend": [["|O", [1], b"12345678"]] * 4}),
        replace(model, ranking_model=DEFAULT._replace(bias=np.zeros(2))).to_bytes(),
        replace(model, ranking_model=linear_model(f.DEFAULTS * np.nan)).to_bytes(),
        replace(model, predictors={}).to_bytes(),
        replace(model, similar=DEFAULT).to_bytes(),
        replace(model, signals=model.signals | {"items": model.signals["items"][1:]}).to_bytes(),
        replace(model, predictors=model.predictors | {"svd": short}).to_bytes(),
        replace(model, item_ids=model.item_ids[1:]).to_bytes(),
    ):
        with pytest.raises(MatineeError, match="retrain"):
            World(model=TrainedModel.from_bytes(bad))
