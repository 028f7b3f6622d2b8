"""Applying the entries of the streams to one serving state."""

import sys
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from matinee.recommender.live.tables import UNRATE_RANK
from matinee.store.changelog import RELOAD, Gap
from matinee.store.database import Store
from matinee.store.notices import Awaited, Expired, GuestRecords, Published, notice_in
from matinee.workers import snapshot
from matinee.workers.changes import Change, Touch, live_records
from matinee.workers.guest_relay import GuestRelay
from matinee.workers.scheduler import Lane
from matinee.workers.serving_state import ServingState

_ENTRIES_AT_ONCE = 16
# Indexing this many takes a few milliseconds.
_ITEMS_AT_ONCE = 200

Entries = list[tuple[int, bytes]]


def _ids(notice: Expired) -> list[str]:
    return [user.decode(errors="replace") for user in notice.users]


class Follower:
    """Only an agent has a `relay`, and notes the changes for its list writer."""

    def __init__(
        self, store: Store, serving: ServingState, relay: GuestRelay | None, loaded_at: int
    ) -> None:
        self._store, self._serving, self._relay = store, serving, relay
        # The catalogue's position when loading began: earlier requests to load are met.
        self._loaded_at = loaded_at
        self.catching_up = True

    @property
    def streams(self) -> set[int]:
        return {*self._serving.shards, *self._store.keys.streams[-2:]}

    async def follow(self, streams: Iterable[int]) -> list[int]:
        """Apply the next entries of these streams, and return those that may have more."""
        keys, serving, patches = self._store.keys, self._serving, self._serving.patches
        # The catalogue's stream is read last and applied first: it announces a new scale.
        catalogue = keys.catalogue_stream
        wanted = {s: serving.positions[s] for s in sorted(self.streams & {*streams, catalogue})}
        wanted[catalogue] = patches.position or wanted[catalogue]
        found = await self._store.changelog.read(wanted, _ENTRIES_AT_ONCE)
        more = [stream for stream, own in found.items() if len(own) == _ENTRIES_AT_ONCE]
        for position, change in found.pop(catalogue, ()):
            if change == RELOAD and position > self._loaded_at:
                raise Gap("the store asked for it")
            patches.add(position, b"" if change == RELOAD else change)
        most = sys.maxsize if self.catching_up else _ITEMS_AT_ONCE
        patched, touches = patches.apply(most, self.catching_up)
        if not self.catching_up:
            serving.content.refresh()
        ends = {stream: own[-1][0] for stream, own in found.items()} | {catalogue: patched}
        try:
            notices = found.pop(keys.shared_stream, [])
            touches += await self._apply_own([entry for own in found.values() for entry in own])
            touches += await self._apply_shared(notices)
            if any(ends.values()):
                serving.positions = [ends.get(s) or old for s, old in enumerate(serving.positions)]
        finally:
            self.note(touches, moved=any(ends.values()))
        return [*more, catalogue] if patches else more

    def note(self, touches: list[Touch], moved: bool = False) -> None:
        if self._relay and (touches or moved):
            self._serving.changes.append(Change(self._serving.positions, touches))

    async def sync_index(self) -> None:
        """In case an agent completed its index, and stopped before it could say so."""
        if (index := self._serving.index) and len(recounted := await index.sync()):
            self.note([Touch(Lane.BULK, items=recounted)])

    async def _apply_own(self, entries: Entries) -> list[Touch]:
        notices, expiries, live, bulk = [], [], [], []
        for position, entry in entries:
            if isinstance(notice := notice_in(entry), Awaited):
                notices.append(notice)
            elif isinstance(notice, Expired):
                expiries.append(notice)
            elif not self.catching_up:
                # Merging is idempotent, so the live records of a mixed entry can come again.
                live.append(live_records(entry, position))
                bulk.append(b"" if live[-1] is entry else entry)
            else:
                bulk.append(entry)
        touches = []
        for lane, parts in (Lane.LIVE, live), (Lane.BULK, bulk):
            if records := b"".join(parts):
                touched = await snapshot.apply(self._store, self._serving.applier, records)
                if self._relay:
                    await self._relay.after_applying(records, touched, lane)
                touches.append(Touch.of(lane, touched))
        for expired in expiries:
            touches.append(await self._expired(self._serving.state.add_users(_ids(expired))))
            self._serving.applier.emptied += expired.emptied
            if self._relay:
                await self._relay.after_expiry(expired)
        for notice in notices:
            if self._relay and self._serving.index:
                await self._relay.pass_on(notice)
            touches.append(self._awaited(notice))
        return touches

    async def _apply_shared(self, entries: Entries) -> list[Touch]:
        serving, touches, published = self._serving, [], []
        for _, entry in entries:
            match notice_in(entry):
                case Published() as notice:
                    published.append(notice)
                case GuestRecords(lane=lane) as notice if self._relay:
                    if records := self._relay.wanted(notice):
                        touched = await snapshot.apply(self._store, serving.applier, records)
                        touches.append(Touch.of(Lane(lane), touched))
                case Expired() as notice if self._relay:
                    known = serving.state.users.find(_ids(notice))
                    touches.append(await self._expired(known[known >= 0]))
                case Awaited() as notice if self._relay:
                    touches.append(self._awaited(notice))
        if published and serving.index and len(recounted := await serving.index.apply(published)):
            touches.append(Touch(Lane.BULK, items=recounted))
        by_lane = defaultdict[str, list[str]](list)
        for notice in published if self._relay else ():
            for lane, ids in notice.touched.items():
                by_lane[lane] += ids
        add_items = serving.state.add_items
        return touches + [Touch(Lane(lane), items=add_items(ids)) for lane, ids in by_lane.items()]

    async def _expired(self, users: np.ndarray) -> Touch:
        applier = self._serving.applier
        users, items = await snapshot.regroup(self._store, applier, applier.reset(users.tolist()))
        return Touch(Lane.BULK, users, counted=items)

    def _awaited(self, notice: Awaited) -> Touch:
        state, identities = self._serving.state, self._serving.applier.identities
        known = state.users.find(user.decode() for user in notice.users)
        users = np.fromiter(identities.with_accounts(known[known >= 0].tolist()), np.int32)
        _, records = state.events(users, whole=True)
        recent = (records["recorded"] >= notice.since) & (records["rank"] >= UNRATE_RANK)
        items = rows = records["item"][recent]
        if notice.rows and len(items):
            window = state.model_config.window
            near = np.convolve(recent, np.ones(2 * window + 1))[window:-window] > 0
            rows = records["item"][near & (records["rank"] >= UNRATE_RANK)]
        rows = rows if notice.rows else rows[:0]
        return Touch(Lane(notice.lane), users, counted=items, awaited=True, rows=rows)
