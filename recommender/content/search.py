"""Finding items by title, for a search box and for a title given in place of an id."""

import msgspec
import numpy as np

from matinee.recommender.content.index import ContentIndex
from matinee.recommender.content.nearest import best
from matinee.recommender.schema import limits


class Found(msgspec.Struct):
    """`exact` is true when the text is the item's whole title, and not just words of it."""

    item: str
    title: str | None
    year: int | None
    raters: int
    exact: bool


def find_titles(content: ContentIndex, text: str, n: int) -> list[Found]:
    """Exact matches, then the rest, each with the more rated first. Hidden items are left out.

    Case, accents, punctuation, a missing year and the place of an article make no difference.
    """
    content.refresh()
    state, years = content.state, content.year
    items, exact = content.names.matches(text[: limits.TITLE_CHARACTERS], years)
    scores = np.full(len(years), -np.inf)
    scores[items] = exact
    scores[~state.listable()] = -np.inf
    found = []
    for score, _, raters, item in best(scores, state.item_stats, n).tolist():
        entry, year = state.catalogue[item], None if np.isnan(years[item]) else int(years[item])
        found.append(Found(entry.item, entry.title, year, raters, score > 0))
    return found
