"""Small states to test on, and content similarity computed the plain way."""

import math
from collections import Counter

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import SimilarQuery
from matinee.recommender.serving.engine import Engine


def film(name, title=None, year=None, hidden=False, **attributes):
    return Item(str(name), title, year, hidden, attributes=attributes)


def indexed(items=(), ratings=(), **model_config):
    content = ContentIndex(State(ModelConfig(**model_config), DEFAULT_SCALE))
    if items:
        content.state.put_items(items)
    rate(content.state, ratings)
    return content


def rate(state, ratings):
    """Apply (user, item, stars), a minute apart."""
    for minute, (user, item, stars) in enumerate(ratings):
        items, time = state.add_items([str(item)]), 10**12 + minute * 60_000
        state.merge(state.add_users([str(user)]), state.visitor_timeline(items, [stars], time))


def by_id(content, scores):
    """The items that are results, with their scores."""
    pairs = zip(content.state.items.ids, scores.tolist(), strict=True)
    return {item: score for item, score in pairs if score > -np.inf}


def engine_of(content):
    return Engine(content.state, content, None)


def similar(content, item, n, by="hybrid", attributes=(), **more):
    return engine_of(content).similar(SimilarQuery(item, by, list(attributes), n=n, **more))


def rarities(catalogue):
    """Of the titles' words."""
    entries = [entry for entry in catalogue if entry]
    counts = Counter(word for entry in entries for word in sets_of(entry)["title"])
    return {word: math.log((len(entries) + 1) / (count + 0.5)) for word, count in counts.items()}


def cosine_sum(x, y, weights=None, only=None, rarity=None):
    """Of two items whose attributes are lists, and whose titles are plain words."""

    def square(values):
        return sum(rarity[value] ** 2 if name == "title" else 1 for value in values)

    x, y, total = sets_of(x), sets_of(y), 0.0
    for name in x.keys() & y.keys():
        if (not only or name in only) and (shared := x[name] & y[name]):
            size = math.sqrt(square(x[name]) * square(y[name]))
            total += (weights or {}).get(name, 1) * square(shared) / size
    return total


def sets_of(item):
    if not item:
        return {}
    lists = item.attributes | {"title": (item.title or "").split()}
    return {name: set(values) for name, values in lists.items() if isinstance(values, list)}


def random_films(count, seed, cast=0, words=0):
    """With few genres, so that many tie, and optionally a cast or a title of `words`."""
    random = np.random.default_rng(seed)

    def some(prefix, of, most):
        return [f"{prefix}{n}" for n in random.choice(of, random.integers(1, most + 1), False)]

    return [
        film(
            n,
            " ".join(some("w", words, 3)) if words else None,
            hidden=n % 11 == 0,
            genres=some("g", 6, 3),
            cast=some("c", 60, cast) if cast else [],
        )
        for n in range(count)
    ]


def random_ratings(count, users, items, seed):
    random = np.random.default_rng(seed)
    columns = random.integers(users, size=count), items * random.random(count) ** 2
    return [(user, int(item), random.integers(1, 6)) for user, item in zip(*columns, strict=True)]
