"""How good a set of top-ten lists is."""

import msgspec
import numpy as np

from recommender.content.index import ContentIndex
from recommender.evaluation.protocol import Protocol
from recommender.learning.trial import gains
from recommender.ranking import pairs

# By how many items the user had before the probe.
GROUPS = {"0": (0, 0), "1-5": (1, 5), "6+": (6, np.inf)}


class Scores(msgspec.Struct, omit_defaults=True):
    """None where there is nothing to measure.

    coverage   the share of all items that appear in some list
    diversity  1 − the mean cosine of the attributes of two items in one list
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
    """Each list's diversity among its items with attributes; NaN with fewer than two."""
    content.refresh()
    vectors, spreads = content.values.vectors, np.full(len(lists), np.nan)
    scratch, groups = np.zeros((len(vectors.tokens), 1), np.float32), vectors.members["group"]
    for index, row in enumerate(lists):
        items = row[(row >= 0) & (groups[row] > 0)]
        if (size := len(items)) > 1:
            cosines = pairs.by_content(vectors, items, items, scratch)
            spreads[index] = 1 - (cosines.sum() - cosines.trace()) / (size * (size - 1))
    return spreads
