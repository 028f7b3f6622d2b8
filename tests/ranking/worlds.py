"""Small stores in which it is known what each user should get."""

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_SCALE
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Query
from matinee.recommender.serving.engine import Engine

GENRES = ("horror", "comedy", "drama", "western")
START, MINUTE = 1_600_000_000_000, 60_000


def table(events):
    """From (user, item, stars or a type's name, time)."""
    users, items, what, times = zip(*events, strict=True) if events else [()] * 4
    kinds = [each if isinstance(each, str) else "rate" for each in what]
    columns = [
        np.unique(np.array(each, str), return_inverse=True) for each in (users, items, kinds)
    ]
    user, item, kind = (numbers.astype(np.int32) for _, numbers in columns)
    stars = np.array([np.nan if isinstance(each, str) else each for each in what], np.float32)
    names = (names.tolist() for names, _ in columns)
    return EventTable(
        *names, user, item, kind.astype(np.uint8), stars, np.array(times, np.int64), DEFAULT_SCALE
    )


def film(name, genre=None, **fields):
    return Item(
        name, name.title(), 2000, attributes={"genres": [genre or genre_of(name)]}, **fields
    )


def genre_of(name):
    return name.split("-")[0]


def films(each):
    return [film(f"{genre}-{number}") for genre in GENRES for number in range(each)]


def fans(users=400, each=200, events=25, kind=None, seed=0):
    """Nine in ten of a user's events are in their own genre, and they like those better."""
    random, found = np.random.default_rng(seed), []
    chances = 1 / (np.arange(each) + 15)
    for user in range(users):
        start = START + int(random.integers(100_000)) * MINUTE
        for k, number in enumerate(random.choice(each, events, False, chances / chances.sum())):
            own = random.random() < 0.9
            genre = GENRES[user % len(GENRES) if own else random.integers(len(GENRES))]
            stars = float(random.choice([4, 4.5, 5] if own else [1, 2, 3]))
            found.append((f"fan-{user}", f"{genre}-{number}", kind or stars, start + k * MINUTE))
    return found


class World:
    def __init__(self, events=(), catalogue=(), model=None, **model_config):
        self.state = State(ModelConfig(**model_config), DEFAULT_SCALE)
        self.state.put_items(list(catalogue))
        self.content, self.clock = ContentIndex(self.state), START
        self.add(list(events))
        self.engine = Engine(self.state, self.content, model)

    def add(self, events):
        self.state.merge(*self.state.records_of(table(events)))
        self.clock = max([self.clock, *(event[3] for event in events)])

    def rate(self, user, items, what=5):
        self.add(
            [(user, item, what, self.clock + (k + 1) * MINUTE) for k, item in enumerate(items)]
        )

    def ask(self, **query):
        return self.engine.recommend(Query(**query))

    def items(self, **query):
        return [entry.item for entry in self.ask(**query).items]

    def share(self, genre, **query):
        return np.mean([genre_of(item) == genre for item in self.items(**query)])
