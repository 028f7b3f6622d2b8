"""What events say, and how far any one id or any batch of new ids can move the lists."""

import numpy as np
import pytest

from matinee.recommender.learning import train
from matinee.recommender.schema.events import DAY_MS, EventType
from tests.ranking.worlds import GENRES, MINUTE, START, World, films

USERS = [f"reader-{number}" for number in range(200)]


def news(days=20, per_day=1100):
    """A site where each day has its own new items, so that the ranking model leans on trends."""
    random, events = np.random.default_rng(0), []
    for step in range(days * per_day):
        day, user = step // per_day, int(random.integers(1500))
        number = max(0, 5 * day + 4 - int(random.exponential(8)))
        genre = GENRES[user % 4 if random.random() < 0.6 else random.integers(4)]
        events.append((f"reader-{user}", f"{genre}-{number}", 5, START + step * DAY_MS // per_day))
    return events


@pytest.fixture(scope="module")
def model():
    return train(World(news(), films(200)).state, None).model


@pytest.fixture
def site(model):
    return World(news(), films(200), model)


def top_tens(world):
    return [set(world.items(user=user)) for user in USERS]


def kept(before, after):
    return np.mean([len(old & new) for old, new in zip(before, after, strict=True)])


@pytest.mark.parametrize("method", ["hybrid", "trending", "popular"])
@pytest.mark.parametrize("what", [0.5, 2, "dislike", "glance"])
def test_dislikes_and_weightless_events_add_nothing(method, what):
    panned = [(f"u{n}", "flop", what, START + n) for n in range(30)]
    liked = [("a", "gem", 5, START), ("b", "gem", 5, START), ("c", "seen", "view", START)]
    found = World(panned + liked, types={"glance": EventType(1, 0)}).ask(method=method).items
    assert [(e.item, e.score) for e in found] == [("gem", 2), ("seen", 0.25), ("flop", 0)]


@pytest.mark.parametrize("what", ["view", 5])
def test_fifty_new_ids_do_not_put_an_item_on_personal_lists(site, what):
    site.add([(f"new-{n}", "drama-150", what, site.clock + n) for n in range(50)])
    assert sum("drama-150" in listed for listed in top_tens(site)) < 10


def test_fifty_regular_users_do(site):
    site.add([(f"reader-{n}", "drama-150", 5, site.clock + n) for n in range(1000, 1050)])
    assert sum("drama-150" in listed for listed in top_tens(site)) > 100


@pytest.mark.parametrize(("strangers", "least"), [(1, 9.9), (300, 8.5)])
def test_going_live_years_after_an_import_keeps_the_lists(site, strangers, least):
    before, today = top_tens(site), site.clock + 3000 * DAY_MS
    site.add(
        [(f"new-{n}", f"drama-{n % 200}", "view", today + n * MINUTE) for n in range(strangers)]
    )
    assert kept(before, top_tens(site)) >= least


def test_a_crawler_moves_neither_the_lists_nor_the_present(site):
    before, trending = top_tens(site), site.items()
    pages = [*site.state.items.ids, *(f"page-{n}" for n in range(100_000))][::-1]
    later = site.clock + 100 * DAY_MS
    site.add([("crawler", page, "view", later + n) for n, page in enumerate(pages)])
    assert kept(before, top_tens(site)) >= 9
    assert set(site.items()) == set(trending)
