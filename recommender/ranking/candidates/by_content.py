"""The items nearest to the seeds by content, for a user whose seeds have few neighbours."""

import threading
from collections.abc import Iterator

from matinee.recommender.content.nearest import candidates
from matinee.recommender.content.scores import sum_of_items
from matinee.recommender.ranking.ranker import Ranker, UserEvidence
from matinee.recommender.ranking.seeds import MEDIUM, MOST_SEEDS
from matinee.recommender.ranking.stages import Offer

_FEW_NEIGHBOURS, _COUNT = 40, 60 + MOST_SEEDS
# The content index has one scratch array for all its searches.
_SEARCHING = threading.Lock()


def offer(ranker: Ranker, user: UserEvidence, found: int) -> Iterator[Offer]:
    if user.neighbours >= _FEW_NEIGHBOURS or not len(user.line):
        return
    content, stats = ranker.content, ranker.state.item_stats
    seeds, weights = user.seeds.events["item"], user.seeds.weights[:, MEDIUM]
    for space in content.values, content.titles:
        if not space.empty:
            bag = sum_of_items(space, seeds, weights)
            with _SEARCHING:
                nearest = candidates(space.vectors, stats, *bag, _COUNT)["item"].copy()
            yield nearest, _COUNT
    if not (embeddings := content.embeddings).empty:
        with _SEARCHING:
            nearest = embeddings.nearest(weights @ embeddings.rows[seeds], _COUNT, stats)
        yield nearest, _COUNT
