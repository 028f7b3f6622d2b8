"""Applying packed records to a State, with the effects of `merge` and `forget` across users."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from matinee.recommender.live import codec
from matinee.recommender.live.reader import ORDER, RecordReader
from matinee.recommender.live.state import State
from matinee.recommender.live.tables import FORGET_RANK, MERGE_RANK, RECORD, UNRATE_RANK
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.schema.events import FORGET


@dataclass(frozen=True)
class Touched:
    """The users and items that some records were about, by number and with repeats."""

    users: np.ndarray
    items: np.ndarray
    # When the earliest of the records was sent, in Unix seconds.
    sent: float
    # Users whose histories a merge has changed, for `RecordApplier.regroup`.
    regroup: set[int]
    # The guest and the account of each merge among the records.
    merges: list[tuple[int, int]]


class RecordApplier(RecordReader):
    """With `owns`, only those ids get a history. Others' records are given only for guests."""

    def __init__(self, state: State) -> None:
        super().__init__(state, state.users, state.add_users)
        self.owns: Callable[[str], bool] | None = None
        # For each user: about how many records are stored, and how many were when last compacted.
        self.stored = np.zeros((0, 2), np.int64)
        # How many of the ids have lost their whole profile to expiry.
        self.emptied = 0

    def apply(self, bundle: bytes) -> Touched:
        named, users, records = self.read(bundle)
        np.add.at(self.stored[:, 0], users, 1)
        items = records["item"][records["rank"] >= UNRATE_RANK]
        times = records["recorded"]
        sent = int(times[times > 0].min(initial=2**62)) / 1000 if times.any() else np.inf

        regroup, rows = self.note(users, records), records["rank"] == MERGE_RANK
        merges = list(zip(users[rows].tolist(), records["item"][rows].tolist(), strict=True))
        if commanded := users[records["rank"] < UNRATE_RANK].tolist():
            # These may lose their whole history, and their items a rater.
            others = np.fromiter(self.identities.with_accounts(commanded) | regroup, np.int32)
            named = np.concatenate([named, others])
            items = np.concatenate([items, self.state.events(others)[1]["item"]])
        if self.identities.merges:
            users, records = self.routed(users, records)
            named = np.union1d(named, users)
            if self.owns:
                own = np.isin(users, list(self.owned(named.tolist())))
                users, records = users[own], records[own]
        self.state.merge(users, records)
        return Touched(named, items, sent, self.owned(regroup), merges)

    def read(self, bundle: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = super().read(bundle)
        self.stored = with_room(self.stored, len(self.users))
        return found

    def reset(self, users: list[int]) -> set[int]:
        """Their stored profiles have lost records. Returns the users to `regroup`."""
        affected = self.identities.with_accounts(users)
        for user in users:
            self.identities.reset(user)
            self.forgets.pop(user, None)
        self.stored = with_room(self.stored, len(self.users))
        return self.owned(affected)

    def owned(self, users: Collection[int]) -> set[int]:
        return {user for user in users if not self.owns or self.owns(self.users.ids[user])}

    def accounts_among(self, users: np.ndarray) -> set[int]:
        """Those that are owned and have guests."""
        return self.owned([*filter(self.identities.has_guests, users.tolist())])

    def regroup(self, owners: Collection[int], bundle: bytes) -> None:
        """Make these users' histories afresh, from their stored profiles and their guests'."""
        users, records = self.routed(*self.read(bundle)[1:])
        wanted = np.fromiter(owners, np.int32)
        own = np.isin(users, wanted)
        # A `forget` that covers nothing gives even a user with no records a run to replace theirs.
        nothing = np.zeros(len(wanted), RECORD)
        nothing["time"], nothing["rank"] = -1, FORGET_RANK
        nothing["type"] = self.state.event_types.number(FORGET)
        users = np.concatenate([wanted, users[own]])
        records = np.concatenate([nothing, records[own]], dtype=RECORD)
        together = np.argsort(users, kind="stable")
        self.state.merge(users[together], records[together], replace=True)

    def needing_compaction(self, users: np.ndarray) -> list[int]:
        """Those whose stored profile may hold forgotten records, or is mostly outdated ones."""
        stored, compacted = self.stored[users].T
        outdated = stored > 2 * np.maximum(compacted, self.state.standing[users]) + 16
        if self.forgets:
            outdated |= np.array([self.is_forgotten(user) for user in users.tolist()], bool)
        return users[outdated].tolist()

    def packed_profile(self, user: int, of_guests: bytes) -> bytes:
        """What this copy holds for the user, less that bundle, as the store would hold it."""
        parts, theirs = [], set(codec.Unpacked(of_guests).headers[ORDER].tolist())
        for record in self.state.events([user], whole=True)[1]:
            if record["time"] >= 0 and record[ORDER].item() not in theirs:
                forget = record["rank"] == FORGET_RANK
                about = b"" if forget else self.state.items.ids[record["item"]].encode()
                fields = record[["time", "recorded", "offset", "rating", "partition"]].item()
                code = codec.type_code(self.state.event_types.names[record["type"]])
                parts.append(codec.HEADER.pack(*fields, code, len(about)) + about)
        return b"".join(parts)
