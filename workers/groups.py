"""Reading users straight from the store, together with the ids that merges join them to."""

from collections.abc import AsyncIterator, Iterable, Sequence

import numpy as np

from matinee.recommender.live import profiles
from matinee.recommender.live.codec import CorruptRecords, bundle
from matinee.recommender.live.reader import RecordReader
from matinee.recommender.live.state import IdIndex, State
from matinee.recommender.live.tables import RECORD
from matinee.store.database import Store


class Group(RecordReader):
    """Some stored profiles. The state gains their items' ids, and nothing about their users."""

    def __init__(self, state: State) -> None:
        users = IdIndex()
        super().__init__(state, users, users.add)
        self.profiles: dict[bytes, bytes] = {}
        # These count as having no records.
        self.damaged: set[bytes] = set()
        self._read: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, stored: list[tuple[bytes, bytes]]) -> None:
        self.profiles.update(stored)
        try:
            _, users, records = self.read(bundle(stored))
        except CorruptRecords:
            readable = self.readable(stored)
            self.damaged |= dict(stored).keys() - dict(readable).keys()
            _, users, records = self.read(bundle(readable))
        self.note(users, records)
        self._read.append((users, records))

    def timelines(self, ids: Iterable[str]) -> dict[str, np.ndarray]:
        """Each one's standing events, oldest first. The group must hold all their guests."""
        tables = self.state.tables
        return {name: profiles.timeline_of(tables, own) for name, own in self.records(ids).items()}

    def records(self, ids: Iterable[str]) -> dict[str, np.ndarray]:
        """All the records that count for each one, outdated or not, in no order."""
        users, records = self._read[0]
        if len(self._read) > 1:
            users = np.concatenate([own for own, _ in self._read])
            records = np.concatenate([own for _, own in self._read], dtype=RECORD)
        if self.identities.merges:
            users, records = self.routed(users, records)
        if len(self.users) > 1:
            together = np.argsort(users, kind="stable")
            users, records = users[together], records[together]
        bounds = users.searchsorted(np.arange(len(self.users) + 1)).tolist()
        numbers = self.users.numbers
        return {
            name: records[bounds[user] : bounds[user + 1]]
            for name in ids
            if (user := numbers.get(name)) is not None
        }


async def with_guests(store: Store, state: State, stored: list[tuple[bytes, bytes]]) -> Group:
    """These (user, profile), and all whose events may count for them: enough for `timelines`."""
    return await _closed(store, state, stored, accounts=False)


async def with_accounts(store: Store, state: State, stored: list[tuple[bytes, bytes]]) -> Group:
    """These (user, profile), and all whom their events may count for: enough for `compacted`."""
    return await _closed(store, state, stored, accounts=True)


async def _closed(
    store: Store, state: State, stored: list[tuple[bytes, bytes]], accounts: bool
) -> Group:
    group = Group(state)
    group.add(stored)
    identities, ids = group.identities, group.users.ids
    closure = identities.with_accounts if accounts else identities.with_guests
    first = [user for user, name in enumerate(ids) if name.encode() in group.profiles]
    while missing := {ids[user].encode() for user in closure(first)} - group.profiles.keys():
        group.add(await store.profiles.get(list(missing)))
    return group


async def of_users(store: Store, state: State, users: Sequence[str]) -> Group:
    """`with_guests`, for these ids."""
    stored = await store.profiles.get([user.encode() for user in dict.fromkeys(users)])
    return await with_guests(store, state, stored)


async def scan_timelines(store: Store, state: State) -> AsyncIterator[dict[str, np.ndarray]]:
    """Every user's, a few at a time."""
    async for stored in store.profiles.scan():
        group = await with_guests(store, state, stored)
        yield group.timelines(user.decode(errors="replace") for user, _ in stored)
