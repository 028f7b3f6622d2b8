"""Learning the ranking models from one replay, or from several that each have some of the users.

1. Go back to the start of the recent events, and fit the predictors on what came before.
2. Replay the recent events, noting features before each probe.
3. Fit the ranking models on the samples of every replay.
4. Score the personal one on the last replay's newest events, beside the model in use.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from matinee.recommender.learning import network, validation
from matinee.recommender.learning.collection import Collection, ModelSamples, TrainingProbes
from matinee.recommender.learning.item_signals import fit_item_signals
from matinee.recommender.learning.predictor_fit import fit_predictors, ratings_of
from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.samples import TrainingSamples
from matinee.recommender.learning.tasks import Probes, Tasks
from matinee.recommender.predictors import registry
from matinee.recommender.ranking.features import PERSONAL
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.ranking.newcomers import NEWCOMER
from matinee.recommender.ranking.similar_features import SIMILAR
from matinee.recommender.serving.model import TrainedModel

_RECENT_SHARE, _MOST_RECENT = 0.6, 100_000
# A sample has little evidence for its earlier picks, and the next sample brings more picks.
_RECENT_SHARE_OF_SAMPLE = 0.4
_MOST_PICKS, _MOST_VISITS, _MOST_NEWCOMERS, _MOST_FOLLOWERS = 18_000, 4_000, 1_500, 8_000
_MOST_RATINGS = 2_000
_HELD_SHARE, _MOST_HELD, _MOST_TRIED = 0.03, 5_000, 400
_FEWEST_SAMPLES, _FEWEST_NEWCOMERS = 300, 40
_PERSONAL_UNITS, _SIMILAR_UNITS = 40, 12
_NEWCOMER_STEPS, _PRIOR_NEWCOMERS = 400, 100
# With all of what it learns, the model of similar items lists bestsellers for everything.
_SIMILAR_SHARE = 0.6
_ONE_IDS_SHARE, _ONE_IDS_LEAST, _ONE_IDS_MOST = 0.01, 20, 1000


class HeldOutScores(NamedTuple):
    """The NDCG of `new`, `trending` and, if it can be judged, `current` at each probe of a task."""

    gains: dict[str, np.ndarray]
    users: np.ndarray  # whose probes those are

    def is_worse_than(self, other: str) -> bool:
        gains = self.gains
        return other in gains and validation.clearly_worse(gains["new"], gains[other], self.users)


class RankingOutcome(NamedTuple):
    model: TrainedModel  # with the predictors of step 1
    picks: HeldOutScores
    visits: HeldOutScores
    signal_weights: dict[str, float]
    notes: list[str]


class CollectedPicks(NamedTuple):
    """A replay that has reached the events held back, with the samples that it gave."""

    replay: Replay
    early: TrainedModel  # the default ranking model, and signals that have seen nothing held back
    samples: ModelSamples
    tried: tuple[Probes, Probes]  # the picks and the visits held back


def collect_picks(replay: Replay) -> CollectedPicks:
    """Steps 1 and 2."""
    state, records, shares = replay.state, replay.records, _event_shares(replay.users)
    total, running = shares.sum(), shares.cumsum()
    recent_share = _RECENT_SHARE if replay.share == 1 else _RECENT_SHARE_OF_SAMPLE
    sizes = (
        min(total * recent_share, _MOST_RECENT),
        min(max(total * _HELD_SHARE, min(total / 10, 500)), _MOST_HELD),
    )
    recent, held = running.searchsorted(total - np.array(sizes), "right").tolist()
    random = np.random.default_rng(0)

    def drawn(positions: np.ndarray, most: int) -> np.ndarray:
        kept = np.flatnonzero(random.random(len(positions)) < shares[positions])
        return np.sort(random.permutation(kept)[:most])

    def some(probes: Probes, most: int) -> Probes:
        return probes.take(drawn(probes.positions, most))

    tasks, end = Tasks(replay.users, records, state.event_types, held), len(records)
    tried = (
        some(tasks.next_picks(end, False), _MOST_TRIED),
        some(tasks.return_visits(end), _MOST_TRIED),
    )
    tasks = Tasks(replay.users, records, state.event_types, recent, repeats=True)
    picks = some(tasks.next_picks(held, of_newcomers=False), _MOST_PICKS)
    followers = some(picks, _MOST_FOLLOWERS)
    ratings = recent + np.flatnonzero(state.event_types.opinions[records["type"][recent:held]])
    probes = TrainingProbes(
        picks,
        some(tasks.return_visits(held), _MOST_VISITS),
        some(tasks.newcomers(held), _MOST_NEWCOMERS),
        followers,
        records["item"][tasks.previous(followers.positions)],
        ratings[drawn(ratings, _MOST_RATINGS)],
    )
    del running, tasks

    replay.advance(recent)
    predictors = fit_predictors(ratings_of(state), registry.DEFAULTS, state.model_config)[0]
    early = TrainedModel(list(state.items.ids), predictors, DEFAULT, 0)
    collection = Collection(replay, replay.engine(early).ranker, probes)
    samples = collection.run()
    early = replace(early, signals=collection.signals, worth=collection.worth)
    return CollectedPicks(replay, early, samples, tried)


def fit_ranking(
    last: CollectedPicks, earlier: list[ModelSamples], current: TrainedModel | None
) -> RankingOutcome:
    """Steps 3 and 4. With no current model, the default one is in use."""
    replay, early, samples, tried = last
    if earlier:
        samples = ModelSamples(*map(_joined, zip(*earlier, samples, strict=True)))
    trained = _fitted(early, samples)
    unlearned = replay.engine(early)
    engines = {
        "new": (replay.engine(trained), "hybrid"),
        "default": (unlearned, "hybrid"),
        "trending": (unlearned, "trending"),
    }
    if current:
        engines["current"] = (replay.engine(current), "hybrid")
    scores = [
        HeldOutScores(gains, replay.users[probes.positions])
        for gains, probes in zip(validation.run(replay, tried, engines), tried, strict=True)
    ]
    notes, keeps_default = [], trained.finite and any(s.is_worse_than("default") for s in scores)
    if trained.ranking_model is DEFAULT:
        notes.append("too little history to learn from, so the default ranking serves")
    elif keeps_default:
        trained = replace(trained, ranking_model=DEFAULT)
        notes.append("the default ranking model beat the learned one, so the default serves")
    for gains, _ in scores:
        gains.setdefault("current", gains["default"])
        gains["new"] = gains["default"] if keeps_default else gains["new"]
        del gains["default"]
    seen_until, times = current.learned_until if current else -1, replay.records["time"]
    picks, visits = (
        _fair(own, times[probes.positions] > seen_until)
        for own, probes in zip(scores, tried, strict=True)
    )
    signals = fit_item_signals(
        replay.users, replay.records, replay.state.event_types, len(early.item_ids)
    )
    signals["low_rating"] = early.signals.get("low_rating", np.zeros(0, np.float32))
    shares = network.signal_shares(trained.ranking_model, samples.personal)
    return RankingOutcome(replace(trained, signals=signals), picks, visits, shares, notes)


def _fitted(model: TrainedModel, samples: ModelSamples) -> TrainedModel:
    personal, newcomer, similar = samples
    if len(personal.x) >= _FEWEST_SAMPLES:
        model = replace(model, ranking_model=network.fit(personal, PERSONAL, _PERSONAL_UNITS))
    if len(similar.x) >= _FEWEST_SAMPLES:
        fitted = network.fit(similar, SIMILAR, _SIMILAR_UNITS)
        model = replace(model, similar=network.shrunk(fitted, SIMILAR, _SIMILAR_SHARE))
    if (count := len(newcomer.x)) >= _FEWEST_NEWCOMERS:
        epochs = max(network.EPOCHS, _NEWCOMER_STEPS * network.BATCH // count)
        fitted, share = (
            network.fit(newcomer, NEWCOMER, 0, epochs),
            count / (count + _PRIOR_NEWCOMERS),
        )
        model = replace(model, newcomer=network.shrunk(fitted, NEWCOMER, share))
    return model


def _joined(parts: tuple[TrainingSamples, ...]) -> TrainingSamples:
    return TrainingSamples(*map(np.concatenate, zip(*parts, strict=True)))


def _fair(scores: HeldOutScores, is_unseen: np.ndarray) -> HeldOutScores:
    """At the probes that the current model has not learned from, or else without that model."""
    gains, users = scores
    # Where both models miss everything, the probes say nothing of either.
    says_something = (gains["new"] + gains["current"])[is_unseen].any()
    if is_unseen.sum() >= validation.FEWEST_PICKS and says_something:
        return HeldOutScores(
            {name: own[is_unseen] for name, own in gains.items()}, users[is_unseen]
        )
    return HeldOutScores({name: own for name, own in gains.items() if name != "current"}, users)


def _event_shares(users: np.ndarray) -> np.ndarray:
    """What each event counts for in the windows: 1, or less if its id has very many."""
    counts = np.bincount(users)
    most = np.minimum(counts, _ONE_IDS_MOST).sum() * _ONE_IDS_SHARE
    return np.minimum(1, np.clip(most, _ONE_IDS_LEAST, _ONE_IDS_MOST) / counts[users])
