"""Sparse item vectors and their postings, which take an edit without a rebuild.

A token is one value of one attribute. Each of an item's m values for an attribute of weight w
has the weight √(w/m), so the dot product of two items is

    Σ over attributes  w · |A ∩ B| / √(|A|·|B|)

Items with the same tokens form a group and share one vector. A catalogue of genres has a
thousand groups or two at any size, which is what keeps postings short.
"""

from typing import NamedTuple

import numpy as np

from matinee.recommender.numeric.jit import kernel

NO_CONTENT = 0  # the group with no tokens; its members are not tracked

ENTRY = np.dtype([("weight", "f8"), ("token", "i4")])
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


@kernel(_nrt=False)
def reserve(tokens: np.ndarray, entries: np.ndarray) -> int:
    """Note the postings that these new entries need, and return the room that `post` takes."""
    needed = 0
    for entry in entries:
        token = tokens[entry.token]
        token.pending += 1
        if token.length + token.pending == token.capacity + 1:
            needed += 2 * token.capacity
        if token.length + token.pending > 2 * token.capacity:
            needed += 1
    return needed


@kernel(_nrt=False)
def post(vectors: Vectors, first: int, last: int, free: int) -> None:
    """Add new groups to the postings. A list that is full moves to `free`, at twice the size."""
    postings = vectors.postings
    for group in range(first, last):
        for at in range(vectors.groups[group].start, vectors.groups[group].end):
            entry = vectors.entries[at]
            token = vectors.tokens[entry.token]
            if token.length + token.pending > token.capacity:
                for index in range(token.length):
                    postings[free + index] = postings[token.start + index]
                token.start, token.capacity = (
                    free,
                    max(2 * token.capacity, token.length + token.pending),
                )
                free += token.capacity
            posting = postings[token.start + token.length]
            posting.group, posting.weight = group, entry.weight
            token.length += 1
            token.pending -= 1


@kernel(_nrt=False)
def regroup(vectors: Vectors, items: np.ndarray, groups: np.ndarray) -> int:
    """Move each item to its group. Returns the change in the entries of groups with members."""
    members, change = vectors.members, 0
    for index in range(len(items)):
        member = members[items[index]]
        # With -1 the item leaves its old group's linked list, and with +1 it joins the new one's.
        for sign in range(-1, 2, 2):
            if sign > 0:
                member.group = groups[index]
            if member.group == NO_CONTENT:
                continue
            group = vectors.groups[member.group]
            if sign > 0:
                member.previous, member.next, group.first = -1, group.first, items[index]
            elif member.previous >= 0:
                members[member.previous].next = member.next
            else:
                group.first = member.next
            if member.next >= 0:
                members[member.next].previous = items[index] if sign > 0 else member.previous
            occupancy = sign if group.size == 0 or group.size + sign == 0 else 0
            group.size += sign
            change += occupancy * (group.end - group.start)
            for at in range(group.start, group.end):
                token = vectors.tokens[vectors.entries[at].token]
                token.items += sign
                token.groups += occupancy
    return change
