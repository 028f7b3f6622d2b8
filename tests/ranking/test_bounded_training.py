"""Training on a store that has more than `train_events`."""

import numpy as np
import pytest

from matinee.recommender.learning import ranking_fit, train, trainer
from matinee.recommender.learning.replay import replay_of_records
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.linear import FACTORS
from matinee.recommender.predictors.neighbours import methods as neighbours
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.serving.model import TrainedModel
from tests.ranking.test_learning import restless
from tests.ranking.worlds import START, World, fans, films


@pytest.fixture
def replays(monkeypatch):
    """The room that each replay of a sample took."""
    sizes = []

    def noted(state, ids, users, records, share):
        sizes.append(len(records) + trainer.USER_SIZE * len(ids))
        return replay_of_records(state, ids, users, records, share)

    monkeypatch.setattr(trainer, "replay_of_records", noted)
    return sizes


def test_samples_teach_the_ranking_model_and_all_ratings_the_predictors(replays):
    rare = [(f"{START}-{n}", f"rare-{n}", 1 + n % 5, START) for n in range(400)]
    world = World(restless() + rare, films(50), train_events=2000)
    outcome = train(world.state, None)
    assert len(replays) == 3 and max(replays) <= 2000
    assert outcome.accepted and "of 400 users" in outcome.reason
    assert outcome.scores["new"] > 1.3 * outcome.scores["current"]
    assert outcome.model.learned_until == world.clock
    rated = world.state.item_stats["star_count"] > 0
    for arrays in outcome.model.predictors.values():
        assert (arrays["rated"] == rated).all()
        assert (arrays["table"][:, FACTORS:].any(axis=1) == rated).all()
    assert train(world.state, None).model.to_bytes() == outcome.model.to_bytes()


STORES = {
    "a crawler": fans(20) + [("bot", f"page-{n}", "view", START + n) for n in range(5000)],
    "one user": [("ann", str(n), 5, START + n) for n in range(2000)],
    "one view each": [(str(n), str(n % 7), "view", START + n) for n in range(900)],
    "one rating each": [(str(n), str(n % 700), 5, START + n) for n in range(1500)],
}


@pytest.mark.parametrize("name", STORES)
def test_any_store_trains_within_the_bound(name, replays):
    state = World(STORES[name], train_events=1000).state
    outcome = train(state, None)
    assert outcome.accepted and 0 < max(replays) <= 1000
    served = World(STORES[name], model=TrainedModel.from_bytes(outcome.model.to_bytes()))
    rated = state.item_stats["star_count"] > 0
    for scorer in served.engine.ranker.learned.predictors.values():
        assert (scorer.known[:-1] == rated).all()


def test_one_time_visitors_do_not_fill_a_samples_picks(monkeypatch):
    monkeypatch.setattr(ranking_fit, "_MOST_PICKS", 400)
    visitors = [(f"v{n}", "drama-0", "view", START + n * 6000) for n in range(10_000)]
    state = World(restless(200) + visitors, films(40)).state
    replay = replay_of_records(state, state.users.ids, *state.events(), 0.5)
    assert len(ranking_fit.collect_picks(replay).samples.personal.x) > 350


def test_one_page_of_users_may_overflow_the_bound():
    state = World(fans(100), train_events=1000).state
    for arrays in train(state, None).model.predictors.values():
        assert arrays["table"][:, FACTORS:].any(axis=1).all()


def test_features_from_a_share_of_the_users_are_scaled_to_all():
    # With a hundred copies of each user, ten copies are an exact tenth.
    events = fans(60, each=30, events=12)
    copies = [(f"{user}-{k}", *rest) for user, *rest in events for k in range(100)]
    found = []
    for own, share in (copies, 1), (copies[::10], 0.1), (copies[::10], 1):
        state = World(own, films(30)).state
        replay = replay_of_records(state, state.users.ids, *state.events(), share)
        for position in len(own) // 2, len(own):
            replay.advance(position)
        ranker = replay.engine(TrainedModel([], {}, DEFAULT, 0)).ranker
        ranker.refresh()
        items = state.items.find([f"horror-{n}" for n in range(20)])
        evidence = ranker.read(replay.state.timeline(state.users.numbers["fan-0-0"]))
        found.append(f.describe(ranker, evidence, items)[:, :20])
    whole, scaled, plain = found
    for name in "users", "interest over 90 active days", "near all items":
        row = f.NAMES.index(name)
        np.testing.assert_allclose(scaled[row], whole[row], rtol=0.03)
        assert (whole[row] - plain[row]).max() > 0.3


def test_a_neighbour_method_is_judged_by_the_whole_store(monkeypatch):
    state = World(fans(60), train_events=1000, methods=["item-knn", "baseline"]).state
    monkeypatch.setattr(neighbours, "MAX_RATINGS", 1499)
    outcome = train(state, None)
    assert set(outcome.model.predictors) == {*registry.DEFAULTS, "baseline"}
    assert "up to 1,499 ratings, not 1,500" in outcome.left_out[0]


def test_reading_stops_at_its_bound_and_the_report_says_so(monkeypatch):
    monkeypatch.setattr(trainer, "MOST_READ", 3000)
    monkeypatch.setattr(neighbours, "MAX_RATINGS", 2000)
    state = World(fans(450, events=5), train_events=1000, methods=["item-knn"]).state
    outcome = train(state, None)
    assert outcome.accepted and "the predictors learned from 150 of them" in outcome.reason
    assert "not 2,250" in outcome.left_out[0]
