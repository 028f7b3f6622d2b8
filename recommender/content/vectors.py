"""Sparse item vectors and their postings, which take an edit without a rebuild.

A token is one value of one attribute. Each of an item's m values for an attribute of weight w
has the weight √(w/m), so the dot product of two items is

    Σ over attributes  w · |A ∩ B| / √(|A|·|B|)

The words of a text share that weight in proportion to their rarity, and not evenly.

Items with the same tokens form a group and share one vector. A catalogue of genres has a
thousand groups or two at any size, which is what keeps postings short.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel

ENTRY = np.dtype([("weight", "f8"), ("token", "i4"), ("is_word", "?")])
POSTING = np.dtype([("weight", "f8"), ("group", "i4")])
MEMBER = np.dtype([("group", "i4"), ("next", "i4"), ("previous", "i4")])
GROUP = np.dtype([("start", "i8"), ("end", "i8"), ("first", "i4"), ("size", "i4")])
TOKEN = np.dtype(
    [
        ("start", "i8"),
        ("length", "i4"),
        ("capacity", "i4"),
        ("pending", "i4"),  # postings about to be added
        ("items", "i4"),  # that have it: the document count
        ("groups", "i4"),  # that have it and have members
        ("field", "i4"),
    ]
)


class Vectors(NamedTuple):
    """What kernels read. Every array may have spare capacity at its end.

    members[item]  its group, and its links in the group's list of items, which ends at -1
    groups[g]      entries[start:end] is its vector; `first` starts its list of `size` items
    tokens[t]      postings[start:start + length] are the groups that have it, some now empty
    sums, touched  a sparse accumulator: a sum for each group, left at zero, and those in use

    Token and group numbers mean nothing outside this process, or after the next edit.
    """

    members: np.ndarray
    groups: np.ndarray
    entries: np.ndarray
    tokens: np.ndarray
    postings: np.ndarray
    sums: np.ndarray
    touched: np.ndarray


@kernel(inline="always")
def vector(vectors: Vectors, item: int) -> np.ndarray:
    """The item's ENTRY records: none for an item with no content."""
    group = vectors.groups[vectors.members[item].group]
    return vectors.entries[group.start : group.end]
