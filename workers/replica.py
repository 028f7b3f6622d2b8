"""Keeping a process's view in step with the store."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Iterable
from functools import partial

import numpy as np

from recommender.engine import Engine
from recommender.errors import MatineeError
from recommender.live.packing import Damaged
from recommender.model import Model
from store.catalogue import items_of
from store.connection import patiently
from store.database import Store
from store.journal import RELOAD, Gap
from store.roster import reached
from workers import snapshot
from workers.settings import WorkerSettings
from workers.view import Change, View
from workers.waiting import Signal

log = logging.getLogger(__name__)

_ENTRIES_AT_ONCE = 16
# Wake-ups can be missed, and a Redis that went back in time sends none.
_CHECK_SECONDS = 1.0
_NOTHING = np.empty(0, np.int32)


class Replica:
    """Loading notes the streams' positions, scans the store and follows from those positions.

    The overlap is harmless, as merging is idempotent. A process that writes lists follows from
    where the stored lists stand, and so learns which of them a crash left unwritten.
    """

    view: View

    def __init__(self, store: Store, settings: WorkerSettings, writes_lists: bool) -> None:
        self._store, self._settings, self.writes_lists = store, settings, writes_lists
        self.loading = True
        self.changed = Signal()
        # Held while the view is between two consistent states.
        self.steady = asyncio.Lock()
        # Users who have reached the limit on their history.
        self.full_users: set[bytes] = set()
        self._twins: list[View] = []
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
        return [0] * len(self._store.keys.streams) if self.loading else self.view.positions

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
                        more = await patiently(partial(self._follow, self.view, streams))
                    self.wake(more)
                except (Gap, Damaged) as reason:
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
        async for stream in self._store.journal.wakeups():
            self.wake([stream])

    async def _tick(self) -> None:
        while True:
            self.wake(self._store.keys.streams)
            await asyncio.sleep(_CHECK_SECONDS)

    async def _watch_servers(self) -> None:
        """The streams show neither lists lost in a restart, nor facts fixed just before a crash."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            view = self.view
            found = await patiently(self._store.servers), await patiently(self._store.facts)
            if view is self.view and not self.loading and found != (self._servers, view.facts):
                self.reload_soon()

    async def load(self) -> None:
        """Build a new view. The old one goes on answering until then."""
        self.loading = True
        while True:
            self._reload_wanted = False
            with contextlib.suppress(Gap):
                self.view = await patiently(self._load)
                break
        self.loading = False
        self.full_users = set()
        self._note_full(np.arange(len(self.view.state.users)))

    async def _load(self) -> View:
        journal, self._servers = self._store.journal, await self._store.servers()
        heads, roll = await journal.heads(), await self._store.roster.call()
        positions = await journal.readable_from(roll.all_listed if self.writes_lists else heads)
        self._reloads_seen = heads[-1]
        view = await self._empty_view()
        view.positions = positions
        await snapshot.load(self._store, view.mirror)
        if self.writes_lists:
            # On a cluster, lists' versions can outlive the streams that they were counted from.
            await journal.touch()
        heads = await journal.heads()
        while not reached(view.positions, heads):
            await self._follow(view, self._store.keys.streams)
            heads = list(map(min, heads, await journal.heads()))
        self._unusable.clear()
        await self._use_models(view, (await self._store.roster.call()).model)
        view.content.refresh()
        return view

    async def _empty_view(self) -> View:
        facts = await self._store.facts()
        return View(snapshot.empty_mirror(self._settings, facts), facts, self._settings)

    async def _follow(self, view: View, streams: Iterable[int]) -> list[int]:
        """Apply the next entries of these streams, and return those that may have more."""
        store, catalogue = self._store, self._store.keys.catalogue_stream
        # The catalogue's stream is read last and applied first: it announces a new scale.
        wanted = sorted({*streams, catalogue})
        found = await store.journal.read({s: view.positions[s] for s in wanted}, _ENTRIES_AT_ONCE)
        if not found:
            return []
        entries = []
        for position, change in found.get(catalogue, ()):
            if change != RELOAD:
                entries += items_of(change)
            elif position > self._reloads_seen:
                raise Gap("the store asked for it")
        entries = list({entry.item: entry for entry in entries}.values())
        records = b"".join(c for s in found if s != catalogue for _, c in found[s])

        users, items, sent = _NOTHING, _NOTHING, np.inf
        for target in (*self._twins, view):
            if entries:
                items = target.state.put_items(entries)
            if records:
                touched = await snapshot.apply(store, target.mirror, records)
        if records:
            users, items, sent = touched.users, np.concatenate([items, touched.items]), touched.sent
        view.positions = [
            found[s][-1][0] if s in found else p for s, p in enumerate(view.positions)
        ]
        if self.writes_lists:
            withheld = [entry.item for entry in entries if entry.withheld]
            view.changes.append(Change(view.positions, users, items, withheld, sent))
        if not self.loading:
            self._note_full(users)
        return [stream for stream, own in found.items() if len(own) == _ENTRIES_AT_ONCE]

    def _note_full(self, users: np.ndarray) -> None:
        state, limit = self.view.state, self._settings.history_limit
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
                await self._use_models(self.view, current)

    async def _use_models(self, view: View, current: int) -> None:
        wanted = {current, *self._settings.pinned_models} - {0} - self._unusable
        if wanted == view.engines.keys() - {0} and view.model == (current in wanted) * current:
            return
        engines: dict[int, Engine] = {}
        for version in wanted:
            if version in view.engines:
                engines[version] = view.engines[version]
            elif raw := await self._store.models.get(version):
                try:
                    model = await asyncio.to_thread(Model.from_bytes, raw)
                    engines[version] = Engine(view.state, view.content, model)
                except MatineeError as error:
                    log.error("Model %d cannot be served: %s", version, error)
                    self._unusable.add(version)
        if engines.keys() != view.engines.keys() - {0} or current != view.model:
            view.use_models(current, engines)
            self.changed.set()

    def has_reached(self, positions: list[int]) -> bool:
        """Whether the view has come this far; if not, it is told to hurry."""
        if not self.loading and reached(self.view.positions, positions):
            return True
        self.wake(self._store.keys.streams)
        return False

    @contextlib.asynccontextmanager
    async def twin(self) -> AsyncIterator[tuple[View, list[bytes]]]:
        """A view built afresh from the store, which follows in step, and the damaged profiles."""
        twin = await self._empty_view()
        self._twins.append(twin)
        try:
            damaged = await snapshot.load(self._store, twin.mirror)
            yield twin, damaged
        finally:
            self._twins.remove(twin)
