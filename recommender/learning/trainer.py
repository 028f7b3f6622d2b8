"""One retrain.

1. Go back to the start of the recent events, and fit the predictors on what came before.
2. Replay the recent events, noting features before each pick, and fit the ranking model.
3. Score it on the newest events, which it has not seen, beside the model in use.
4. Fit the predictors again on everything.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from matinee.recommender.learning import network, validation
from matinee.recommender.learning.replay import Replay, replay_of
from matinee.recommender.learning.samples import collect
from matinee.recommender.live.state import State
from matinee.recommender.predictors import registry
from matinee.recommender.predictors.base import Arrays, Ratings
from matinee.recommender.ranking.model import DEFAULT
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import LIKED_WEIGHT
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel

_RECENT_SHARE, _MOST_RECENT, _MOST_PICKS = 0.6, 100_000, 11_000
_HELD_SHARE, _MOST_HELD, _MOST_TRIED = 0.03, 5_000, 500
_FEWEST_SAMPLES = 300
_ONE_IDS_SHARE, _ONE_IDS_LEAST, _ONE_IDS_MOST = 0.01, 20, 1000


@dataclass(frozen=True)
class TrainingOutcome:
    model: TrainedModel
    accepted: bool
    reason: str
    # NDCG@10 of `new`, `current` and `trending`. Without `current` if it has seen those events.
    scores: dict[str, float]
    signal_weights: dict[str, float]
    # Why each configured predictor that the model lacks could not be fitted.
    left_out: list[str]


def train(
    state: State, current: TrainedModel | None, free_memory: int | None = None
) -> TrainingOutcome:
    """The state is left as it is. With no current model, the default one is in use."""
    replay = replay_of(state)
    count, times = len(replay.records), replay.records["time"]
    shares = _event_shares(replay.users)
    total, running = shares.sum(), shares.cumsum()
    sizes = (
        min(total * _RECENT_SHARE, _MOST_RECENT),
        min(max(total * _HELD_SHARE, min(total / 10, 500)), _MOST_HELD),
    )
    recent, held = running.searchsorted(total - np.array(sizes), "right").tolist()

    replay.advance(recent)
    ids = list(state.items.ids)
    early = TrainedModel(ids, _predictors(replay.state, registry.DEFAULTS)[0], DEFAULT, 0)
    unlearned = Engine(replay.state, replay.content, early)
    samples = collect(replay, unlearned.ranker, _picks(replay, shares, recent, held, _MOST_PICKS))
    learned = len(samples.x) >= _FEWEST_SAMPLES
    ranking_model = network.fit(samples) if learned else DEFAULT

    tried = _picks(replay, shares, held, count, _MOST_TRIED)
    trained = replace(early, ranking_model=ranking_model)
    engines = {
        "new": (Engine(replay.state, replay.content, trained), "hybrid"),
        "default": (unlearned, "hybrid"),
        "trending": (unlearned, "trending"),
    }
    if current:
        engines["current"] = (Engine(replay.state, replay.content, current), "hybrid")
    gains, users = validation.run(replay, tried, engines), replay.users[tried]
    default = gains.pop("default")
    gains.setdefault("current", default)
    notes = [] if learned else ["too little history to learn from, so the default ranking serves"]
    if trained.finite and validation.clearly_worse(gains["new"], default, users):
        ranking_model, gains["new"] = DEFAULT, default
        notes.append("the default ranking model beat the learned one, so the default serves")
    fair = times[tried] > (current.learned_until if current else -1)
    # Where both models miss every pick, the picks say nothing of either.
    if fair.sum() >= validation.FEWEST_PICKS and (gains["new"] + gains["current"])[fair].any():
        gains, users = {name: values[fair] for name, values in gains.items()}, users[fair]
    else:
        del gains["current"]

    names = registry.fitted_names(state.model_config)
    predictors, left_out = _predictors(state, names, free_memory)
    model = TrainedModel(ids, predictors, ranking_model, int(times.max(initial=0)))
    scores = {name: float(values.mean()) for name, values in gains.items() if len(values)}
    accepted, verdict = _verdict(model, gains, users)
    signals = network.signal_shares(ranking_model, samples)
    reason = "; ".join([verdict, *notes, *left_out])
    return TrainingOutcome(model, accepted, reason, scores, signals, left_out)


def _verdict(
    model: TrainedModel, gains: dict[str, np.ndarray], users: np.ndarray
) -> tuple[bool, str]:
    if not model.finite:
        return False, "it holds numbers that are not finite"
    if "current" not in gains:
        return True, "too few new picks to compare it with the model in use"
    worse = validation.clearly_worse(gains["new"], gains["current"], users)
    figures = f"NDCG@10 {gains['new'].mean():.3f} against {gains['current'].mean():.3f}"
    verdict = "clearly worse than" if worse else "it holds up beside"
    return not worse, f"{verdict} the model in use: {figures} on {len(users):,} recent events"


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


def _predictors(
    state: State, names: Iterable[str], memory: int | None = None
) -> tuple[dict[str, Arrays], list[str]]:
    """Those that could be fitted, and why the others could not. Ranking needs the defaults."""
    sizes = len(state.users), len(state.items)
    ratings = Ratings(*state.stars(), *sizes, state.scale, state.catalogue)
    fitted, left_out = {}, []
    for name in names:
        try:
            fitted[name] = registry.train(name, ratings, state.model_config, memory)
        except BadInput as error:
            if name in registry.DEFAULTS:
                raise
            left_out.append(f"`{name}` was left out: {error}")
    return fitted, left_out
