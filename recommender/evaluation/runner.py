"""The protocol, run through the service's own update, training and ranking code."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from matinee.recommender.evaluation.protocol import SIMILAR, Protocol
from matinee.recommender.learning import train
from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.validation import TOP
from matinee.recommender.live.state import State
from matinee.recommender.ranking.similar_items import SOURCES
from matinee.recommender.schema.config import ModelConfig
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.items import Item
from matinee.recommender.serving.engine import Engine

METHODS = ("hybrid", "trending", "popular")
# For each task and method, a row of item numbers for each probe.
Lists = dict[str, dict[str, np.ndarray]]


def start(protocol: Protocol, catalogue: Sequence[Item], model_config: ModelConfig) -> Replay:
    """A state with the catalogue and no events yet. It numbers users and items as the events do."""
    if not len(protocol.asked):
        raise BadInput(
            "nothing to score: the last fifth of the events holds none that shows interest in an "
            "item that is new to its user"
        )
    state = State(model_config, protocol.events.scale)
    users, records = state.records_of(protocol.events)
    state.put_items(catalogue)
    return Replay(state, users, records)


def engines(protocol: Protocol, replay: Replay) -> Iterator[Engine]:
    """At each position that is asked about, the engine as it then stands."""
    engine = Engine(replay.state, replay.content, None)
    for learn, retrain in protocol.steps():
        replay.advance(learn.stop)
        if not retrain:
            yield engine
        elif (outcome := train(replay.state, engine.model)).accepted:
            engine = Engine(replay.state, replay.content, outcome.model)


def by_task(protocol: Protocol, personal: dict[str, np.ndarray]) -> Lists:
    """From each method's lists at all the positions that are asked about."""
    return {
        task: {
            name: own[protocol.asked.searchsorted(probes.positions)]
            for name, own in personal.items()
        }
        for task, probes in protocol.tasks.items()
        if task != SIMILAR
    }


def replay(protocol: Protocol, replay: Replay, on_probe: Callable[[Engine], None]) -> Lists:
    """Each method's top ten at each probe. `on_probe` is called at each position."""
    personal = {method: np.empty((len(protocol.asked), TOP), np.int32) for method in METHODS}
    similar = {by: np.empty((len(protocol.followed), TOP), np.int32) for by in SOURCES}
    rows = {at: row for row, at in enumerate(protocol.tasks[SIMILAR].positions.tolist())}
    for index, engine in enumerate(engines(protocol, replay)):
        for method, own in personal.items():
            own[index] = engine.unseen_list(int(replay.users[replay.position]), TOP, method)
        for by, own in similar.items() if (row := rows.get(replay.position, -1)) >= 0 else ():
            own[row] = engine.similar_lists(protocol.followed[row : row + 1], TOP, by).items[0]
        on_probe(engine)
    return by_task(protocol, personal) | {SIMILAR: similar}
