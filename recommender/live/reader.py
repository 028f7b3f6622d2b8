"""Reading packed records, and working out whose history each is part of."""

from collections.abc import Callable, Sequence

import numpy as np

from matinee.recommender.live import codec, resolution
from matinee.recommender.live.identity import IdentityGraph
from matinee.recommender.live.state import IdIndex, State
from matinee.recommender.live.tables import FORGET_RANK, LINK_RANK, MERGE_RANK, UNRATE_RANK

ORDER = ["time", "recorded", "partition", "offset"]


class RecordReader:
    """It numbers items as the state does, and users by `users`, which `add_users` must extend."""

    def __init__(
        self, state: State, users: IdIndex, add_users: Callable[[Sequence[str]], np.ndarray]
    ) -> None:
        self.state, self.users, self._add_users = state, users, add_users
        self.identities = IdentityGraph(users)
        # Each forgotten user's newest `forget`.
        self.forgets: dict[int, tuple[int, ...]] = {}

    def read(self, bundle: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users that the bundle names, each record's user, and the records."""
        unpacked = codec.Unpacked(bundle)
        records = self._records(unpacked)
        rows, item_ids = unpacked.item_rows(records)
        records["item"][rows] = self.state.add_items(item_ids)
        if len(merges := np.flatnonzero(records["rank"] <= MERGE_RANK)):
            records["item"][merges] = self._add_users([unpacked.ids[row] for row in merges])
        named = self._add_users(unpacked.user_ids)
        return named, named[unpacked.user], records

    def can_read(self, bundle: bytes) -> bool:
        try:
            unpacked = codec.Unpacked(bundle)
            _ = unpacked.user_ids, unpacked.ids, self._records(unpacked)
        except codec.CorruptRecords:
            return False
        return True

    def readable(self, stored: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """Those of these (user, profile) that are not damaged."""
        return [entry for entry in stored if self.can_read(codec.bundle([entry]))]

    def note(self, users: np.ndarray, records: np.ndarray) -> set[int]:
        """Take note of merges and forgets. Returns the users whose histories must be made again."""
        identities, changed = self.identities, set[int]()
        for row in np.flatnonzero(records["rank"] < UNRATE_RANK).tolist():
            user, record = int(users[row]), records[row]
            order = record[ORDER].item()
            if record["rank"] == MERGE_RANK:
                changed |= identities.merge(user, int(record["item"]), order)
            elif record["rank"] == LINK_RANK:
                changed |= identities.link(int(record["item"]), user)
            elif order > self.forgets.get(user, ()):
                self.forgets[user] = order
                changed |= identities.with_accounts([user]) if user in identities.merges else set()
        return changed

    def routed(self, users: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With each guest's events given to their accounts, less those that the guest forgot."""
        merges = self.identities.merges
        if not merges or not (guests := merges.keys() & set(np.unique(users).tolist())):
            return users, records
        rows = np.flatnonzero(np.isin(users, list(guests)) & (records["rank"] >= UNRATE_RANK))
        owners = users.copy()
        owners[rows] = [
            self.identities.owner(guest, order[0]) if order > self.forgets.get(guest, ()) else -1
            for guest, order in zip(
                users[rows].tolist(), records[rows][ORDER].tolist(), strict=True
            )
        ]
        return owners[owners >= 0], records[owners >= 0]

    def is_forgotten(self, user: int) -> bool:
        """Whether a `forget` covers any of what is sent under this id."""
        return not self.forgets.keys().isdisjoint(self.identities.with_accounts([user]))

    def compacted(self, user: str, profile: bytes, more_merges: bool = True) -> list[bytes]:
        """The records of a stored profile that still matter, or would after `more_merges`.

        The oldest comes first. For a guest, the merges and forgets of all their accounts must have
        been noted.
        """
        bundle = codec.bundle([(b"", profile)])
        unpacked = codec.Unpacked(bundle)
        records = self._records(unpacked)
        records["item"] = IdIndex().add(unpacked.ids)
        number = self.users.numbers.get(user, -1)
        kept = np.ones(len(records), bool)
        if number in self.identities.merges:
            orders = records[ORDER].tolist()
            routes = [self.identities.route(number, order[0]) for order in orders]
            kept[:] = [a > self.forgets.get(b[0], ()) for a, b in zip(orders, routes, strict=True)]
            # Events on either side of a merge do not replace one another: the next merge may give
            # the later one to another account.
            keys = routes if more_merges else [route[:1] for route in routes]
            records["item"] = IdIndex().add(list(map(str, zip(keys, unpacked.ids, strict=True))))
        kept &= (
            resolution.resolve(records, np.full(len(records), -1, np.int32)) != resolution.DROPPED
        )
        oldest_first = np.lexsort([records[field] for field in reversed(ORDER)])
        ranks = records["rank"][oldest_first]
        # A merge outlives a forget, so that a replay still leads the guest's events to it.
        merges: dict[tuple[int, int, str], int] = {}
        for row in oldest_first[ranks <= MERGE_RANK].tolist():
            merges.setdefault((*records[row][["time", "rank"]].item(), unpacked.ids[row]), row)
        kept[list(merges.values())] = True
        forgets = oldest_first[ranks == FORGET_RANK]
        kept[forgets[:-1]], kept[forgets[-1:]] = False, True
        rows = oldest_first[kept[oldest_first]]
        spans = zip(unpacked.starts[rows].tolist(), unpacked.ends[rows].tolist(), strict=True)
        return [bundle[start:end] for start, end in spans]

    def has_all_of(self, user: str, stored: bytes, sent: bytes) -> bool:
        """Whether a profile is what compaction could leave of the records that were sent.

        It may have been compacted before a late merge came, when fewer of its records mattered.
        """
        kept, wanted = (self.compacted(user, own, more_merges=False) for own in (stored, sent))
        number, identities = self.users.numbers.get(user, -1), self.identities
        merges = sum(len(identities.merges.get(u, ())) for u in identities.with_accounts([number]))
        # Events may have been erased with one account before a merge into the next.
        if merges > 1 and self.is_forgotten(number):
            return set(kept) <= set(self.compacted(user, sent))
        return kept == wanted

    def _records(self, unpacked: codec.Unpacked) -> np.ndarray:
        types = self.state.event_types
        records = unpacked.records(types.by_code, types.ranks)
        types.complete(records)
        return records
