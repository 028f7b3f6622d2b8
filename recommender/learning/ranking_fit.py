"""Learning the ranking model from one replay, or from several that each have some of the users.

1. Go back to the start of the recent events, and fit the predictors on what came before.
2. Replay the recent events, noting features before each pick.
3. Fit the ranking model on the picks of every replay.
4. Score it on the last replay's newest events, which it has not seen, beside the model in use.
"""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from matinee.recommender.learning import network, validation
from matinee.recommender.learning.predictor_fit import fit_predictors, ratings_of
from matinee.recommender.learning.replay import Replay
from matinee.recommender.learning.samples import TrainingSamples, collect
from matinee.recommender.predictors import registry
from matinee.recommender.ranking.model import DEFAULT, RankingModel
from matinee.recommender.schema.events import LIKED_WEIGHT
from matinee.recommender.serving.model import TrainedModel

_RECENT_SHARE, _MOST_RECENT, _MOST_PICKS = 0.6, 100_000, 11_000
# A sample has little evidence for its earlier picks, and the next sample brings more picks.
_RECENT_SHARE_OF_SAMPLE = 0.4
_HELD_SHARE, _MOST_HELD, _MOST_TRIED = 0.03, 5_000, 500
_FEWEST_SAMPLES = 300
_ONE_IDS_SHARE, _ONE_IDS_LEAST, _ONE_IDS_MOST = 0.01, 20, 1000


class RankingOutcome(NamedTuple):
    ranking_model: RankingModel
    # The gain of `new`, `trending` and, if it can be judged, `current` at each held-back pick.
    gains: dict[str, np.ndarray]
    users: np.ndarray  # whose picks those are
    signal_weights: dict[str, float]
    notes: list[str]


class CollectedPicks(NamedTuple):
    """A replay that has reached the events held back, with the samples that it gave."""

    replay: Replay
    early: TrainedModel  # the default ranking model, and predictors that have seen no pick
    samples: TrainingSamples
    tried: np.ndarray  # the positions of the picks held back


def collect_picks(replay: Replay) -> CollectedPicks:
    """Steps 1 and 2."""
    shares = _event_shares(replay.users)
    total, running = shares.sum(), shares.cumsum()
    recent_share = _RECENT_SHARE if replay.share == 1 else _RECENT_SHARE_OF_SAMPLE
    sizes = (
        min(total * recent_share, _MOST_RECENT),
        min(max(total * _HELD_SHARE, min(total / 10, 500)), _MOST_HELD),
    )
    recent, held = running.searchsorted(total - np.array(sizes), "right").tolist()
    tried = _picks(replay, shares, held, len(replay.records), _MOST_TRIED)
    if replay.share < 1:
        # A user's first event teaches nothing, and one-time visitors' would fill the picks.
        shares[np.unique(replay.users, return_index=True)[1]] = 0
    picks = _picks(replay, shares, recent, held, _MOST_PICKS)
    del shares, running

    replay.advance(recent)
    state = replay.state
    predictors = fit_predictors(ratings_of(state), registry.DEFAULTS, state.model_config)[0]
    early = TrainedModel(list(state.items.ids), predictors, DEFAULT, 0)
    return CollectedPicks(replay, early, collect(replay, replay.engine(early).ranker, picks), tried)


def fit_ranking(
    last: CollectedPicks, earlier: list[TrainingSamples], current: TrainedModel | None
) -> RankingOutcome:
    """Steps 3 and 4. With no current model, the default one is in use."""
    replay, early, samples, tried = last
    if earlier:
        samples = TrainingSamples(*map(np.concatenate, zip(*earlier, samples, strict=True)))
    learned = len(samples.x) >= _FEWEST_SAMPLES
    ranking_model = network.fit(samples) if learned else DEFAULT

    trained, unlearned = replace(early, ranking_model=ranking_model), replay.engine(early)
    engines = {
        "new": (replay.engine(trained), "hybrid"),
        "default": (unlearned, "hybrid"),
        "trending": (unlearned, "trending"),
    }
    if current:
        engines["current"] = (replay.engine(current), "hybrid")
    gains, users = validation.run(replay, tried, engines), replay.users[tried]
    default = gains.pop("default")
    gains.setdefault("current", default)
    notes = [] if learned else ["too little history to learn from, so the default ranking serves"]
    if trained.finite and validation.clearly_worse(gains["new"], default, users):
        ranking_model, gains["new"] = DEFAULT, default
        notes.append("the default ranking model beat the learned one, so the default serves")
    fair = replay.records["time"][tried] > (current.learned_until if current else -1)
    # Where both models miss every pick, the picks say nothing of either.
    if fair.sum() >= validation.FEWEST_PICKS and (gains["new"] + gains["current"])[fair].any():
        gains, users = {name: values[fair] for name, values in gains.items()}, users[fair]
    else:
        del gains["current"]
    signals = network.signal_shares(ranking_model, samples)
    return RankingOutcome(ranking_model, gains, users, signals, notes)


def _event_shares(users: np.ndarray) -> np.ndarray:
    """What each event counts for in the windows: 1, or less if its id has very many."""
    counts = np.bincount(users)
    most = np.minimum(counts, _ONE_IDS_MOST).sum() * _ONE_IDS_SHARE
    return np.minimum(1, np.clip(most, _ONE_IDS_LEAST, _ONE_IDS_MOST) / counts[users])


def _picks(replay: Replay, shares: np.ndarray, start: int, end: int, most: int) -> np.ndarray:
    """Up to `most` positions of events that show interest: any but a poor rating or a dislike."""
    records, random = replay.records[start:end], np.random.default_rng(0)
    least = np.where(replay.state.event_types.opinions[records["type"]], LIKED_WEIGHT, 1e-6)
    drawn = random.random(end - start) < shares[start:end]
    found = start + np.flatnonzero((records["weight"] >= least) & drawn)
    return np.sort(random.permutation(found)[:most])
