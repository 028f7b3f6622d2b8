"""From one timeline to its candidates and their features. Serving and training both use this."""

import threading
from typing import NamedTuple

import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import candidates
from matinee.recommender.content.scores import bag_of_items
from matinee.recommender.content.space import Space
from matinee.recommender.live.similarity import cache_rows
from matinee.recommender.numeric.top_k import top
from matinee.recommender.ranking import features as f
from matinee.recommender.ranking import tally
from matinee.recommender.ranking.audience import NO_ITEMS
from matinee.recommender.ranking.blend import PADDING
from matinee.recommender.ranking.candidates import admit, close_taken, strongest
from matinee.recommender.ranking.describe import describe_items, describe_user
from matinee.recommender.ranking.leaders import SPANS, Leaders, trend_keys
from matinee.recommender.ranking.seeds import AGAINST, MOST_SEEDS, Seeds, pick_seeds
from matinee.recommender.ranking.shelf import Shelf
from matinee.recommender.ranking.stars import Stars
from matinee.recommender.ranking.tastes import TASTES, fits

MOST_CANDIDATES = 900

_BY_EVIDENCE, _BY_CONTENT = 260, 60
_BY_TREND = (45, 20, 5)
# With fewer neighbours than this, content looks for candidates too.
_FEW_NEIGHBOURS = 40
# The content index has one scratch array for all its searches.
_SEARCHING = threading.Lock()


class Reading(NamedTuple):
    """A timeline whose evidence is in the ranker's tally, until the next one is read."""

    line: np.ndarray
    seeds: Seeds
    neighbours: int  # the items in the seeds' rows, less the user's own


class Ranker:
    """Call `refresh` after the state changes, then `read`, `choose` and `describe`."""

    def __init__(self, content: ContentIndex) -> None:
        self.content, self.state = content, content.state
        self.leaders, self.shelf = Leaders(self.state), Shelf(content)
        self.stars: Stars | None = None
        self.star = (self.state.scale.high - self.state.scale.low) / 5
        self.tally = tally.Tally.for_items(0)
        self._lowest = self.state.event_types.weight_of_stars(np.array(self.state.scale.low)).item()
        self._marks, self._stamp = np.zeros(0, np.uint8), 0
        self._kin = np.zeros(0, np.int32)
        self.scratch = np.zeros((0, len(TASTES)), np.float32)

    def refresh(self) -> None:
        state, content = self.state, self.content
        content.refresh()
        self.leaders.refresh()
        self.shelf.refresh()
        if len(state.items) > len(self._marks):
            self._marks = np.zeros(len(state.items) * 5 // 4, np.uint8)
            self.tally = tally.Tally.for_items(len(self._marks))
        if len(state.users) > len(self._kin):
            self._kin = np.zeros(len(state.users) * 5 // 4, np.int32)
        tokens = max(len(content.values.vectors.tokens), len(content.titles.vectors.tokens))
        if tokens > len(self.scratch):
            self.scratch = np.zeros((tokens, len(TASTES)), np.float32)

    def read(self, line: np.ndarray, user: int) -> Reading:
        """Gather the evidence of a timeline. `user` is whose it is, or -1."""
        tables, sums, takes_off = self.state.tables, self.tally, self.state.event_types.takes_off
        seeds = Seeds(*pick_seeds(line, self.state.event_types.opinions, self._lowest))
        cache_rows(tables, seeds.events["item"].copy())
        tally.start(sums, line, takes_off)
        tally.add_rows(sums, tables, *seeds)
        self._reopen()
        neighbours = close_taken(sums, line, takes_off, self._marks, self._stamp)
        tally.add_peers(sums, tables, user, *seeds, self._kin)
        tally.add_rare(sums, self.content.values.vectors, *seeds, f.RARE)
        tally.add_rare(sums, self.content.titles.vectors, *seeds, f.TITLE)
        return Reading(line, seeds, neighbours)

    def choose(
        self, reading: Reading, allowed: np.ndarray | None = None, wanted: np.ndarray = NO_ITEMS
    ) -> np.ndarray:
        """Once for each reading: the candidates, all `allowed`, starting with those `wanted`."""
        tables, marks, stamp = self.state.tables, self._marks, self._stamp
        leaders = self.leaders.lists[: len(_BY_TREND)]
        if allowed is not None:
            np.putmask(marks[: len(allowed)], ~allowed, stamp)
            keys = trend_keys(tables, SPANS[1])
            np.putmask(keys, marks[: len(keys)] == stamp, -np.inf)
            leaders[1] = top(keys, 2 * sum(_BY_TREND))
        evident = strongest(self.tally, _BY_EVIDENCE, marks, stamp)
        offers = [(wanted, len(wanted)), (evident, len(evident))]
        if reading.neighbours < _FEW_NEIGHBOURS:
            for space in (self.content.values, self.content.titles):
                if not space.empty:
                    offers.append((self._alike(space, reading.seeds), MOST_CANDIDATES))
        offers += [*zip(leaders, _BY_TREND, strict=True)]
        chosen, size = np.empty(MOST_CANDIDATES, np.int32), 0
        for offered, count in offers:
            size = admit(tables, offered, count, marks, stamp, chosen, size)
        if size < _BY_EVIDENCE:
            size = admit(tables, leaders[1], _BY_EVIDENCE - size, marks, stamp, chosen, size)
        return chosen[:size]

    def describe(self, reading: Reading, items: np.ndarray) -> np.ndarray:
        """float32 [feature, column]. The items come first; ignore the columns after them."""
        line, seeds, _ = reading
        count, columns = len(items), np.concatenate((items, seeds.events["item"]))
        x = np.zeros((len(f.FEATURES), (len(columns) // PADDING + 1) * PADDING), np.float32)
        describe_items(x, self.state.tables, self.tally, columns, self.shelf.facts, self.star)
        describe_user(x, count, line, seeds.weights, self.state.tables)
        values = self.fits(seeds, items)
        x[f.CONTENT : f.CONTENT + 3, :count] = values[:3]
        if against := seeds.weights[:, AGAINST].sum():
            share = against / (against + seeds.weights[:, f.MEDIUM].sum())
            x[f.DISLIKED_CONTENT, :count] = share * values[3]
        if self.stars:
            self.stars.describe(x, line, items)
        return x

    def fits(self, seeds: Seeds, items: np.ndarray) -> np.ndarray:
        """[taste, item]: the fit of attributes plus that of titles."""
        content, size = self.content, len(self.state.items)
        found = fits(content.values.vectors, *seeds, items, size, self.scratch)
        if not content.titles.empty:
            found += fits(content.titles.vectors, *seeds, items, size, self.scratch)
        return found

    def _alike(self, space: Space, seeds: Seeds) -> np.ndarray:
        bag = bag_of_items(space, seeds.events["item"], seeds.weights[:, f.MEDIUM])
        stats, count = self.state.item_stats, _BY_CONTENT + MOST_SEEDS
        with _SEARCHING:
            return candidates(space.vectors, stats, *bag, count, 0)["item"].copy()

    def _reopen(self) -> None:
        self._stamp = self._stamp % 255 + 1
        if self._stamp == 1:
            self._marks[:] = 0
