"""A State fed with packed records."""

from dataclasses import dataclass

import numpy as np

from recommender.events import FORGET
from recommender.live import packing, profiles, tables
from recommender.live.families import Families
from recommender.live.state import Numbering, State, enlarged
from recommender.live.tables import FORGET_RANK, MERGE_RANK, RECORD, UNRATE_RANK

ORDER = ["time", "recorded", "partition", "offset"]


@dataclass(frozen=True)
class Touched:
    """The users and items that some records were about, by number and with repeats."""

    users: np.ndarray
    items: np.ndarray
    # When the earliest of the records was sent, in Unix seconds.
    sent: float
    # Users in merges: pass their whole stored profiles to `Mirror.regroup`.
    regroup: set[int]


class Mirror:
    def __init__(self, state: State) -> None:
        self.state = state
        self.families = Families(state.users)
        # Each forgotten user's newest `forget`.
        self.forgets: dict[int, tuple[int, ...]] = {}
        # For each user: about how many records are stored, and how many were after the last tidy.
        self.stored = np.zeros((0, 2), np.int64)

    def apply(self, bundle: bytes) -> Touched:
        named, users, records = self._read(bundle)
        if len(self.stored) < len(self.state.users):
            self.stored = enlarged(self.stored, len(self.state.users))
        np.add.at(self.stored[:, 0], users, 1)
        items = records["item"][records["rank"] >= UNRATE_RANK]
        sent = int(records["recorded"].min()) / 1000 if len(records) else np.inf

        regroup: set[int] = set()
        relatives: set[int] = set()
        for row in np.flatnonzero(records["rank"] < UNRATE_RANK).tolist():
            user, order = int(users[row]), records[row][ORDER].item()
            if records[row]["rank"] == MERGE_RANK:
                regroup |= self.families.link(user, int(records[row]["item"]), order)
            else:
                self.forgets[user] = max(order, self.forgets.get(user, order))
                relatives |= self.families.members(user)
        guests = self.families.links.keys() & named.tolist() if self.families.links else set()
        if guests:
            for guest in guests:
                regroup |= set() if guest in regroup else self.families.members(guest)
            own = ~np.isin(users, list(guests))
            users, records = users[own], records[own]
        if regroup or relatives:
            # These stand to lose their whole history, and their items a rater.
            others = np.fromiter(regroup | relatives, np.int32)
            named = np.concatenate([named, others])
            items = np.concatenate([items, self.state.events(others)[1]["item"]])
        self.state.merge(users, records)
        return Touched(named, items, sent, regroup)

    def regroup(self, members: set[int], bundle: bytes) -> None:
        """Give each family's head all of its members' events, and leave the rest with none."""
        _, users, records = self._read(bundle)
        heads = {member: self.families.head(member) for member in members}
        order = np.argsort(users, kind="stable")
        owners, starts = np.unique(users[order], return_index=True)
        nothing = self._forget((-1, 0, 0, 0))
        histories = {member: [nothing] for member in members}
        for owner, rows in zip(owners.tolist(), np.split(order, starts[1:]), strict=False):
            own = records[rows]
            if heads[owner] != owner:
                # A guest's `forget` reaches only what was sent under the guest's id.
                own = own[(_fates(own) != profiles.DROPPED) & (own["rank"] != FORGET_RANK)]
            histories[heads[owner]].append(own)
        for member, parts in histories.items():
            history = np.concatenate(parts, dtype=RECORD)
            self.state.merge(np.full(len(history), member, np.int32), history, replace=True)

    def can_read(self, bundle: bytes) -> bool:
        try:
            packing.unpack(bundle).records(self.state.kinds.by_code, self.state.kinds.ranks)
        except packing.Damaged:
            return False
        return True

    def _read(self, bundle: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The users that the bundle names, each record's user, and the records."""
        state = self.state
        unpacked = packing.unpack(bundle)
        records = unpacked.records(state.kinds.by_code, state.kinds.ranks)
        state.kinds.complete(records)
        rows, item_ids = unpacked.item_rows(records)
        records["item"][rows] = state.add_items(item_ids)
        merges = unpacked.merge_rows(records)
        records["item"][merges] = state.add_users([unpacked.ids[row] for row in merges])
        named = state.add_users(unpacked.user_ids)
        return named, named[unpacked.user], records

    def _forget(self, order: tuple[int, ...]) -> np.ndarray:
        record = np.zeros(1, RECORD)
        record[ORDER] = order
        record["rank"], record["type"] = FORGET_RANK, self.state.kinds.number(FORGET)
        return record

    def is_forgotten(self, user: int) -> bool:
        """Whether a `forget` covers any of what is sent under this id."""
        return user in self.forgets or self.families.head(user) in self.forgets

    def untidy(self, users: np.ndarray) -> list[int]:
        """Those whose stored profile may hold forgotten records, or is mostly outdated ones."""
        stored, tidied = self.stored[users].T
        bloated = stored > 2 * np.maximum(tidied, self.state.standing[users]) + 16
        if self.forgets:
            bloated |= np.array([self.is_forgotten(user) for user in users.tolist()], bool)
        return users[bloated].tolist()

    def essentials(self, user: str, profile: bytes) -> list[bytes]:
        """The records of a stored profile that still matter, oldest first."""
        bundle = packing.bundle([(b"", profile)])
        unpacked = packing.unpack(bundle)
        records = unpacked.records(self.state.kinds.by_code, self.state.kinds.ranks)
        records["item"] = Numbering().add(unpacked.ids)
        number = self.state.users.numbers.get(user, -1)
        head = self.families.head(number)
        contest = records
        if head != number and head in self.forgets:
            # Only the events are judged by it: the guest's own `forget` stays as it is.
            contest = np.concatenate([records, self._forget(self.forgets[head])], dtype=RECORD)
        kept = _fates(contest)[: len(records)] != profiles.DROPPED
        oldest_first = np.lexsort([records[field] for field in reversed(ORDER)])
        ranks = records["rank"][oldest_first]
        # A merge outlives a forget, so that a replay still leads the guest's events to it.
        kept[oldest_first[ranks == MERGE_RANK][:1]] = True
        kept[oldest_first[ranks == FORGET_RANK][-1:]] = True
        rows = oldest_first[kept[oldest_first]]
        spans = zip(unpacked.starts[rows].tolist(), unpacked.ends[rows].tolist(), strict=True)
        return [bundle[start:end] for start, end in spans]

    def packed_profile(self, user: int) -> bytes:
        """What this copy holds for the user, as the store would hold it."""
        parts = []
        for record in tables.profile(self.state.tables, user):
            if record["time"] >= 0:
                forget = record["rank"] == FORGET_RANK
                about = b"" if forget else self.state.items.ids[record["item"]].encode()
                fields = record[["time", "recorded", "offset", "rating", "partition"]].item()
                code = packing.type_code(self.state.kinds.names[record["type"]])
                parts.append(packing.HEADER.pack(*fields, code, len(about)) + about)
        return b"".join(parts)


def _fates(records: np.ndarray) -> np.ndarray:
    """`resolve` for records outside any profile."""
    local = records.copy()
    local["item"] = np.unique(records["item"], return_inverse=True)[1]
    return profiles.resolve(local, np.full(len(local), -1, np.int32))
