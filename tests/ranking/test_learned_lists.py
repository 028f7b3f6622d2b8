"""What training learns for return visits, newcomers, similar items, repeats and ratings."""

import numpy as np
import pytest
from msgspec.structs import replace

from matinee.recommender.learning import train
from matinee.recommender.learning.item_signals import fit_item_signals
from matinee.recommender.learning.ranking_fit import HeldOutScores, RankingOutcome
from matinee.recommender.learning.trainer import _verdict
from matinee.recommender.ranking.whole_history import history_scores
from matinee.recommender.schema.events import DAY_MS
from matinee.recommender.schema.query import SimilarQuery
from tests.ranking.worlds import GENRES, MINUTE, START, World, fans, films, genre_of


def trained(events, catalogue=(), **config):
    outcome = train(World(events, catalogue, **config).state, None)
    assert outcome.accepted
    return World(events, catalogue, outcome.model, **config), outcome


def test_the_item_weights_are_those_of_ease(shared, outcome):
    users, records = shared.state.events()
    fitted = fit_item_signals(users, records, shared.state.event_types, len(shared.state.items))
    x = np.zeros((users.max() + 1, len(shared.state.items)))
    x[users, records["item"]] = (40 / 45) ** 0.25
    gram = x[:, fitted["items"]].T @ x[:, fitted["items"]]
    inverse = np.linalg.inv(gram + np.diag(50 + gram.diagonal()))
    right = np.eye(len(gram)) - inverse / inverse.diagonal()
    kept = np.take_along_axis(right, fitted["neighbours"].astype(int), axis=1)
    np.testing.assert_allclose(fitted["weights"], kept, atol=1e-4)
    np.testing.assert_allclose(np.sort(abs(kept)), np.sort(abs(right))[:, -96:], atol=1e-6)

    model, line = shared.engine.ranker.learned.item_weights, shared.state.timeline(0)
    liked = model.places[line["item"][line["rating"] > 2]]
    sums = np.bincount(model.neighbours[liked].ravel(), model.weights[liked].ravel(), len(gram) + 1)
    found = history_scores(model, line, shared.state.event_types.dislike_below)
    np.testing.assert_allclose(found, sums / len(liked) ** 0.5, atol=1e-6)


