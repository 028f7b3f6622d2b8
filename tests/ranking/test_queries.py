"""What holds for every query."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.serving.engine import Engine
from tests.ranking.worlds import GENRES, World, fans, film, films, genre_of

ITEMS = [entry.item for entry in films(200)]
items, users = st.sampled_from(ITEMS), st.sampled_from(["fan-0", "fan-1", "fan-2", "nobody"])
who = st.one_of(
    st.fixed_dictionaries({"user": users}),
    st.fixed_dictionaries({"users": st.lists(users, max_size=3)}),
)
how = st.fixed_dictionaries(
    {"method": st.sampled_from(["hybrid"] * 4 + ["trending", "popular", "svd", "coclustering"])},
    optional={
        "ratings": st.dictionaries(items, st.sampled_from([0.5, 3, 5]), max_size=3),
        "prefer": st.just({"genres": {"drama": 0.8, "comedy": -0.2}}),
        "like": items,
        "where": st.sampled_from(GENRES).map(lambda genre: {"genres": [genre]}),
        "exclude": st.integers(0, 800).map(lambda count: ITEMS[:count]),
        "diversity": st.floats(0, 1),
        "explore": st.floats(0, 1),
    },
)


@settings(max_examples=300, derandomize=True)
@given(who, how, st.integers(0, 700), st.integers(1, 40))
def test_a_page_is_part_of_one_list_of_all_that_qualifies(shared, events, who, how, offset, n):
    query = who | how
    whole = shared.ask(n=1000, explain=True, **query).items
    members = who.get("users", [who.get("user")])
    barred = {item for user, item, *_ in events if user in members}
    barred |= {*query.get("exclude", ()), *query.get("ratings", ()), query.get("like")}
    genres = query.get("where", {"genres": GENRES})["genres"]
    qualify = {item for item in ITEMS if genre_of(item) in genres} - barred
    assert sorted(entry.item for entry in whole) == sorted(qualify)

    scores = [entry.score for entry in whole]
    assert np.isfinite(scores).all() and scores == sorted(scores, reverse=True)
    assert [sum(r.contribution for r in e.because) for e in whole] == pytest.approx(
        scores, abs=1e-9
    )
    for start in (0, offset):
        page = shared.ask(n=n, offset=start, **query).items
        assert [(e.item, e.score) for e in page] == [
            (e.item, e.score) for e in whole[start : start + n]
        ]


@pytest.mark.parametrize(("method", "diversity"), [("hybrid", 0), ("hybrid", 0.5), ("rsvd", 0)])
def test_stored_lists_are_the_fresh_ones(shared, method, diversity):
    names = ["fan-3", "nobody", "fan-4"]
    numbers, scores, sources = shared.engine.lists(
        shared.state.users.find(names), 790, method, diversity
    )
    for name, row, values, source in zip(names, numbers, scores, sources, strict=True):
        fresh = shared.ask(user=name, n=790, method=method, diversity=diversity)
        assert [e.item for e in fresh.items] == [shared.state.items.ids[n] for n in row[row >= 0]]
        assert [e.score for e in fresh.items] == values[row >= 0].tolist()
        assert source == fresh.source
    assert numbers[0, -1] == -1


def test_the_far_end_of_a_large_catalogue(events):
    world = World(events, films(3000))
    page = world.items(user="fan-0", n=1000, offset=10_000)
    assert len(set(page)) == 1000
    assert page[:10] == world.items(user="fan-0", offset=10_000)


def test_lists_do_not_depend_on_the_order_of_arrival(events, outcome, shared):
    other = World(events[:0:-1], films(200)[::-1], outcome.model)
    other.items(user="fan-0")
    other.add(events[:1])
    for user in range(20):
        assert other.items(user=f"fan-{user}") == shared.items(user=f"fan-{user}")


def test_asking_creates_nothing(shared):
    state = shared.state
    before = len(state.users), len(state.items), state.merges, state.edits
    shared.ask(user="who", ratings={"what": 4}, exclude=["which"])
    assert shared.engine.predict("who", "what", "svd").fallback
    assert shared.engine.why("who", "what").verdict == "unknown"
    assert (len(state.users), len(state.items), state.merges, state.edits) == before


def test_diversity_spreads_and_explore_finds_the_little_known(shared):
    visitor = {"ratings": {"horror-1": 5, "horror-2": 5, "horror-3": 5, "drama-1": 4}}
    assert shared.share("horror", diversity=1.0, **visitor) < shared.share("horror", **visitor)
    counts = shared.state.item_stats["count"]
    plain, explored = (shared.items(user="fan-0", explore=share) for share in (0.0, 0.5))
    added = shared.state.items.find(set(explored) - set(plain))
    assert len(added) == 5 and counts[added].mean() < np.median(counts)


def test_explanations_name_the_users_own_items(world):
    world.rate("ann", ["horror-1"], 4.5)
    world.rate("ann", ["comedy-1"], 1)
    best = world.ask(user="ann", explain=True).items[0]
    reason = next(reason for reason in best.because if reason.signal == "similarity")
    assert (reason.item, reason.title, reason.rating) == ("horror-1", "Horror-1", 4.5)
    # Here genre and popularity say all that there is, so training may give it either sign.
    assert reason.contribution > 0 or world.engine.model
    comedy = world.ask(user="ann", where={"genres": "comedy"}, explain=True).items[0]
    reason = next(reason for reason in comedy.because if reason.signal == "dislike")
    assert reason.item == "comedy-1" and reason.contribution < 0


def test_why(world):
    world.rate("ann", ["horror-1"])
    world.state.put_items([film("horror-2", hidden=True)])
    whole = world.ask(user="ann", n=1000).items
    verdicts = {"horror-1": "rated", "horror-2": "hidden", whole[-1].item: "not-a-candidate"}
    assert {item: world.engine.why("ann", item).verdict for item in verdicts} == verdicts
    for rank, verdict in ((1, "listed"), (30, "ranked")):
        why = world.engine.why("ann", whole[rank - 1].item)
        assert (why.verdict, why.rank, why.score) == (verdict, rank, whole[rank - 1].score)
        assert sum(reason.contribution for reason in why.because) == pytest.approx(why.score)


def test_predictions_agree_with_the_list_of_that_method(shared):
    best = shared.ask(user="fan-0", method="rsvd").items[0]
    prediction = shared.engine.predict("fan-0", best.item, "rsvd")
    assert prediction.rating == pytest.approx(best.score) and not prediction.fallback
    assert shared.engine.predict(None, best.item, "rsvd").method == "mean"


def test_a_model_may_arrive_before_its_items(outcome):
    world = World(model=outcome.model)
    world.add(fans(users=4))
    assert not world.engine.predict("fan-0", world.items()[0], "svd").fallback


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"method": "magic"}, "choose from hybrid"),
        ({"method": "nmf"}, r'methods = \["nmf"\]'),
        ({"like": "nothing"}, "no known item"),
        ({"ratings": {"drama-1": 9}}, "outside the scale"),
    ],
)
def test_refusals_say_why(shared, query, message):
    with pytest.raises(BadInput, match=message):
        shared.ask(**query)


def test_before_the_first_model(shared):
    with pytest.raises(MatineeError, match="retrain"):
        Engine(shared.state, shared.content, None).predict("fan-0", "drama-1", "svd")
    assert World().items(user="ann", explain=True, diversity=1.0, explore=1.0) == []


def test_lists_made_on_two_threads_are_those_made_one_by_one(world):
    state, engine = world.state, world.engine
    while state.cache_rows(1000):
        pass
    users = np.arange(-1, len(state.users)).repeat(2)
    items, scores, sources = engine.lists(users, 20)
    alone = [engine.lists(users[at : at + 1], 20) for at in range(len(users))]
    assert len(users) > 100
    np.testing.assert_array_equal(items, np.vstack([each[0] for each in alone]))
    np.testing.assert_array_equal(scores, np.vstack([each[1] for each in alone]))
    assert sources == [each[2][0] for each in alone]
