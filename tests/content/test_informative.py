"""Values that say nothing about an item must not change what is like it."""

import itertools

import numpy as np
import pytest

from matinee.recommender.content.filters import where
from matinee.recommender.content.scores import content_scores, soft_set
from matinee.recommender.content.values import InformativeValues
from matinee.recommender.schema.items import Item
from tests.content.plain import film, indexed, random_films, similar
from tests.ranking.worlds import World

MAKES = ["red", "blue", "ivory", "vintage", "spotty", "floral", "retro", "pink", "tin", "oak"]
KINDS = ["butter dish", "cake stand", "garden hose", "wall clock", "lunch box", "door mat"]
TITLES = [f"{make} {kind}" for kind, make in itertools.product(KINDS, MAKES)]

UNINFORMATIVE = {
    "in stock": lambda n: {"availability": "in_stock"},
    "mostly in stock": lambda n: {"availability": "in_stock" if n % 9 else "out_of_stock"},
    "half in stock": lambda n: {"availability": "In stock" if n % 2 else "Sold out"},
    "one currency": lambda n: {"currency": "GBP", "tags": ["all", "new"], "taxed": True},
    "unique": lambda n: {"url": f"/p/{n}", "sku": f"S{n}", "images": [f"{n}a", f"{n}b"]},
    "times": lambda n: {"updated_at": f"2024-05-01T10:00:0{n % 9}Z"},
}
FLAGS = {
    "mostly one currency": lambda n: {"currency": "GBP" if n % 9 else "EUR"},
    "a flag": lambda n: {"featured": n % 2 == 0},
    "a flag on some": lambda n: {} if n % 9 else {"on_sale": True},
}
QUERIES = [
    *({"like": item, "method": m} for item in "01" for m in ("hybrid", "content", "attribute-knn")),
    *({"ratings": {item: 5}, "method": m} for item in "01" for m in ("hybrid", "content")),
]


def shop(extra=lambda n: {}):
    """The first ten are butter dishes."""
    return [film(n, title, **extra(n)) for n, title in enumerate(TITLES)]


@pytest.mark.parametrize("extra", (UNINFORMATIVE | FLAGS).values(), ids=UNINFORMATIVE | FLAGS)
def test_a_butter_dish_is_like_butter_dishes(extra):
    world = World(catalogue=shop(extra))
    for item, by in itertools.product("01", ("hybrid", "content")):
        assert max(int(e.item) for e in similar(world.content, item, 9, by).items) < 10
    for query in QUERIES:
        assert max(map(int, world.items(n=9, **query))) < 10
    visitor = {"ratings": {"0": 5, "1": 5, "10": 5}, "n": 4}
    kinds = [{int(i) // 10 for i in world.items(diversity=d, **visitor)} for d in (0.0, 1.0)]
    assert kinds[0] == {0} and kinds[1] >= {0, 1}


@pytest.mark.parametrize("extra", UNINFORMATIVE.values(), ids=UNINFORMATIVE)
def test_values_that_say_nothing_change_no_score(extra):
    plain, fed = World(catalogue=shop()), World(catalogue=shop(extra))
    assert similar(fed.content, "0", 60) == similar(plain.content, "0", 60)
    for query in QUERIES:
        assert fed.ask(diversity=0.5, **query) == plain.ask(diversity=0.5, **query)


@pytest.mark.parametrize("extra", (UNINFORMATIVE | FLAGS).values(), ids=UNINFORMATIVE | FLAGS)
def test_a_query_that_names_a_value_still_finds_it(extra):
    content = indexed(shop(extra))
    for name, value in extra(0).items():
        having = [extra(n).get(name) == value for n in range(len(TITLES))]
        value = value[0] if isinstance(value, list) else value
        assert where(content, {name: value}).tolist() == having
        assert soft_set(content, {name: {str(value): 1}}).tolist() == having
        alike = similar(content, "0", 60, "content", [name]).items
        assert sum(entry.score for entry in alike) == pytest.approx(sum(having) - 1)


def test_rare_values_count_beside_a_common_one():
    def score(extra, other, **model_config):
        content = indexed([film(n, **extra(n)) for n in range(100)], **model_config)
        return content_scores(content, np.array([0]), np.ones(1))[other]

    def languages(n):
        return {"language": "en" if n % 10 else f"other{n % 50}"}

    assert score(languages, 50) == 1
    assert score(lambda n: {"tags": ["all", n % 3]}, 3) == 1
    assert score(FLAGS["mostly one currency"], 9) == 0.01
    assert score(FLAGS["mostly one currency"], 9, attribute_weights={"currency": 1}) == 1


def test_a_feed_leaves_items_sharing_their_vectors():
    films = random_films(500, seed=0)
    fed = [
        film(
            n,
            f"Film numbered {n}",
            **entry.attributes,
            **UNINFORMATIVE["unique"](n),
            **UNINFORMATIVE["times"](n),
        )
        for n, entry in enumerate(films)
    ]
    plain, content = indexed(films), indexed(fed)
    plain.refresh()
    content.refresh()
    assert content.titles.empty
    groups = [each.values.vectors.members["group"].tolist() for each in (plain, content)]
    assert groups[0] == groups[1]


def test_a_stock_patch_revises_one_item(monkeypatch):
    """Even as the share in stock passes the point at which a value is common."""
    content, revised = indexed(shop(UNINFORMATIVE["in stock"])), []
    content.refresh()
    derive = InformativeValues._derive

    def counted(self, items, count):
        revised.append(len(items))
        derive(self, items, count)

    monkeypatch.setattr(InformativeValues, "_derive", counted)
    for n, title in enumerate(TITLES):
        content.state.put_items([film(n, title, availability="out_of_stock")])
        content.refresh()
    assert set(revised) == {1}


@pytest.mark.parametrize("seed", range(4))
def test_a_long_running_index_agrees_with_a_fresh_one(seed):
    """Shares drift up and down, so that values become and cease to be common, lone or flags."""
    random, content, final = np.random.default_rng(seed), indexed(), {}

    def entry(name, share):
        if random.random() < 0.1:
            return Item(name, deleted=True)
        usual = random.random(4) < share
        return film(
            name,
            f"{'acme' * int(usual[0])} w{random.integers(40)}",
            currency="GBP" if usual[1] else f"c{random.integers(5)}",
            tags=["all"] * int(usual[2]) + random.integers(60, size=random.integers(3)).tolist(),
            sale=bool(random.integers(2)) if usual[3] else random.choice(["", "", "soon"]).item(),
            updated=f"2024-05-01 10:00:{random.random()}",
        )

    for step in range(120):
        names = map(str, random.choice(36, random.choice([1, 1, 2, 15]), False))
        batch = [entry(name, 0.8 + 0.3 * np.sin(step / 8)) for name in names]
        content.state.put_items(batch)
        final |= {each.item: each for each in batch}
        fresh = indexed([final[name] for name in sorted(final)])
        for name in final:
            assert similar(content, name, 6) == similar(fresh, name, 6)
