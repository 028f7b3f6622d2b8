"""The protocol, run through the service's own update, training and ranking code."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from recommender.engine import Engine
from recommender.errors import BadInput
from recommender.evaluation.protocol import Protocol
from recommender.items import Item
from recommender.learning import train
from recommender.learning.history import Rerun
from recommender.learning.trial import TOP
from recommender.live.state import State
from recommender.tuning import Tuning

METHODS = ("hybrid", "trending", "popular")


def start(protocol: Protocol, catalogue: Sequence[Item], tuning: Tuning) -> Rerun:
    """A state with the catalogue and no events yet. It numbers users and items as the events do."""
    if not len(protocol.probes):
        raise BadInput(
            "nothing to score: the last fifth of the events holds no like, purchase, play or "
            "high rating of an item that is new to its user"
        )
    state = State(tuning, protocol.events.scale)
    users, records = state.records_of(protocol.events)
    state.put_items(catalogue)
    return Rerun(state, users, records)


def probes(protocol: Protocol, rerun: Rerun) -> Iterator[tuple[Engine, np.ndarray]]:
    """At each probe, the engine as it then stands and the user, in an array of one."""
    engine = Engine(rerun.state, rerun.content, None)
    for learn, retrain in protocol.steps():
        rerun.advance(learn.stop)
        if not retrain:
            yield engine, rerun.users[learn.stop : learn.stop + 1]
        elif (outcome := train(rerun.state, engine.model)).accepted:
            engine = Engine(rerun.state, rerun.content, outcome.model)


def replay(
    protocol: Protocol, rerun: Rerun, advance: Callable[[int], None]
) -> dict[str, np.ndarray]:
    """Each method's top ten at each probe. `advance` is told how many more are done."""
    lists = {method: np.empty((len(protocol.probes), TOP), np.int32) for method in METHODS}
    for index, (engine, user) in enumerate(probes(protocol, rerun)):
        for method, own in lists.items():
            own[index] = engine.lists(user, TOP, method)[0]
        advance(1)
    return lists
