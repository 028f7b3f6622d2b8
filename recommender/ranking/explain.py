"""Splitting scores into signals, and naming the user's own items behind them.

A candidate is compared with a typical one for which there is no personal evidence. That one's
score is the `baseline`, and the difference is shared out as the difference in logits is.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from matinee.recommender.ranking import features as f
from matinee.recommender.ranking import pairs
from matinee.recommender.ranking.hybrid import Scored
from matinee.recommender.ranking.model import ROOT
from matinee.recommender.ranking.ranker import Ranker
from matinee.recommender.ranking.seeds import AGAINST, LONG, MEDIUM
from matinee.recommender.ranking.stages import Listing
from matinee.recommender.schema.query import Reason

_NEGLIGIBLE = 5e-4
_OPINION_SIGNALS = ("dislike", "seen", "repeats")
_IMPERSONAL = np.array([not feature.personal for feature in f.FEATURES], np.float32)


class Answer(NamedTuple):
    """`steps` holds the listing from before each re-ranker, under that one's signal."""

    listing: Listing
    source: str
    scored: Scored | None = None
    steps: tuple[tuple[str, Listing], ...] = ()


def reasons(ranker: Ranker, answer: Answer, items: list[int]) -> list[list[Reason]]:
    """For each of these items of the answer, parts that sum to its score."""
    listing, source, scored, steps = answer
    columns = {} if scored is None else {item: at for at, item in enumerate(scored.items.tolist())}
    scores = [
        dict(zip(each.items.tolist(), each.scores.tolist(), strict=True))
        for each in (*(before for _, before in steps), listing)
    ]
    ranked = [item for item in items if item in columns and item in scores[0]]
    splits = (
        _split(ranker, scored, np.array([columns[i] for i in ranked])) if scored and ranked else []
    )
    found = dict(zip(ranked, splits, strict=True))
    for item in set(items) - found.keys():
        signal = "catalogue" if scored else source
        found[item] = [Reason(signal, scores[0][item])] if item in scores[0] else []
    for (signal, _), (before, after) in zip(steps, pairwise(scores), strict=True):
        for item in items:
            if abs(change := after.get(item, 0) - before.get(item, 0)) > 1e-11:
                found[item].append(Reason(signal, change))
    return [found[item] or [Reason(steps[-1][0], 0)] for item in items]


def without_opinions(because: list[Reason]) -> list[Reason]:
    """The same sum, with nothing that tells a rating or an event's type."""
    hidden = sum(r.contribution for r in because if r.signal in _OPINION_SIGNALS)
    return [
        Reason(r.signal, r.contribution + hidden * (r.signal == "baseline"), r.item, r.title)
        for r in because
        if r.signal not in _OPINION_SIGNALS
    ]


def _split(ranker: Ranker, scored: Scored, columns: np.ndarray) -> list[list[Reason]]:
    parts = np.zeros((len(f.SIGNALS), len(columns)))
    for _, x, model, _ in scored.described:
        typical = x[:, : len(scored.items)].mean(axis=1) * _IMPERSONAL
        parts += f.BY_SIGNAL @ model.contributions(x[:, columns], typical) / len(scored.described)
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
    seeds = np.concatenate([each.seeds.events["item"] for each in scored.described])
    ratings = np.concatenate([each.seeds.events["rating"] for each in scored.described]).tolist()
    weights = np.concatenate([each.seeds.weights for each in scored.described])
    if not len(seeds):
        return {}
    users = pairs.by_users(state.tables, seeds, items)
    values = pairs.by_attributes(content, seeds, items, ranker.scratch)
    titles = pairs.by_content(content.titles.vectors, seeds, items, ranker.scratch)
    evidence = {
        "similarity": users * weights[:, MEDIUM, None],
        "content": values**2 * weights[:, LONG, None],
        "title": titles * weights[:, MEDIUM, None],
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
