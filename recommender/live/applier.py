"""Applying packed records to a State, with the effects of `merge` and `forget` across users."""

from dataclasses import dataclass

import numpy as np

from matinee.recommender.live import codec, profiles
from matinee.recommender.live.identity import IdentityGraph
from matinee.recommender.live.state import IdIndex, State
from matinee.recommender.live.tables import FORGET_RANK, MERGE_RANK, RECORD, UNRATE_RANK
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.schema.events import FORGET

ORDER = ["time", "recorded", "partition", "offset"]


@dataclass(frozen=True)
class Touched:
    """The users and items that some records were about, by number and with repeats."""

    users: np.ndarray
    items: np.ndarray
    # When the earliest of the records was sent, in Unix seconds.
    sent: float
    # Users whose histories a merge has changed, for `RecordApplier.regroup`.
    regroup: set[int]


class RecordApplier:
    def __init__(self, state: State) -> None:
        self.state = state
        self.identities = IdentityGraph(state.users)
        # Each forgotten user's newest `forget`.
        self.forgets: dict[int, tuple[int, ...]] = {}
        # For each user: about how many records are stored, and how many were when last compacted.
        self.stored = np.zeros((0, 2), np.int64)

    def apply(self, bundle: bytes) -> Touched:
        named, users, records = self._read(bundle)
        self.stored = with_room(self.stored, len(self.state.users))
        np.add.at(self.stored[:, 0], users, 1)
        items = records["item"][records["rank"] >= UNRATE_RANK]
        sent = int(records["recorded"].min()) / 1000 if len(records) else np.inf

        identities, regroup, guests = self.identities, set[int](), set[int]()
        for row in np.flatnonzero(records["rank"] < UNRATE_RANK).tolist():
            user, order = int(users[row]), records[row][ORDER].item()
            if records[row]["rank"] == MERGE_RANK:
                regroup |= identities.link(user, int(records[row]["item"]), order)
            else:
                self.forgets[user] = max(order, self.forgets.get(user, order))
                guests |= identities.with_guests([user])
                regroup |= identities.with_accounts([user]) if user in identities.merges else set()
        if identities.merges:
            users, records = self._routed(users, records)
            named = np.union1d(named, users)
        if regroup or guests:
            # These may lose their whole history, and their items a rater.
            others = np.fromiter(regroup | guests, np.int32)
            named = np.concatenate([named, others])
            items = np.concatenate([items, self.state.events(others)[1]["item"]])
        self.state.merge(users, records)
        return Touched(named, items, sent, regroup)

    def regroup(self, owners: set[int], bundle: bytes) -> None:
        """Make these users' histories afresh, from their stored profiles and their guests'."""
        users, records = self._routed(*self._read(bundle)[1:])
        wanted = np.fromiter(owners, np.int32)
        own = np.isin(users, wanted)
        # A `forget` that covers nothing gives even a user with no records a run to replace theirs.
        nothing = np.repeat(self._forget((-1, 0, 0, 0)), len(wanted))
        users = np.concatenate([wanted, users[own]])
        records = np.concatenate([nothing, records[own]], dtype=RECORD)
        together = np.argsort(users, kind="stable")
        self.state.merge(users[together], records[together], replace=True)

    def _routed(self, users: np.ndarray, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With each guest's events given to their accounts, less those that the guest forgot."""
        guests = self.identities.merges.keys() & set(np.unique(users).tolist())
        if not guests:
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

    def can_read(self, bundle: bytes) -> bool:
        try:
            unpacked = codec.Unpacked(bundle)
            _ = unpacked.user_ids, unpacked.ids, self._records(unpacked)
        except codec.CorruptRecords:
            return False
        return True

    def _read(self, bundle: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users that the bundle names, each record's user, and the records."""
        state = self.state
        unpacked = codec.Unpacked(bundle)
        records = self._records(unpacked)
        rows, item_ids = unpacked.item_rows(records)
        records["item"][rows] = state.add_items(item_ids)
        merges = np.flatnonzero(records["rank"] == MERGE_RANK).tolist()
        records["item"][merges] = state.add_users([unpacked.ids[row] for row in merges])
        named = state.add_users(unpacked.user_ids)
        return named, named[unpacked.user], records

    def _records(self, unpacked: codec.Unpacked) -> np.ndarray:
        types = self.state.event_types
        records = unpacked.records(types.by_code, types.ranks)
        types.complete(records)
        return records

    def _forget(self, order: tuple[int, ...]) -> np.ndarray:
        record = np.zeros(1, RECORD)
        record[ORDER] = order
        record["rank"], record["type"] = FORGET_RANK, self.state.event_types.number(FORGET)
        return record

    def is_forgotten(self, user: int) -> bool:
        """Whether a `forget` covers any of what is sent under this id."""
        return not self.forgets.keys().isdisjoint(self.identities.with_accounts([user]))

    def needing_compaction(self, users: np.ndarray) -> list[int]:
        """Those whose stored profile may hold forgotten records, or is mostly outdated ones."""
        stored, compacted = self.stored[users].T
        outdated = stored > 2 * np.maximum(compacted, self.state.standing[users]) + 16
        if self.forgets:
            outdated |= np.array([self.is_forgotten(user) for user in users.tolist()], bool)
        return users[outdated].tolist()

    def compacted(self, user: str, profile: bytes) -> list[bytes]:
        """The records of a stored profile that still matter, oldest first."""
        bundle = codec.bundle([(b"", profile)])
        unpacked = codec.Unpacked(bundle)
        records = self._records(unpacked)
        records["item"] = IdIndex().add(unpacked.ids)
        number = self.state.users.numbers.get(user, -1)
        kept = np.ones(len(records), bool)
        if number in self.identities.merges:
            orders = records[ORDER].tolist()
            owners = [self.identities.owner(number, order[0]) for order in orders]
            kept[:] = [a > self.forgets.get(b, ()) for a, b in zip(orders, owners, strict=True)]
            # Events that count for different accounts do not replace one another.
            records["item"] = IdIndex().add(list(map(str, zip(owners, unpacked.ids, strict=True))))
        kept &= profiles.resolve(records, np.full(len(records), -1, np.int32)) != profiles.DROPPED
        oldest_first = np.lexsort([records[field] for field in reversed(ORDER)])
        ranks = records["rank"][oldest_first]
        # A merge outlives a forget, so that a replay still leads the guest's events to it.
        merges: dict[tuple[int, str], int] = {}
        for row in oldest_first[ranks == MERGE_RANK].tolist():
            merges.setdefault((int(records["time"][row]), unpacked.ids[row]), row)
        kept[list(merges.values())] = True
        kept[oldest_first[ranks == FORGET_RANK][-1:]] = True
        rows = oldest_first[kept[oldest_first]]
        spans = zip(unpacked.starts[rows].tolist(), unpacked.ends[rows].tolist(), strict=True)
        return [bundle[start:end] for start, end in spans]

    def packed_profile(self, user: int) -> bytes:
        """What this copy holds for the user, as the store would hold it."""
        parts = []
        for record in self.state.events([user], whole=True)[1]:
            if record["time"] >= 0:
                forget = record["rank"] == FORGET_RANK
                about = b"" if forget else self.state.items.ids[record["item"]].encode()
                fields = record[["time", "recorded", "offset", "rating", "partition"]].item()
                code = codec.type_code(self.state.event_types.names[record["type"]])
                parts.append(codec.HEADER.pack(*fields, code, len(about)) + about)
        return b"".join(parts)
