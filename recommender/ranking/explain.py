"""Splitting scores into signals, and naming the user's own items behind them.

A candidate is compared with a typical one for which there is no personal evidence. That one's
score is the `baseline`, and the difference is shared out as the difference in logits is.
"""

import math

import numpy as np

from matinee.recommender.ranking import features as f
from matinee.recommender.ranking import pairs
from matinee.recommender.ranking.arrange import Listing
from matinee.recommender.ranking.hybrid import ROOT, Scored
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.seeds import AGAINST
from matinee.recommender.schema.query import Reason

_NEGLIGIBLE = 5e-4
_TELLING = ("dislike", "seen")
_IMPERSONAL = np.ones(len(f.FEATURES), np.float32)
_IMPERSONAL[: f.CHANNELS] = _IMPERSONAL[f.CONTENT : f.FIT + 1] = _IMPERSONAL[f.LEARNED :] = 0


def reasons(
    ranker: Ranker, listing: Listing, scored: Scored | None, otherwise: str
) -> list[list[Reason]]:
    """For each entry, parts that sum to its score. One that was no candidate gets `otherwise`."""
    columns = {} if scored is None else {item: at for at, item in enumerate(scored.items.tolist())}
    blended = [columns[item] for item in listing.items.tolist() if item in columns]
    splits = iter(_split(ranker, scored, np.array(blended)) if scored and blended else ())
    found = []
    for item, score, own in zip(*(column.tolist() for column in listing), strict=True):
        because = next(splits) if item in columns else [Reason(otherwise, own)]
        if math.isnan(own):
            because = [Reason("explore", score)]
        elif abs(score - own) > 1e-11:
            because.append(Reason("diversity", score - own))
        found.append(because)
    return found


def without_opinions(because: list[Reason]) -> list[Reason]:
    """The same sum, with nothing that tells a rating or an event's type."""
    hidden = sum(r.contribution for r in because if r.signal in _TELLING)
    return [
        Reason(r.signal, r.contribution + hidden * (r.signal == "baseline"), r.item, r.title)
        for r in because
        if r.signal not in _TELLING
    ]


def _split(ranker: Ranker, scored: Scored, columns: np.ndarray) -> list[list[Reason]]:
    parts = np.zeros((len(f.SIGNALS), len(columns)))
    for _, x, blend in scored.views:
        typical = x[:, : len(scored.items)].mean(axis=1) * _IMPERSONAL
        parts += f.BY_SIGNAL @ blend.contributions(x[:, columns], typical) / len(scored.views)
    parts = np.vstack([parts, *(values[columns] for values in scored.added.values())])
    scores, gap = scored.scores[columns], parts.sum(axis=0) / ROOT
    # The slope of the score between the two logits.
    parts *= scores / ROOT * np.divide(-np.expm1(-gap), gap, out=np.ones(len(gap)), where=gap != 0)

    names, behind = [*f.SIGNALS, *scored.added], _own_items(ranker, scored, scored.items[columns])
    parts[np.abs(parts) < _NEGLIGIBLE] = 0
    orders, baselines = np.argsort(-parts.T).tolist(), (scores - parts.sum(axis=0)).tolist()
    found = []
    for index, (values, order) in enumerate(zip(parts.T.tolist(), orders, strict=True)):
        because = [
            Reason(names[k], values[k], *behind[k][index])
            if k in behind
            else Reason(names[k], values[k])
            for k in order
            if values[k]
        ]
        found.append([*because, Reason("baseline", baselines[index])])
    return found


def _own_items(ranker: Ranker, scored: Scored, items: np.ndarray) -> dict[int, list[tuple]]:
    """For each personal signal and item, the id, title and rating of the seed that did most."""
    state, content = ranker.state, ranker.content
    seeds = np.concatenate([view.seeds.events["item"] for view in scored.views])
    ratings = np.concatenate([view.seeds.events["rating"] for view in scored.views]).tolist()
    weights = np.concatenate([view.seeds.weights for view in scored.views])
    if not len(seeds):
        return {}
    users = pairs.by_users(state.tables, seeds, items)
    values, titles = (
        pairs.by_content(space.vectors, seeds, items, ranker.scratch)
        for space in (content.values, content.titles)
    )
    evidence = {
        "similarity": users * weights[:, f.MEDIUM, None],
        "content": values**2 * weights[:, f.LONG, None],
        "title": titles * weights[:, f.MEDIUM, None],
        "dislike": (users + values / 10) * weights[:, AGAINST, None],
    }

    def named(seed: int) -> tuple:
        entry, rating = state.catalogue[seeds[seed]], ratings[seed]
        stars = None if math.isnan(rating) else float(f"{rating:.7g}")
        return state.items.ids[seeds[seed]], entry and entry.title, stars

    best = {
        f.SIGNALS.index(signal): np.where(matrix.any(axis=0), matrix.argmax(axis=0), -1).tolist()
        for signal, matrix in evidence.items()
    }
    names = {seed: named(seed) if seed >= 0 else () for seed in set().union(*best.values())}
    return {signal: [names[seed] for seed in found] for signal, found in best.items()}
