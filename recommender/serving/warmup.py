"""Running every kernel once on a toy store, so that none compiles or loads during real work."""

from itertools import cycle

import msgspec
import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.search import find_titles
from matinee.recommender.live import partial_index
from matinee.recommender.live.applier import RecordApplier
from matinee.recommender.live.codec import bundle
from matinee.recommender.live.index_sum import IndexSum, PartialCopy
from matinee.recommender.live.intake import Record, Rules
from matinee.recommender.live.profiles import timeline_of
from matinee.recommender.live.state import State
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Ratings
from matinee.recommender.ranking.model import DEFAULT, linear_model
from matinee.recommender.ranking.newcomers import NEWCOMER
from matinee.recommender.ranking.similar_items import SOURCES
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.events import DEFAULT_SCALE, DEFAULT_TYPES, Event
from matinee.recommender.schema.items import Item
from matinee.recommender.schema.query import Query, SimilarQuery
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel

_USERS, _ITEMS = 4, 8


def warm_up() -> None:
    """For a process that answers queries or writes lists."""
    state = _toy_state()
    content = ContentIndex(state)
    for model in (None, _toy_model(state)):
        engine = Engine(state, content, model)
        engine.lists(np.arange(-1, _USERS), _ITEMS)
        state.merge(*state.events())
        for query in (
            Query(user="0", explain=True, diversity=0.5, explore=0.5, exclude=["1"]),
            Query(users=["0", "1"], where={"genres": "0"}, like="2"),
            Query(ratings={"7": 5}, prefer={"genres": {"0": 1}}, explain=True),
            Query(user="0", method="svd" if model else "popular"),
            Query(user="0", method="user-item-knn", like="2"),
        ):
            engine.recommend(query)
        for by in SOURCES:
            engine.similar(SimilarQuery("0", by))
    find_titles(content, "0", 1)
    _warm_up_sharing(state)


def _warm_up_sharing(state: State) -> None:
    items, copy = np.arange(_ITEMS, dtype=np.int32), PartialCopy(state)
    copy.put_blocks([0], partial_index.packed_blocks(state, [0]))
    rows = partial_index.packed_rows(state, items)
    partial_index.packed_raters(state, items)
    timeline_of(state.tables, state.timeline(0))
    summed = IndexSum(state)
    summed.use({copy: 1})
    summed.put_rows(items, {copy: rows})
    state.need_rows(items)
    state.drop_users(items[:1])


def warm_up_training() -> None:
    from matinee.recommender.learning import train

    state = _toy_state()
    train(state, train(state, None).model)


def _toy_state() -> State:
    state, ids = State(ModelConfig(), DEFAULT_SCALE), [str(number) for number in range(_ITEMS)]
    for name, half in zip(ids, cycle("01"), strict=False):
        entry = Item(name, name, 2000, attributes={"genres": [half]}, vectors={"v": [1, int(half)]})
        state.put_items([entry])
    events = (Event(user, user + step, 4) for user in range(_USERS) for step in range(3))
    records = [Record(msgspec.json.encode(event), at, 0, at) for at, event in enumerate(events)]
    profiles, applier = (
        Rules(DEFAULT_SCALE, DEFAULT_TYPES).pack(records, 0).profiles,
        RecordApplier(state),
    )
    applier.apply(bundle(profiles.items()))
    applier.compacted("0", profiles[b"0"])
    state.cache_rows(1)
    state.by_recency(np.arange(_USERS))
    return state


def _toy_model(state: State) -> TrainedModel:
    """RSVD's arrays stand in for all three predictors, so that Surprise is not imported."""
    ratings = Ratings(*state.stars(), _USERS, _ITEMS, state.scale).take(slice(0))
    arrays = registry.train("rsvd", ratings, state.model_config)
    arrays |= {"clusters": arrays["table"][:2], "settings": np.frombuffer(b"{}", np.uint8)}
    fitted = dict.fromkeys(registry.DEFAULTS, arrays)
    newcomer = linear_model(NEWCOMER.defaults, NEWCOMER.learned)
    signals = {"items": np.zeros(1, int), "low_rating": np.zeros(4)}
    signals |= dict.fromkeys(("neighbours", "weights", "priors"), np.zeros((1, 2)))
    return TrainedModel(
        list(state.items.ids), fitted, DEFAULT, 0, newcomer=newcomer, signals=signals
    )
