"""What people expect of a list, under the default ranking model and under a learned one."""

import numpy as np
import pytest

from matinee.recommender.learning import train
from matinee.recommender.schema.items import Item
from tests.ranking.worlds import GENRES, World, fans, film, films, genre_of


def test_fans_get_their_genre(world):
    assert np.mean([world.share(GENRES[n % 4], user=f"fan-{n}") for n in range(40)]) > 0.9


def test_a_stranger_gets_trending_until_their_first_rating(world):
    assert world.ask(user="ann") == world.ask(method="hybrid" if world.engine.model else "trending")
    assert world.ask(user="ann").source == "trending"
    world.rate("ann", ["western-3"])
    assert world.ask(user="ann").source == "hybrid"
    assert world.share("western", user="ann") >= 0.9
    assert "western-3" not in world.items(user="ann", n=1000)


@pytest.mark.parametrize("low", [0.5, 2, "dislike"])
def test_a_low_rating_pushes_similar_items_away(world, low):
    def mean_place():
        items = world.items(user="ann", n=400)
        return np.mean([at for at, item in enumerate(items) if genre_of(item) == "horror"][:20])

    world.rate("ann", ["comedy-1", "horror-1", "comedy-2", "horror-2"])
    before = mean_place()
    world.rate("ann", ["horror-3"], low)
    assert mean_place() > before + 1

    world.rate("bob", ["horror-3"], low)
    assert world.share("horror", user="bob") == 0


def test_recent_ratings_outweigh_old_ones(world):
    world.rate("ann", [f"horror-{n}" for n in range(50, 200)])
    assert world.share("horror", user="ann") >= 0.9
    world.rate("ann", [f"comedy-{n}" for n in range(150, 200)])
    assert world.share("comedy", user="ann") >= 0.8


def test_one_more_rating_moves_a_settled_list(world):
    before = world.items(user="fan-0")
    world.rate("fan-0", ["western-150"])
    assert world.items(user="fan-0") != before


def test_a_new_item_reaches_fitting_users_only(world):
    world.rate("ann", ["horror-1", "horror-2"])
    world.rate("bob", ["comedy-1", "comedy-2"])
    world.state.put_items([film("premiere", "horror")])
    assert "premiere" in world.items(user="ann")
    assert "premiere" not in world.items(user="bob", n=50)


def test_an_item_with_no_neighbours_leads_to_content(world):
    world.state.put_items([film("obscure", "western")])
    world.rate("ann", ["obscure"])
    assert world.ask(user="ann").source == "content"
    assert world.share("western", user="ann") == 1
    world.rate("bob", ["never-catalogued"])
    assert world.ask(user="bob").source == "trending"
    assert "never-catalogued" not in world.items(user="bob", n=1000)


def test_stated_tastes_and_visitors(world):
    assert world.share("drama", prefer={"genres": {"Drama": 0.8}}) == 1
    assert world.share("drama", ratings={"drama-1": 5, "horror-1": 1, "unknown": 3}) >= 0.9
    assert world.share("drama", like="drama-7") == 1
    assert "drama-7" not in world.items(like="drama-7", n=1000)
    assert world.share("horror", user="fan-0", prefer={"genres": {"horror": -1}}) < 0.5
    assert world.share("drama", user="fan-0", like="drama-7") > 0.5


def test_a_stated_taste_acts_by_its_weight(world):
    def place(weight, genre):
        prefer = {"genres": {genre: weight, "unheard of": 1}}
        listed = world.ask(user="fan-0", n=400, prefer=prefer, explain=True).items
        assert np.isfinite([r.contribution for e in listed for r in e.because]).all()
        return np.mean([at for at, e in enumerate(listed) if genre_of(e.item) == genre][:10])

    drama = [place(weight, "drama") for weight in (0.001, 0.01, 0.1, 0.3, 0.6, 1, 3, 1e6)]
    assert drama == sorted(drama, reverse=True)
    assert drama[1] > 3 * drama[5] and drama[3] < drama[1] and drama[-1] == 4.5
    horror = [place(-weight, "horror") for weight in (0.01, 0.3, 1, 1e6)]
    assert horror == sorted(horror) and horror[0] < 6 < horror[2]

    world.state.put_items([film("premiere", "horror")])
    faint = {"user": "fan-0", "prefer": {"genres": {"drama": 0.01}}}
    assert world.items(**faint) == world.items(user="fan-0")
    assert "premiere" in world.items(n=20, **faint)


def test_a_group_gets_what_none_has_had_and_none_dislikes(world):
    world.rate("ann", ["horror-1", "comedy-1", "horror-2", "comedy-2"])
    world.rate("bob", ["comedy-0"])
    world.rate("bob", ["horror-5"], 1)
    assert world.share("comedy", users=["ann", "bob", "nobody"]) >= 0.9
    assert {"comedy-0", "comedy-1"}.isdisjoint(world.items(users=["ann", "bob"], n=1000))


@pytest.mark.parametrize("kind", ["view", "purchase"])
def test_events_without_stars_are_enough(kind):
    events = fans(kind=kind)
    outcome = train(World(events).state, None)
    assert outcome.scores["new"] > outcome.scores["trending"]
    world = World(events, model=outcome.model)
    assert np.mean([world.share(GENRES[n % 4], user=f"fan-{n}") for n in range(40)]) > 0.85


@pytest.mark.parametrize("repeat", [False, True])
def test_viewed_items_stay_and_bought_ones_come_back_if_asked(events, repeat):
    world = World(events, films(200), repeat_purchases=repeat)
    world.rate("ann", ["drama-1"], "purchase")
    world.rate("ann", ["drama-2"], "view")
    assert "drama-2" in world.items(user="ann", n=20)
    assert ("drama-1" in world.items(user="ann", n=20)) == repeat


def test_hidden_and_deleted_items_leave_at_once(world):
    queries = [{"user": "fan-1"}, {}, {"method": "popular"}, {"user": "fan-1", "explore": 1.0}]
    for query in queries:
        hidden, deleted = world.items(**query)[:2]
        world.state.put_items([film(hidden, hidden=True), Item(deleted, deleted=True)])
        assert {hidden, deleted}.isdisjoint(world.items(n=1000, **query))
