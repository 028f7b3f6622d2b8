"""Keeping a process's serving state in step with the store."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import AsyncIterator, Iterable
from functools import partial

import numpy as np

from matinee.recommender.live import tables
from matinee.recommender.live.applier import Touched
from matinee.recommender.live.codec import CorruptRecords
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel
from matinee.store.changelog import RELOAD, Gap
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import reached
from matinee.store.wait_notices import Notice, notice_in
from matinee.workers import snapshot
from matinee.workers.changes import Change, Touch, live_records
from matinee.workers.scheduler import Lane
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings
from matinee.workers.waiting import Signal

log = logging.getLogger(__name__)

_ENTRIES_AT_ONCE = 16
# Indexing this many takes a few milliseconds.
_ITEMS_AT_ONCE = 200
# Wake-ups can be missed, and a Redis that went back in time sends none.
_CHECK_SECONDS = 1.0


class Replica:
    """Loading notes the streams' positions, scans the store and follows from those positions.

    The overlap is harmless, as merging is idempotent. A process that writes lists follows from
    where the stored lists stand, and so learns which of them a crash left unwritten.
    """

    serving: ServingState

    def __init__(self, store: Store, settings: WorkerSettings, writes_lists: bool) -> None:
        self._store, self._settings, self.writes_lists = store, settings, writes_lists
        self.loading = True
        self.changed = Signal()
        # Held while changes are being applied.
        self.steady = asyncio.Lock()
        # Users who have reached the limit on their history.
        self.full_users: set[bytes] = set()
        self._twins: list[ServingState] = []
        self._woken: set[int] = set()
        self._wake = Signal()
        self._reload_wanted = False
        self._reloads_seen = 0
        self._servers: set[str] = set()
        self._unusable: set[int] = set()
        self._changing_models = asyncio.Lock()

    @property
    def positions(self) -> list[int]:
        """How far the streams may be trimmed, as far as this process is concerned."""
        return [0] * len(self._store.keys.streams) if self.loading else self.serving.positions

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._listen())
            tasks.create_task(self._tick())
            tasks.create_task(self._watch_servers())
            while True:
                await self._wake.wait()
                streams, self._woken = self._woken, set()
                try:
                    if self._reload_wanted:
                        raise Gap("Redis has restarted, or has changed beside its streams")
                    async with self.steady:
                        more = await with_retries(partial(self._follow, self.serving, streams))
                    self.wake(more)
                except (Gap, CorruptRecords) as reason:
                    log.info("Loading the store again: %s", reason)
                    await self.load()
                self.changed.set()

    def wake(self, streams: Iterable[int]) -> None:
        self._woken.update(streams)
        if self._woken:
            self._wake.set()

    def reload_soon(self) -> None:
        self._reload_wanted = True
        self.wake([0])

    async def _listen(self) -> None:
        async for stream in self._store.changelog.wakeups():
            self.wake([stream])

    async def _tick(self) -> None:
        while True:
            self.wake(self._store.keys.streams)
            await asyncio.sleep(_CHECK_SECONDS)

    async def _watch_servers(self) -> None:
        """The streams show neither lists lost in a restart, nor facts fixed just before a crash."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            serving = self.serving
            found = await with_retries(self._store.servers), await with_retries(self._store.facts)
            if (
                serving is self.serving
                and not self.loading
                and found != (self._servers, serving.facts)
            ):
                self.reload_soon()

    async def load(self) -> None:
        """Build a new serving state. The old one goes on answering until then."""
        self.loading = True
        while True:
            self._reload_wanted = False
            with contextlib.suppress(Gap):
                self.serving = await with_retries(self._load)
                break
        self.loading = False
        self.full_users = set()
        self._note_full(np.arange(len(self.serving.state.users)))

    async def _load(self) -> ServingState:
        changelog, self._servers = self._store.changelog, await self._store.servers()
        heads, cluster = await changelog.heads(), await self._store.membership.read()
        positions = await changelog.readable_from(
            cluster.all_listed if self.writes_lists else heads
        )
        self._reloads_seen = heads[-1]
        serving = await self._empty_state()
        serving.positions = positions
        await snapshot.load(self._store, serving.applier)
        if self.writes_lists:
            # On a cluster, lists' versions can outlive the streams that they were counted from.
            await changelog.touch()
        heads = await changelog.heads()
        while not reached(serving.positions, heads):
            await self._follow(serving, self._store.keys.streams)
            heads = list(map(min, heads, await changelog.heads()))
        self._unusable.clear()
        await self._use_models(serving, (await self._store.membership.read()).model)
        serving.content.refresh()
        return serving

    async def _empty_state(self) -> ServingState:
        facts = await self._store.facts()
        return ServingState(snapshot.empty_applier(self._settings, facts), facts, self._settings)

    async def _follow(self, serving: ServingState, streams: Iterable[int]) -> list[int]:
        """Apply the next entries of these streams, and return those that may have more."""
        catalogue, patches = self._store.keys.catalogue_stream, serving.patches
        # The catalogue's stream is read last and applied first: it announces a new scale.
        wanted = {stream: serving.positions[stream] for stream in sorted({*streams, catalogue})}
        wanted[catalogue] = patches.position or wanted[catalogue]
        found = await self._store.changelog.read(wanted, _ENTRIES_AT_ONCE)
        more = [stream for stream, own in found.items() if len(own) == _ENTRIES_AT_ONCE]
        for position, change in found.pop(catalogue, ()):
            if change == RELOAD and position > self._reloads_seen:
                raise Gap("the store asked for it")
            patches.add(position, b"" if change == RELOAD else change)
        twins, most = [twin.state for twin in self._twins], _ITEMS_AT_ONCE
        patched, touches = patches.apply(sys.maxsize if self.loading else most, twins, self.loading)
        if not self.loading:
            serving.content.refresh()
        touches += await self._apply(serving, [entry for own in found.values() for entry in own])
        if found or patched:
            ends = {s: own[-1][0] for s, own in found.items()} | {catalogue: patched}
            serving.positions = [ends.get(s) or old for s, old in enumerate(serving.positions)]
            if self.writes_lists:
                serving.changes.append(Change(serving.positions, touches))
        return [*more, catalogue] if patches else more

    async def _apply(self, serving: ServingState, entries: list[tuple[int, bytes]]) -> list[Touch]:
        """Apply entries of the shards' streams."""
        notices, live, bulk = [], [], []
        for position, entry in entries:
            if notice := notice_in(entry):
                notices.append(notice)
            elif self.writes_lists and not self.loading:
                # Merging is idempotent, so the live records of a mixed entry can come again.
                live.append(live_records(entry, position))
                bulk.append(b"" if live[-1] is entry else entry)
            else:
                bulk.append(entry)
        touches = []
        for lane, parts in (Lane.LIVE, live), (Lane.BULK, bulk):
            if records := b"".join(parts):
                touched = await self._merge(serving, records)
                touches.append(Touch(lane, touched.users, touched.items, touched.sent))
                if not self.loading:
                    self._note_full(touched.users)
        if self.writes_lists:
            touches += [self._awaited(serving, notice) for notice in notices]
        return touches

    async def _merge(self, serving: ServingState, records: bytes) -> Touched:
        for target in (*self._twins, serving):
            touched = await snapshot.apply(self._store, target.applier, records)
        return touched

    def _awaited(self, serving: ServingState, notice: Notice) -> Touch:
        known = serving.state.users.find(user.decode() for user in notice.users)
        owners = serving.applier.identities.with_accounts(known[known >= 0].tolist())
        users = np.fromiter(owners, np.int32)
        _, records = serving.state.events(users, whole=True)
        recent = (records["recorded"] >= notice.since) & (records["rank"] >= tables.UNRATE_RANK)
        return Touch(Lane(notice.lane), users, records["item"][recent], awaited=True)

    def _note_full(self, users: np.ndarray) -> None:
        state, limit = self.serving.state, self._settings.history_limit
        if state.totals["longest"] >= limit:
            candidates = {*users[state.standing[users] >= limit].tolist()}
            candidates.update(state.users.find(user.decode() for user in self.full_users).tolist())
            self.full_users = {
                state.users.ids[user].encode()
                for user in candidates
                if state.standing[user] >= limit
            }

    async def use_model(self, current: int) -> None:
        if not self.loading:
            async with self._changing_models:
                await self._use_models(self.serving, current)

    async def _use_models(self, serving: ServingState, current: int) -> None:
        wanted = {current, *self._settings.pinned_models} - {0} - self._unusable
        if (
            wanted == serving.engines.keys() - {0}
            and serving.model == (current in wanted) * current
        ):
            return
        engines: dict[int, Engine] = {}
        for version in wanted:
            if version in serving.engines:
                engines[version] = serving.engines[version]
            elif raw := await self._store.models.get(version):
                try:
                    model = await asyncio.to_thread(TrainedModel.from_bytes, raw)
                    engines[version] = Engine(serving.state, serving.content, model)
                except MatineeError as error:
                    log.error("Model %d cannot be served: %s", version, error)
                    self._unusable.add(version)
        if engines.keys() != serving.engines.keys() - {0} or current != serving.model:
            serving.use_models(current, engines)
            self.changed.set()

    def has_reached(self, positions: list[int]) -> bool:
        """Whether the streams are applied this far. If not, they are read at once."""
        if not self.loading and reached(self.serving.positions, positions):
            return True
        self.wake(self._store.keys.streams)
        return False

    @contextlib.asynccontextmanager
    async def twin(self) -> AsyncIterator[tuple[ServingState, list[bytes]]]:
        """A second state, loaded afresh and then kept in step, and the damaged profiles."""
        twin = await self._empty_state()
        self._twins.append(twin)
        try:
            damaged = await snapshot.load(self._store, twin.applier)
            yield twin, damaged
        finally:
            self._twins.remove(twin)
