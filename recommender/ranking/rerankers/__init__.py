"""Stage 4: changes to the order of a scored list. They work with every method."""

from matinee.recommender.ranking.rerankers import diversity, exploration
from matinee.recommender.ranking.stages import Reranker

RERANKERS: list[Reranker] = [
    diversity,
    exploration,
]
