"""Running every kernel once on a toy store, so that none compiles or loads during real work."""

import numpy as np

from matinee.recommender.content import warmup
from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.event_table import EventTable
from matinee.recommender.schema.events import DEFAULT_SCALE, RATE
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Query
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel

_USERS, _ITEMS = 4, 8


def warm_up() -> None:
    """For a process that answers queries or writes lists."""
    warmup.warm_up()
    state = _toy_state()
    for model in (None, _toy_model(state)):
        engine = Engine(state, ContentIndex(state), model)
        engine.lists(np.arange(-1, _USERS), _ITEMS)
        state.merge(*state.events())
        for query in (
            Query(user="0", explain=True, diversity=0.5, explore=0.5, exclude=["1"]),
            Query(users=["0", "1"], where={"genres": "0"}, like="2"),
            Query(ratings={"7": 5}, prefer={"genres": {"0": 1}}, explain=True),
            Query(user="0", method="svd" if model else "popular"),
        ):
            engine.recommend(query)


def warm_up_training() -> None:
    from matinee.recommender.learning import train

    state = _toy_state()
    train(state, train(state, None).model)


def _toy_state() -> State:
    state, ids = State(ModelConfig(), DEFAULT_SCALE), [str(number) for number in range(_ITEMS)]
    state.put_items(
        [Item(name, name, 2000, attributes={"genres": [str(int(name) % 2)]}) for name in ids]
    )
    users = np.repeat(np.arange(_USERS, dtype=np.int32), 3)
    items = users + np.tile(np.arange(3, dtype=np.int32), _USERS)
    kinds, stars = np.zeros(len(users), np.uint8), np.full(len(users), 4, np.float32)
    times = np.arange(len(users))
    state.merge(
        *state.records_of(
            EventTable(ids[:_USERS], ids, [RATE], users, items, kinds, stars, times, state.scale)
        )
    )
    return state


def _toy_model(state: State) -> TrainedModel:
    """RSVD's arrays stand in for all three predictors, so that Surprise is not imported."""
    ratings = Ratings(*state.stars(), _USERS, _ITEMS, state.scale).take(slice(0))
    arrays = registry.train("rsvd", ratings, state.model_config)
    arrays |= {"clusters": arrays["table"][:2], "settings": np.frombuffer(b"{}", np.uint8)}
    fitted = dict.fromkeys(registry.DEFAULTS, arrays)
    return TrainedModel(list(state.items.ids), fitted, DEFAULT, 0)
