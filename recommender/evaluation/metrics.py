"""How good a set of top-ten lists is."""

import msgspec
import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.evaluation.protocol import NEXT, SIMILAR, Protocol
from matinee.recommender.learning.tasks import pair_keys
from matinee.recommender.learning.validation import ndcg
from matinee.recommender.ranking import pairs

# By how many items the user had before the probe.
GROUPS = {"0": (0, 0), "1-5": (1, 5), "6+": (6, np.inf)}
FEWEST_PROBES = 20


class Scores(msgspec.Struct, omit_defaults=True):
    """None where there is nothing to measure, or there are under FEWEST_PROBES.

    coverage    the share of all items that appear in some list
    diversity   1 − the mean resemblance in content of two items in one list
    margin      half the width of NDCG's 95% interval
    rated_low   the share of the listed items that their user later disliked or rated low
    hit_rating  the mean of the stars that listed items later got from their user
    """

    probes: int
    hit_rate: float | None
    ndcg: float | None
    coverage: float | None
    diversity: float | None
    margin: float | None = None
    rated_low: float | None = None
    hit_rating: float | None = None
    by_history: dict[str, "Scores"] = {}
    by_type: dict[str, "Scores"] = {}


def margin(values: np.ndarray, users: np.ndarray) -> float:
    """Of their mean. One user's probes go together, so errors are clustered by user."""
    by_user = np.bincount(users, values - values.mean())
    return float(1.96 * np.sqrt(max(by_user @ by_user, len(values) * values.var())) / len(values))


def score(protocol: Protocol, task: str, content: ContentIndex, lists: np.ndarray) -> Scores:
    """`lists` has a row of item numbers for each probe of the task, padded with -1."""
    events, probes, answers = protocol.events, protocol.tasks[task], protocol.answers(task)
    users, spreads = events.user[probes.positions], _spreads(content, lists)
    later = _later_opinions(protocol, probes.positions, lists)
    has_opinions = task != SIMILAR and protocol.is_low.any()

    def among(rows: np.ndarray, right: list[np.ndarray]) -> Scores:
        if len(rows) < FEWEST_PROBES:
            return Scores(len(rows), None, None, None, None)
        gains, opinions = ndcg(lists[rows], right), later[rows][later[rows] >= 0]
        listed = lists[rows][lists[rows] >= 0]
        return Scores(
            len(rows),
            float((gains > 0).mean()),
            float(gains.mean()),
            len(np.unique(listed)) / len(content.state.items),
            _mean(spreads[rows]),
            margin(gains, users[rows]),
            int(protocol.is_low[opinions].sum()) / max(len(listed), 1) if has_opinions else None,
            _mean(events.rating[opinions]) if task != SIMILAR else None,
        )

    overall = among(np.arange(len(lists)), answers)
    for name, (least, most) in GROUPS.items() if task == NEXT else ():
        rows = np.flatnonzero((protocol.histories >= least) & (protocol.histories <= most))
        overall.by_history[name] = among(rows, [answers[row] for row in rows])
    for number, name in enumerate(events.type_names):
        right = [
            own[events.type[at] == number] for own, at in zip(answers, probes.answers, strict=True)
        ]
        if len(rows := np.flatnonzero(list(map(len, right)))):
            overall.by_type[name] = among(rows, [right[row] for row in rows])
    return overall


def _mean(values: np.ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=np.float64)) if len(known) else None


def _later_opinions(protocol: Protocol, positions: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """For each listed item: the position of its user's last rating or dislike of it, or -1."""
    opinions = np.flatnonzero(protocol.is_low | ~np.isnan(protocol.events.rating))[::-1]
    keys, last = np.unique(protocol.pairs[opinions], return_index=True)
    wanted = pair_keys(protocol.events.user[positions, None], lists)
    at = keys.searchsorted(wanted)
    found = np.append(opinions[last], -1)[at]
    return np.where((np.append(keys, -1)[at] == wanted) & (found >= positions[:, None]), found, -1)


def _spreads(content: ContentIndex, lists: np.ndarray) -> np.ndarray:
    """Each list's diversity among its items with content; NaN with fewer than two."""
    content.refresh()
    spaces, spreads = (content.all_values, content.all_titles), np.full(len(lists), np.nan)
    scratch = np.zeros((max(len(space.vectors.tokens) for space in spaces), 1), np.float32)
    count = len(content.state.items)
    described = np.any([space.vectors.members["group"][:count] for space in spaces], axis=0)
    described |= content.embeddings.rows[:count].any(axis=1)
    for index, row in enumerate(lists):
        items = row[(row >= 0) & described[row]]
        if (size := len(items)) > 1:
            near = pairs.resemblance(content, items, items, scratch)
            spreads[index] = 1 - (near.sum() - near.trace()) / (size * (size - 1))
    return spreads
