"""An inverted index of item vectors, updated in place as items are edited."""

from hashlib import blake2b
from itertools import pairwise

import numpy as np

from matinee.recommender.content.vectors import ENTRY, GROUP, MEMBER, POSTING, TOKEN, Vectors
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.numeric.jit import kernel

NO_CONTENT = 0  # the group with no tokens; its members are not tracked
_BATCH, _STALE_SHARE = 8192, 0.01
_SHORT_VECTOR = 4 * ENTRY.itemsize


def batches(items: np.ndarray) -> list[np.ndarray]:
    """Slices small enough that their tokens take little memory."""
    return [items[start : start + _BATCH] for start in range(0, len(items), _BATCH)]


def runs(owners: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """For tokens ordered by item and field, a number that those of one item and field share."""
    starts = np.zeros(len(owners), bool)
    starts[1:] = (owners[1:] != owners[:-1]) | (fields[1:] != fields[:-1])
    return starts.cumsum()


class InvertedIndex:
    """`vectors` is for kernels. It is replaced by an edit, so read it afresh each time."""

    def _clear(self) -> None:
        dtypes = (MEMBER, GROUP, ENTRY, TOKEN, POSTING, np.float64, np.int32)
        self.vectors = Vectors(*(np.zeros(1, dtype) for dtype in dtypes))
        self.field_weights = np.zeros(0)
        self._groups = {b"": NO_CONTENT}
        self._entries = self._live_entries = self._postings = 0
        # The groups whose words are weighted, and the catalogue's size and changes since all were.
        self._weighted_groups, self._weighted_items, self._moves = 1, 0, 0

    @property
    def empty(self) -> bool:
        return not self._live_entries

    def entries(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of the items' ENTRY records end to end, and the place in `items` of each."""
        groups = self.vectors.groups[self.vectors.members["group"][items]]
        lengths = groups["end"] - groups["start"]
        owners = np.repeat(np.arange(len(items)), lengths)
        places = np.arange(len(owners)) + (groups["end"] - lengths.cumsum())[owners]
        return self.vectors.entries.take(places), owners

    def resize(self, count: int) -> None:
        """Make room for this many items."""
        self.vectors = self.vectors._replace(members=with_room(self.vectors.members, count))

    def weigh_words(self, catalogued: int) -> None:
        """Weigh the new groups' words by rarity, and all words once 1% of the items have changed.

        rarity = ln((N + 1) / (n + ½)), where n of N items have the word, as in BM25.
        """
        first, self._weighted_groups = self._weighted_groups, len(self._groups)
        if self._moves + abs(catalogued - self._weighted_items) > _STALE_SHARE * catalogued:
            first, self._weighted_items, self._moves = 1, catalogued, 0
        _weigh_words(self.vectors, first, len(self._groups), catalogued)

    def _is_wasteful(self, count: int) -> bool:
        """Whether the vectors that edits have left unused outweigh the rest, for so many items.

        Starting over then keeps memory flat, at a constant cost for each edit.
        """
        return self._entries > 2 * self._live_entries + count

    def _assign(
        self, items: np.ndarray, owners: np.ndarray, entries: np.ndarray, fields: np.ndarray
    ) -> None:
        """Replace the items' vectors. `owners` has each ENTRY's place in `items`, in order."""
        run = runs(owners, fields)
        entries["weight"] = np.sqrt(self.field_weights[fields] / np.bincount(run)[run])

        lengths = np.bincount(owners, minlength=len(items))
        data, bounds = entries.tobytes(), (lengths.cumsum() * ENTRY.itemsize).tolist()
        known, numbers = len(self._groups), self._groups
        groups = np.array(
            [numbers.setdefault(_key(data[a:b]), len(numbers)) for a, b in pairwise([0, *bounds])],
            np.int32,
        )
        if len(numbers) > known:
            # New groups are numbered in order, so each one's first item sets a new maximum.
            first = groups > np.maximum.accumulate(np.append(known - 1, groups[:-1]))
            self._add_groups(known, lengths[first], entries[first[owners]], fields[first[owners]])
        self._moves += int(np.count_nonzero(self.vectors.members["group"][items] != groups))
        self._live_entries += _regroup(self.vectors, items, groups)

    def _add_groups(
        self, first: int, lengths: np.ndarray, new: np.ndarray, fields: np.ndarray
    ) -> None:
        """`new` holds the groups' entries end to end, and `fields` the field of each."""
        old, last = self.vectors, first + len(lengths)
        start, self._entries = self._entries, self._entries + len(new)

        groups = with_room(old.groups, last)
        added = groups[first:last]
        added["end"] = start + np.cumsum(lengths)
        added["start"], added["first"] = added["end"] - lengths, -1

        entries = with_room(old.entries, self._entries)
        entries[start : self._entries] = new

        tokens = with_room(old.tokens, int(new["token"].max()) + 1)
        tokens["field"][new["token"]] = fields
        free, self._postings = self._postings, self._postings + _reserve(tokens, new)
        postings = with_room(old.postings, self._postings)

        scratch = with_room(old.sums, last), with_room(old.touched, last + 1)
        self.vectors = Vectors(old.members, groups, entries, tokens, postings, *scratch)
        _post(self.vectors, first, last, free)


def _key(vector: bytes) -> bytes:
    """A short vector is its own key, which saves hashing. No vector has a digest's length."""
    return vector if len(vector) <= _SHORT_VECTOR else blake2b(vector, digest_size=16).digest()


@kernel(_nrt=False)
def _reserve(tokens: np.ndarray, entries: np.ndarray) -> int:
    """Note the postings that these new entries need, and return the room that `_post` takes."""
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
def _post(vectors: Vectors, first: int, last: int, free: int) -> None:
    """Add new groups to the postings. A list that is full moves to `free`, at twice the size."""
    postings = vectors.postings
    for group in range(first, last):
        for at in range(vectors.groups[group].start, vectors.groups[group].end):
            entry = vectors.entries[at]
            token = vectors.tokens[entry.token]
            if token.length + token.pending > token.capacity:
                for index in range(token.length):
                    postings[free + index] = postings[token.start + index]
                token.capacity = max(2 * token.capacity, token.length + token.pending)
                token.start = free
                free += token.capacity
            posting = postings[token.start + token.length]
            posting.group, posting.weight = group, entry.weight
            token.length += 1
            token.pending -= 1


@kernel(_nrt=False)
def _weigh_words(vectors: Vectors, first: int, last: int, catalogued: int) -> None:
    """For the last groups, whose postings are each token's last. A field keeps its norm."""
    entries, tokens = vectors.entries, vectors.tokens
    for number in range(last - 1, first - 1, -1):
        start, stop = vectors.groups[number].start, vectors.groups[number].end
        while start < stop:
            end, field, old, new = start, tokens[entries[start].token].field, 0.0, 0.0
            while end < stop and tokens[entries[end].token].field == field:
                entry = entries[end]
                old += entry.weight**2
                if entry.is_word:
                    entry.weight = np.log((catalogued + 1) / (tokens[entry.token].items + 0.5))
                new += entry.weight**2
                end += 1
            for at in range(start, end):
                token = tokens[entries[at].token]
                token.pending += 1
                if entries[at].is_word:
                    entries[at].weight *= np.sqrt(old / new)
                    posting = vectors.postings[token.start + token.length - token.pending]
                    posting.weight = entries[at].weight
            start = end
    for number in range(first, last):
        for at in range(vectors.groups[number].start, vectors.groups[number].end):
            tokens[entries[at].token].pending = 0


@kernel(_nrt=False)
def _regroup(vectors: Vectors, items: np.ndarray, groups: np.ndarray) -> int:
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
