"""One pass over the recent events, which notes what every ranking model learns from."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from matinee.recommender.content.similar import nearest_by_content, search_of
from matinee.recommender.learning.item_signals import fit_item_signals
from matinee.recommender.learning.low_ratings import LowRatings
from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.samples import SampleCollector, TrainingSamples
from matinee.recommender.learning.tasks import Probes
from matinee.recommender.learning.type_worth import TypeWorth
from matinee.recommender.predictors.base import Arrays
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking import learned, newcomers, similar_features
from matinee.recommender.ranking.candidates import choose
from matinee.recommender.ranking.ranker import Ranker

_TREND_LAG_EVENTS = 64
# The items' signals are fitted again when the events have grown by these factors, so that they are
# about as fresh as those that will be served.
_PRIORS_GROWTH, _WEIGHTS_GROWTH = 1.04, 1.3
# The weight of return visits beside that of next picks, if there are half as many or more.
_VISIT_WEIGHT = 0.75
# What newcomers pick changes with a site's front page. So the newest quarter lead, or so many.
_LEAST_NEWCOMERS = 15


class TrainingProbes(NamedTuple):
    picks: Probes
    visits: Probes
    newcomers: Probes
    # Picks again, each with the item of its user's previous event.
    followers: Probes
    followed: np.ndarray
    # The positions of some ratings, high and low.
    ratings: np.ndarray


class ModelSamples(NamedTuple):
    personal: TrainingSamples
    newcomer: TrainingSamples
    similar: TrainingSamples


class Collection:
    """Call `run` once. `signals` and `worth` are then as they were last fitted."""

    def __init__(self, replay: Replay, ranker: Ranker, probes: TrainingProbes) -> None:
        self._replay, self._ranker, self._probes = replay, ranker, probes
        picks, visits, first_visits, followers = (len(own.positions) for own in probes[:4])
        self._personal = SampleCollector(f.PERSONAL, picks + visits)
        self._newcomer = SampleCollector(newcomers.NEWCOMER, first_visits)
        self._similar = SampleCollector(similar_features.SIMILAR, followers)
        self._low_ratings, self._worth = LowRatings(), TypeWorth(replay.state.event_types.names)
        self.signals: Arrays = {}
        self.worth: dict[str, float] = {}
        self._described: tuple[int, np.ndarray, np.ndarray] | None = None

    def run(self) -> ModelSamples:
        replay, priors_at, weights_at = self._replay, 0, 0
        self._ranker.top_trending.allowed_lag = _TREND_LAG_EVENTS
        for position, steps in sorted(self._agenda().items()):
            replay.advance(position)
            if position > priors_at * _PRIORS_GROWTH:
                self._refit(position, weights := position > weights_at * _WEIGHTS_GROWTH)
                priors_at, weights_at = position, position if weights else weights_at
            self._ranker.refresh()
            for step in steps:
                step()
        self.worth = self._worth.fit()
        if self.signals:
            self.signals["low_rating"] = self._low_ratings.fit()
        return ModelSamples(self._personal.samples, self._newcomer.samples, self._similar.samples)

    def _agenda(self) -> dict[int, list[Callable[[], None]]]:
        picks, visits, first_visits, followers, _, ratings = self._probes
        share = min(1, 2 * len(visits.positions) / max(len(picks.positions), 1))
        agenda = defaultdict[int, list[Callable[[], None]]](list)
        visit_weight = _VISIT_WEIGHT * share**0.5
        for note, probes, weight in (
            (self._note_pick, picks, 1.0),
            (self._note_list, visits, visit_weight),
            (self._note_newcomer, first_visits, 1.0),
            (self._note_similar, followers, 1.0),
        ):
            answers = self._answers(probes, weight)
            for position, own in zip(probes.positions.tolist(), answers, strict=True):
                agenda[position].append(partial(note, *own))
        for position in ratings.tolist():
            agenda[position].append(self._note_rating)
        return agenda

    def _answers(self, probes: Probes, total: float) -> list[tuple[np.ndarray, np.ndarray]]:
        """Items and weights. Each counts for less among many, and for a user with many probes."""
        if not probes.answers:
            return []
        users, sizes = self._replay.users[probes.positions], np.array([*map(len, probes.answers)])
        records = self._replay.records[np.concatenate(probes.answers)]
        weights = (np.bincount(users)[users] + 10.0) ** -0.25 * sizes**-0.75
        weights = records["weight"] * weights.repeat(sizes)
        columns = records["item"].copy(), weights * (total / weights.sum())
        return list(zip(*(np.split(own, sizes.cumsum()[:-1]) for own in columns), strict=True))

    def _refit(self, end: int, weights: bool) -> None:
        replay, ranker = self._replay, self._ranker
        types, count = replay.state.event_types, len(replay.state.items)
        past = replay.users[:end], replay.records[:end]
        self.signals |= fit_item_signals(*past, types, count, weights)
        self.signals["low_rating"] = np.zeros(0, np.float32)
        known = self.signals, self._worth.fit(), ranker.learned.predictors
        ranker.learned = learned.load(*known, np.arange(count), types)

    def _line(self) -> np.ndarray:
        return self._replay.state.timeline(int(self._replay.users[self._replay.position]))

    def _note_pick(self, picked: np.ndarray, weights: np.ndarray) -> None:
        self._note_list(picked, weights)
        if len(line := self._line()):
            self._worth.add(self._ranker, self._ranker.seeds(line), int(picked[0]), weights[0])

    def _note_list(self, picked: np.ndarray, weights: np.ndarray) -> None:
        ranker, position = self._ranker, self._replay.position
        if not self._described or self._described[0] != position:
            if not (user := ranker.read(self._line())).neighbours:
                return
            items = choose(ranker, user)
            self._described = position, f.describe(ranker, user, items), items
        self._personal.add(*self._described[1:], picked, weights)

    def _note_newcomer(self, picked: np.ndarray, weights: np.ndarray) -> None:
        positions, items = self._probes.newcomers.positions, newcomers.candidates(self._ranker)
        later = len(positions) - positions.searchsorted(self._replay.position)
        weights = weights * np.exp(-later / max(_LEAST_NEWCOMERS, len(positions) / 4))
        self._newcomer.add(newcomers.describe(self._ranker, items), items, picked, weights)

    def _note_similar(self, picked: np.ndarray, weights: np.ndarray) -> None:
        ranker, search = self._ranker, search_of(self._ranker.content)
        at = self._probes.followers.positions.searchsorted(self._replay.position)
        asked = self._probes.followed[at : at + 1].copy()
        others, scores = nearest_by_content(
            ranker.content, search, asked, similar_features.BY_CONTENT
        )
        sources = ranker.state.tables, search, similar_features.sources_of(ranker)
        items, x, by_ratings = similar_features.describe(
            *sources, int(asked[0]), others[scores > 0]
        )
        if by_ratings:
            self._similar.add(x, items, picked, weights)

    def _note_rating(self) -> None:
        at = self._replay.position
        self._low_ratings.add(self._ranker, self._line(), self._replay.records[at : at + 1])
