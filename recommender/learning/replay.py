"""Replaying past events in time order, so that each can be asked about before it is learned."""

import numpy as np
from msgspec.structs import replace

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.live.state import State
from matinee.recommender.ranking import evidence as e
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel

# Below this, the scaled activity could overflow.
_LEAST_SHARE = 1e-4
# Each channel of evidence grows as this power of the number of users: see `evidence.row_scale`.
_GROWTH = dict.fromkeys(
    (e.LAST, e.SHORT, e.MEDIUM, e.LONG, e.VISIT, e.AFTER, e.SHARED, e.OPPOSED), 0.4
)


class _ScaledRanker(Ranker):
    """Scales the evidence from a share of the users up to that from all of them."""

    def __init__(self, plain: Ranker, share: float) -> None:
        super().__init__(plain.content)
        self.learned = plain.learned
        channels = range(self.accumulator.sums.shape[1])
        self._factors = np.array([share ** -_GROWTH.get(c, 0) for c in channels], np.float32)

    def read(self, line: np.ndarray, allowed: np.ndarray | None = None) -> UserEvidence:
        evidence = super().read(line, allowed)
        self.accumulator.sums[: self.accumulator.size[0] + 1] *= self._factors
        return evidence


class Replay:
    """Events in order, and a state that has learned those before `position`.

    If they are the events of only a `share` of the users, `engine` ranks with the sums that all
    of the users would be expected to give, since the ranking model will be served with those.
    """

    def __init__(
        self, state: State, users: np.ndarray, records: np.ndarray, share: float = 1.0
    ) -> None:
        self.state, self.content = state, ContentIndex(state)
        self.users, self.records = users, records
        self.position, self.share = 0, max(share, _LEAST_SHARE)
        self._absent_activity = 0

    def engine(self, model: TrainedModel) -> Engine:
        engine = Engine(self.state, self.content, model)
        if self.share < 1:
            engine.ranker = _ScaledRanker(engine.ranker, self.share)
        return engine

    def advance(self, position: int) -> None:
        users, records = (column[self.position : position] for column in (self.users, self.records))
        if len(users) > 100:
            together = np.argsort(users, kind="stable")
            users, records = users[together], records[together]
        if len(users):
            self.state.merge(users, records)
            self.position = position
            if self.share < 1:
                # Features count in typical events, which is a total over `activity`. Adding the
                # absent users' activity alone divides every count and trend by the share.
                own = int(self.state.totals["activity"]) - self._absent_activity
                self._absent_activity = int(own / self.share) - own
                self.state.totals["activity"] = own + self._absent_activity


def time_order(times: np.ndarray) -> np.ndarray:
    """Ties are shuffled with a fixed seed: their order in a file often gives the item away."""
    shuffled = np.random.default_rng(0).permutation(len(times))
    return shuffled[np.argsort(times[shuffled], kind="stable")]


def replay_of(state: State) -> Replay:
    """From nothing but the catalogue. A view that a purchase has since outranked comes too."""
    return replay_of_records(state, state.users.ids, *state.events(whole=True))


def replay_of_records(
    state: State, ids: list[str], users: np.ndarray, records: np.ndarray, share: float = 1.0
) -> Replay:
    """With the state's catalogue and settings. `users` are positions in `ids`."""
    events = np.flatnonzero(records["rank"] > 0)
    order = events[time_order(records["time"][events])]
    past = State(state.model_config, state.scale)
    past.add_users(ids)
    past.add_items(state.items.ids)
    # An item that is hidden now was on offer when people picked it.
    entries = [entry for entry in state.catalogue if entry]
    past.put_items([replace(own, hidden=False) if own.hidden else own for own in entries])
    return Replay(past, users[order], records[order], share)
