"""What the ranking stages read: the state, its indexes, and scratch space for one thread."""

from typing import NamedTuple

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.ranking import evidence
from matinee.recommender.ranking.content_fit import TASTES, embedding_fits, fits
from matinee.recommender.ranking.item_facts import ItemFacts
from matinee.recommender.ranking.learned import LearnedSignals
from matinee.recommender.ranking.seeds import Seeds, pick_seeds
from matinee.recommender.ranking.top_trending import TopTrending
from matinee.recommender.ranking.whole_history import history_scores


class UserEvidence(NamedTuple):
    """One timeline. Its sums are in the ranker's accumulator until the next one is read."""

    line: np.ndarray
    seeds: Seeds
    neighbours: int  # the items in the seeds' rows, less the user's own
    seen: int  # the items that the user has had and not taken off, which have the first slots
    history: np.ndarray  # from `history_scores`


class Ranker:
    """Call `refresh` after the state changes.

    An item is closed, to this user or because it is a candidate already, while its byte of `marks`
    equals `stamp`. So a new stamp opens them all at no cost.
    """

    def __init__(self, content: ContentIndex) -> None:
        self.content, self.state = content, content.state
        self.top_trending, self.item_facts = TopTrending(self.state), ItemFacts(content)
        self.learned = LearnedSignals()
        self.accumulator = evidence.Accumulator.for_items(0)
        self.marks, self.stamp = np.zeros(0, np.uint8), 0
        # Whether a filter has closed items too, so that few of the top trending may be open.
        self.filtered = False
        self.scratch = np.zeros((0, len(TASTES)), np.float32)

    def refresh(self) -> None:
        state, content = self.state, self.content
        content.refresh()
        self.top_trending.refresh()
        self.item_facts.refresh()
        if len(state.items) > len(self.marks):
            self.marks = np.zeros(len(state.items) * 5 // 4, np.uint8)
            self.accumulator = evidence.Accumulator.for_items(len(self.marks))
        tokens = max(len(content.values.vectors.tokens), len(content.titles.vectors.tokens))
        if tokens > len(self.scratch):
            self.scratch = np.zeros((tokens, len(TASTES)), np.float32)

    def read(self, line: np.ndarray, allowed: np.ndarray | None = None) -> UserEvidence:
        """Sum a timeline's evidence, and close what it takes off and what is not `allowed`."""
        state, seeds = self.state, self.seeds(line)
        self.stamp, self.filtered = self.stamp % 255 + 1, allowed is not None
        if self.stamp == 1:
            self.marks[:] = 0
        if allowed is not None:
            np.putmask(self.marks[: len(allowed)], ~allowed, self.stamp)
        state.need_rows(seeds.events["item"].copy())
        sources = state.tables, self.content.values.vectors, self.content.titles.vectors
        closing = state.event_types.takes_off, self.marks, self.stamp
        neighbours, seen = evidence.gather(self.accumulator, *sources, line, *seeds, *closing)
        history = history_scores(self.learned.item_weights, line, state.event_types.dislike_below)
        return UserEvidence(line, seeds, neighbours, seen, history)

    def seeds(self, line: np.ndarray) -> Seeds:
        types = self.state.event_types
        return Seeds(
            *pick_seeds(line, types.dislike_below, types.lowest_weight, self.learned.worth)
        )

    def content_fit(self, seeds: Seeds, items: np.ndarray) -> np.ndarray:
        """[taste, item]: the fit of attributes, plus those of titles and of vectors."""
        content, size = self.content, len(self.state.items)
        found = fits(content.values.vectors, *seeds, items, size, self.scratch)
        if not content.titles.empty:
            found += fits(content.titles.vectors, *seeds, items, size, self.scratch)
        if not content.embeddings.empty:
            found += embedding_fits(content.embeddings.rows, *seeds, items)
        return found
