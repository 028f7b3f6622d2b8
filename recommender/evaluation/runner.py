"""The protocol, run through the service's own update, training and ranking code."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from matinee.recommender.evaluation.protocol import Protocol
from matinee.recommender.learning import train
from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.validation import TOP
from matinee.recommender.live.state import State
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item
from matinee.recommender.serving.engine import Engine

METHODS = ("hybrid", "trending", "popular")


def start(protocol: Protocol, catalogue: Sequence[Item], model_config: ModelConfig) -> Replay:
    """A state with the catalogue and no events yet. It numbers users and items as the events do."""
    if not len(protocol.probes):
        raise BadInput(
            "nothing to score: the last fifth of the events holds no like, purchase, play or "
            "high rating of an item that is new to its user"
        )
    state = State(model_config, protocol.events.scale)
    users, records = state.records_of(protocol.events)
    state.put_items(catalogue)
    return Replay(state, users, records)


def probes(protocol: Protocol, replay: Replay) -> Iterator[tuple[Engine, np.ndarray]]:
    """At each probe, the engine as it then stands and the user, in an array of one."""
    engine = Engine(replay.state, replay.content, None)
    for learn, retrain in protocol.steps():
        replay.advance(learn.stop)
        if not retrain:
            yield engine, replay.users[learn.stop : learn.stop + 1]
        elif (outcome := train(replay.state, engine.model)).accepted:
            engine = Engine(replay.state, replay.content, outcome.model)


def replay(
    protocol: Protocol, replay: Replay, advance: Callable[[int], None]
) -> dict[str, np.ndarray]:
    """Each method's top ten at each probe. `advance` is told how many more are done."""
    lists = {method: np.empty((len(protocol.probes), TOP), np.int32) for method in METHODS}
    for index, (engine, user) in enumerate(probes(protocol, replay)):
        for method, own in lists.items():
            own[index] = engine.lists(user, TOP, method)[0]
        advance(1)
    return lists
