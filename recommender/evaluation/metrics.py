"""How good a set of top-ten lists is."""

import msgspec
import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.evaluation.protocol import Protocol
from matinee.recommender.learning.validation import gains
from matinee.recommender.ranking import pairs

# By how many items the user had before the probe.
GROUPS = {"0": (0, 0), "1-5": (1, 5), "6+": (6, np.inf)}


class Scores(msgspec.Struct, omit_defaults=True):
    """None where there is nothing to measure.

    coverage   the share of all items that appear in some list
    diversity  1 − the mean resemblance in attributes and title of two items in one list
    """

    probes: int
    hit_rate: float | None
    ndcg: float | None
    coverage: float | None
    diversity: float | None
    by_history: dict[str, "Scores"] = {}


def score(protocol: Protocol, content: ContentIndex, lists: np.ndarray) -> Scores:
    """`lists` has a row of item numbers for each probe, padded with -1."""
    gained, spreads, histories = (
        gains(lists, protocol.answers),
        _spreads(content, lists),
        protocol.histories,
    )

    def among(chosen: np.ndarray) -> Scores:
        if not chosen.any():
            return Scores(0, None, None, None, None)
        coverage = np.count_nonzero(np.unique(lists[chosen]) >= 0) / len(content.state.items)
        known = spreads[chosen & ~np.isnan(spreads)]
        hit_rate, ndcg = float((gained[chosen] > 0).mean()), float(gained[chosen].mean())
        return Scores(
            int(chosen.sum()),
            hit_rate,
            ndcg,
            float(coverage),
            float(known.mean()) if len(known) else None,
        )

    overall = among(np.ones(len(lists), bool))
    overall.by_history = {
        name: among((histories >= least) & (histories <= most))
        for name, (least, most) in GROUPS.items()
    }
    return overall


def _spreads(content: ContentIndex, lists: np.ndarray) -> np.ndarray:
    """Each list's diversity among its items with content; NaN with fewer than two."""
    content.refresh()
    spaces, spreads = (content.all_values, content.all_titles), np.full(len(lists), np.nan)
    scratch = np.zeros((max(len(space.vectors.tokens) for space in spaces), 1), np.float32)
    count = len(content.state.items)
    described = np.any([space.vectors.members["group"][:count] for space in spaces], axis=0)
    for index, row in enumerate(lists):
        items = row[(row >= 0) & described[row]]
        if (size := len(items)) > 1:
            near = pairs.resemblance(content, items, items, scratch)
            spreads[index] = 1 - (near.sum() - near.trace()) / (size * (size - 1))
    return spreads
