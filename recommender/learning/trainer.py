"""One training, which holds at most `train_events` events at once.

A store that has no more than that is learned from whole. A larger one is read once, by user:

- The ranking model learns from a replay of as many users as fit. If that gives few picks, the
  next users are replayed too.
- The predictors are fitted on as many ratings as fit, and updated by the rest.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from matinee.recommender.learning.collection import ModelSamples
from matinee.recommender.learning.predictor_fit import (
    USER_SIZE,
    FittedPredictors,
    StreamedPredictors,
    fit_predictors,
    ratings_of,
)
from matinee.recommender.learning.ranking_fit import (
    CollectedPicks,
    RankingOutcome,
    collect_picks,
    fit_ranking,
)
from matinee.recommender.learning.replay import replay_of, replay_of_records
from matinee.recommender.live import resolution
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import NO_EVENTS, RECORD
from matinee.recommender.predictors import registry
from matinee.recommender.serving.model import TrainedModel

# The events read from a large store, at most. A user takes as long to read as USER_READ_COST.
MOST_READ, USER_READ_COST = 100_000_000, 20
# No further sample is replayed past any of these.
_ENOUGH_PICKS, _MOST_REPLAYS, _MOST_REPLAYED_EVENTS = 6_000, 16, 5_000_000
# In a sample, one id has at most this share of the room, for its latest events.
_ONE_IDS_ROOM = 0.02
_PAGE_USERS = 200


@dataclass(frozen=True)
class TrainingOutcome:
    model: TrainedModel
    accepted: bool
    reason: str
    # NDCG@10 of `new`, `current` and `trending` on next picks, and of `new_visits` and so on.
    # Without `current` if it has seen those events.
    scores: dict[str, float]
    signal_weights: dict[str, float]
    # Why each configured predictor that the model lacks could not be fitted.
    left_out: list[str]


def train(
    state: State, current: TrainedModel | None, free_memory: int | None = None
) -> TrainingOutcome:
    """The state is left as it is. With no current model, the default one is in use."""
    users = np.flatnonzero(state.standing)
    pages = np.array_split(
        np.random.default_rng(0).permutation(users), len(users) // _PAGE_USERS + 1
    )
    events = sum(np.count_nonzero(state.events(page, whole=True)[1]["rank"] > 0) for page in pages)
    if events + USER_SIZE * len(users) <= state.model_config.train_events:
        return _train_whole(state, current, free_memory)
    training, ids = Training(state, len(users), current, free_memory), state.users.ids
    for page in pages:
        training.add({ids[user]: state.events([user], whole=True)[1] for user in page.tolist()})
        if training.has_read_enough:
            break
    return training.finish()


def _train_whole(
    state: State, current: TrainedModel | None, free_memory: int | None
) -> TrainingOutcome:
    replay = replay_of(state)
    newest = int(replay.records["time"].max(initial=0))
    ranking = fit_ranking(collect_picks(replay), [], current)
    del replay
    names = registry.fitted_names(state.model_config)
    predictors = fit_predictors(ratings_of(state), names, state.model_config, free_memory)
    return _outcome(state, ranking, predictors, newest, [])


class Training:
    """`add` the store's users in a random order until `has_read_enough`, and then `finish`.

    The state gives the catalogue and the items' numbers. It is given the users if they all fit.
    """

    def __init__(
        self, state: State, n_users: int, current: TrainedModel | None, free_memory: int | None
    ) -> None:
        self._state, self._n_users = state, n_users
        self._current, self._free_memory = current, free_memory
        self._room = state.model_config.train_events
        self._predictors = StreamedPredictors(state, free_memory)
        self._slots = np.zeros(0, np.int32)
        self._users_read = self._events_read = self._newest = 0
        # The events of the users who wait for a replay, and the room that they take.
        self._waiting: dict[str, np.ndarray] = {}
        self._size = 0
        # The users read since the last replay, with those who have no events.
        self._users_passed = 0
        self._sampling = False
        self._last: CollectedPicks | None = None
        self._earlier: list[ModelSamples] = []
        self._ranking: RankingOutcome | None = None
        self._users_replayed = 0

    @property
    def has_read_enough(self) -> bool:
        cost = self._events_read + USER_READ_COST * self._users_read
        return self._sampling and cost >= MOST_READ

    def add(self, records: Mapping[str, np.ndarray]) -> None:
        """All the RECORDs of each of a few users, outdated or not."""
        if len(self._slots) < len(self._state.items):
            self._slots = np.full(2 * len(self._state.items), -1, np.int32)
        lengths = [len(own) for own in records.values()]
        page = np.concatenate([NO_EVENTS, *records.values()], dtype=RECORD)
        resolved = (resolution.resolve(own, self._slots) for own in (NO_EVENTS, *records.values()))
        outcomes = np.concatenate(list(resolved))
        kept = (outcomes != resolution.DROPPED) & (page["rank"] > 0)
        users = np.repeat(np.arange(len(lengths)), lengths)[kept]
        events, stands = page[kept], outcomes[kept] == resolution.STANDS
        self._users_read += len(records)
        self._events_read += len(page)
        self._newest = int(events["time"].max(initial=self._newest))
        if self._ranking is None:
            bounds = users.searchsorted(np.arange(len(records) + 1)).tolist()
            for user, name in enumerate(records):
                self._hold(name, events[bounds[user] : bounds[user + 1]])
        self._predictors.add(users[stands], events[stands])

    def finish(self) -> TrainingOutcome:
        state = self._state
        if not self._sampling:
            del self._predictors
            ids, users, events = self._take_waiting()
            state.merge(state.add_users(ids)[users], events)
            del users, events
            return _train_whole(state, self._current, self._free_memory)
        # A last, small group of users would teach with too little evidence.
        if self._ranking is None and (self._last is None or self._size > self._room / 2):
            self._replay()
        ranking = self._ranking or self._fit_ranking()
        total = max(self._n_users, self._users_read)
        notes = [f"the ranking model learned from {self._users_replayed:,} of {total:,} users"]
        if cut_short := self.has_read_enough and self._users_read < total:
            notes.append(f"the predictors learned from {self._users_read:,} of them")
        predictors = self._predictors.finish(self._users_read / total if cut_short else 1)
        return _outcome(state, ranking, predictors, self._newest, notes)

    def _hold(self, name: str, events: np.ndarray) -> None:
        if not self._sampling and len(events) and self._size + len(events) + USER_SIZE > self._room:
            self._sampling = True
            self._waiting = {name: self._latest(own) for name, own in self._waiting.items()}
            self._size = sum(len(own) + USER_SIZE for own in self._waiting.values())
        if self._sampling:
            events = self._latest(events)
            if self._size + len(events) + USER_SIZE > self._room:
                self._replay()
        self._users_passed += 1
        if len(events) and self._ranking is None and name not in self._waiting:
            self._waiting[name] = events.copy()
            self._size += len(events) + USER_SIZE

    def _latest(self, events: np.ndarray) -> np.ndarray:
        most = int(self._room * _ONE_IDS_ROOM)
        if len(events) <= most:
            return events
        return events[np.argsort(events["time"], kind="stable")[-most:]]

    def _take_waiting(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        waiting, self._waiting, self._size = self._waiting, {}, 0
        lengths = [len(own) for own in waiting.values()]
        users = np.repeat(np.arange(len(waiting), dtype=np.int32), lengths)
        return list(waiting), users, np.concatenate([NO_EVENTS, *waiting.values()], dtype=RECORD)

    def _replay(self) -> None:
        if self._last:
            self._earlier.append(self._last.samples)
            self._last = None
        share = self._users_passed / max(self._n_users, self._users_read)
        self._users_replayed += self._users_passed
        self._users_passed = 0
        self._last = collect_picks(replay_of_records(self._state, *self._take_waiting(), share))
        picks = sum(len(samples.personal.x) for samples in (*self._earlier, self._last.samples))
        replays = min(_MOST_REPLAYS, _MOST_REPLAYED_EVENTS // self._room)
        if picks >= _ENOUGH_PICKS or len(self._earlier) + 1 >= replays:
            self._fit_ranking()

    def _fit_ranking(self) -> RankingOutcome:
        assert self._last
        self._ranking = fit_ranking(self._last, self._earlier, self._current)
        self._last, self._earlier, self._waiting, self._size = None, [], {}, 0
        return self._ranking


def _outcome(
    state: State,
    ranking: RankingOutcome,
    predictors: FittedPredictors,
    newest: int,
    notes: list[str],
) -> TrainingOutcome:
    fitted, left_out = predictors
    model = replace(
        ranking.model, item_ids=list(state.items.ids), predictors=fitted, learned_until=newest
    )
    scores = {
        name + suffix: float(values.mean())
        for suffix, (gains, _) in (("", ranking.picks), ("_visits", ranking.visits))
        for name, values in gains.items()
        if len(values)
    }
    accepted, verdict = _verdict(model, ranking)
    reason = "; ".join([verdict, *ranking.notes, *notes, *left_out])
    return TrainingOutcome(model, accepted, reason, scores, ranking.signal_weights, left_out)


def _verdict(model: TrainedModel, ranking: RankingOutcome) -> tuple[bool, str]:
    if not model.finite:
        return False, "it holds numbers that are not finite"
    tasks = {"recent events": ranking.picks, "return visits": ranking.visits}
    figures = [
        f"{gains['new'].mean():.3f} against {gains['current'].mean():.3f} on {len(users):,} {name}"
        for name, (gains, users) in tasks.items()
        if "current" in gains
    ]
    if not figures:
        return True, "too few new picks to compare it with the model in use"
    worse = any(scores.is_worse_than("current") for scores in tasks.values())
    verdict = "clearly worse than" if worse else "it holds up beside"
    return not worse, f"{verdict} the model in use: NDCG@10 {', and '.join(figures)}"