def test_a_return_visit_gets_another_list_than_the_next_pick():
    """A visit stays in one genre, and the next visit is in another."""
    random, events = np.random.default_rng(0), []
    for visit in range(1600):
        user, start = visit % 400, START + visit * 10 * MINUTE
        genre = GENRES[(user + visit // 400) % 4]
        picks = enumerate(random.choice(30, 5, False))
        events += [(f"u{user}", f"{genre}-{n}", 5, start + k * 1000) for k, n in picks]
    world, outcome = trained(events, films(30))
    assert outcome.scores["new_visits"] > 3 * outcome.scores["current_visits"]
    world.rate("ann", ["horror-1", "horror-2"])
    assert world.share("horror", user="ann") > 0.8
    world.add([(f"u{n}", "drama-1", "view", world.clock + n * 10 * MINUTE) for n in range(400)])
    assert world.share("horror", user="ann") < 0.5


def test_a_model_that_is_worse_on_either_task_is_turned_down(outcome):
    def scores(new):
        return HeldOutScores({"new": np.full(99, new), "current": np.full(99, 0.2)}, np.arange(99))

    for picks, visits, accepted in (0.3, 0.2, True), (0.3, 0.1, False), (0.1, 0.3, False):
        ranking = RankingOutcome(outcome.model, scores(picks), scores(visits), {}, [])
        assert _verdict(outcome.model, ranking)[0] == accepted


def test_newcomers_get_what_newcomers_pick():
    firsts = [
        (f"fan-{n}", f"starter-{n % 12}", 5, time - MINUTE)
        for n, (*_, time) in enumerate(fans(each=10, events=8)[::8])
    ]
    world, _ = trained(fans(each=10, events=8) + firsts)
    assert world.share("starter", method="trending") < 0.3
    assert world.share("starter", n=12) > 0.6 and world.ask().source == "trending"
    assert world.items(user="nobody") == world.items()


def test_similar_items_are_those_picked_next():
    """The catalogue's genres mislead: people keep to an item's number."""
    draws = np.random.default_rng(0).integers(40, size=700)
    events = [
        (f"u{user}", f"{GENRES[(user + k) % 4]}-{number}", 5, START + (user * 9 + k) * MINUTE)
        for user, number in enumerate(draws)
        for k in range(3)
    ]
    catalogue = [replace(entry, title=None) for entry in films(40)]
    world, _ = trained(events, catalogue)

    def right(engine):
        lists = (engine.similar(SimilarQuery(f"drama-{n}", n=3)).items for n in range(40))
        return np.mean([e.item.endswith(f"-{n}") for n, own in enumerate(lists) for e in own])

    assert right(world.engine) > 0.1 + right(World(events, catalogue).engine) > 0.5


@pytest.mark.parametrize("model", [None, "learned"])
def test_what_was_bought_often_comes_before_what_was_bought_once(model):
    random, events = np.random.default_rng(0), []
    for user in range(150):
        staples = random.choice(80, 3, False)
        for week in range(10):
            basket = {*staples[random.random(3) < 0.7], *random.choice(80, 3)}
            time = START + week * 7 * DAY_MS + user * 60 * MINUTE
            events += [(f"u{user}", f"p{item}", "purchase", time) for item in basket]
    world = (
        trained(events, repeat_purchases=True) if model else [World(events, repeat_purchases=True)]
    )[0]
    often = [("ann", "p1", "purchase", world.clock - n * 5 * DAY_MS) for n in range(1, 11)]
    world.add(often + [("ann", f"p{n}", "purchase", world.clock) for n in range(2, 8)])
    best = world.ask(user="ann", explain=True).items[0]
    assert (
        best.item == "p1"
        and {r.signal: r.contribution for r in best.because}["repeats"] > 0.1 * best.score
    )


def test_a_type_is_worth_what_it_foretells():
    """Carts are made at random, and views follow the user's taste."""
    random, events = np.random.default_rng(0), fans(each=40, events=12, kind="view")
    events += [
        (user, f"{random.choice(GENRES)}-{random.integers(40, 80)}", "cart", time + 1)
        for user, _, _, time in events[::4]
    ]
    world, outcome = trained(events)
    assert outcome.model.worth["cart"] < 0.6 < 1 < outcome.model.worth["view"]
    world.add([("ann", "horror-1", "view", world.clock), ("ann", "drama-50", "cart", world.clock)])
    assert world.share("horror", user="ann") > 0.7


def test_the_predictors_keep_off_what_would_be_rated_low():
    """Everyone picks from all genres, and every second user rates horror low."""
    random, ids = np.random.default_rng(0), [entry.item for entry in films(20)]
    events = [
        (
            f"u{u}",
            item,
            1 if u % 2 and genre_of(item) == "horror" else 5,
            START + (u + 99 * k) * MINUTE,
        )
        for u in range(300)
        for k, item in enumerate(random.choice(ids, 30, False).tolist())
    ]
    world, _ = trained(events)
    entries = world.ask(user="u1", n=50, explain=True).items
    entry = next(entry for entry in entries if genre_of(entry.item) == "horror")
    parts = {reason.signal: reason.contribution for reason in entry.because}
    assert parts["low-rating"] < 0
    assert world.share("horror", user="u1") == 0


def test_users_who_left_long_ago_get_personal_lists():
    """Those who come back after a day pick what is new."""
    old = [(u, i, s, t + n // 25 * DAY_MS) for n, (u, i, s, t) in enumerate(fans(each=60))]
    end, random = max(event[3] for event in old), np.random.default_rng(0)
    regular = [
        (f"r{user}", f"new-{day}-{random.integers(5)}", 5, end - day * DAY_MS + user * MINUTE)
        for day in range(150)
        for user in range(20)
    ]
    world, _ = trained(old + regular)
    assert np.mean([world.share(GENRES[n % 4], user=f"fan-{n}") for n in range(100)]) > 0.6
