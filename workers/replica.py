"""Keeping a process's serving state in step with the store."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from functools import partial

from matinee.memory import release_memory
from matinee.recommender.live.codec import CorruptRecords
from matinee.recommender.schema.errors import MatineeError
from matinee.recommender.serving.engine import Engine
from matinee.recommender.serving.model import TrainedModel
from matinee.store.changelog import Gap
from matinee.store.connection import with_retries
from matinee.store.database import Store
from matinee.store.membership import ClusterState
from matinee.workers import snapshot
from matinee.workers.follower import Follower
from matinee.workers.guest_relay import GuestRelay
from matinee.workers.serving_state import ServingState
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_moves import ShardMover
from matinee.workers.waiting import Signal

log = logging.getLogger(__name__)

# Wake-ups can be missed, and a Redis that went back in time sends none.
_CHECK_SECONDS = 1.0


class Replica:
    """The catalogue, the model and, in an agent, the profiles of its shards.

    Loading notes the streams' positions, scans the store and follows from those positions. The
    overlap is harmless, as merging is idempotent. An agent follows from where the stored lists
    stand, and so learns which of them a crash left unwritten.
    """

    serving: ServingState
    _follower: Follower
    _mover: ShardMover

    def __init__(self, store: Store, settings: WorkerSettings, writes_lists: bool) -> None:
        self._store, self._settings, self.writes_lists = store, settings, writes_lists
        self.loading = True
        self.changed = Signal()
        # Held while changes are being applied.
        self.steady = asyncio.Lock()
        self.assigned = self._awaited_elsewhere = frozenset[int]()
        self._woken: set[int] = set()
        self._wake = Signal()
        self._reload_wanted = False
        self._servers: set[str] = set()
        self._unusable: set[int] = set()
        self._changing_models = asyncio.Lock()

    @property
    def positions(self) -> list[int]:
        """How far the streams may be trimmed, as far as this process is concerned."""
        return [0] * len(self._store.keys.streams) if self.loading else self.serving.positions

    @property
    def shards(self) -> frozenset[int]:
        """Those that it holds."""
        return frozenset() if self.loading else self.serving.shards

    def assign(self, cluster: ClusterState, name: str) -> None:
        self.assigned, self._awaited_elsewhere = cluster.shards_of(name), cluster.awaited_shards()
        if self._wanted != self.shards:
            self._wake.set()

    @property
    def _wanted(self) -> frozenset[int]:
        """A shard is kept until its new agent has loaded it, so that its lists stay fresh."""
        return self.assigned | (self.shards & self._awaited_elsewhere)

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
                        await with_retries(partial(self._step, streams))
                except (Gap, CorruptRecords) as reason:
                    log.info("Loading the store again: %s", reason)
                    await self.load()
                self.changed.set()

    async def _step(self, streams: set[int]) -> None:
        self.wake(await self._follower.follow(streams))
        held = self.serving.shards
        if await self._mover.step(self._wanted):
            self.wake(self.serving.shards - held)
            self._wake.set()

    def wake(self, streams: Iterable[int]) -> None:
        self._woken.update(streams)
        if self._woken:
            self._wake.set()

    def reload_soon(self) -> None:
        self._reload_wanted = True
        self._wake.set()

    async def _listen(self) -> None:
        async for stream in self._store.changelog.wakeups():
            if stream in self._follower.streams:
                self.wake([stream])

    async def _tick(self) -> None:
        while True:
            self.wake(self._store.keys.streams)
            await asyncio.sleep(_CHECK_SECONDS)
            async with self.steady:
                await with_retries(self._follower.sync_index)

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
                self.serving, self._follower, self._mover = await with_retries(self._load)
                break
        self.loading = False
        release_memory()

    async def _load(self) -> tuple[ServingState, Follower, ShardMover]:
        store, settings = self._store, self._settings
        changelog, self._servers = store.changelog, await store.servers()
        heads, cluster = await changelog.heads(), await store.membership.read()
        starts = await changelog.readable_from(cluster.all_listed if self.writes_lists else heads)
        facts = await store.facts()
        serving = ServingState(snapshot.empty_applier(settings, facts), facts, settings)
        serving.positions = [0] * store.keys.shards + starts[-2:]
        relay = GuestRelay(store, serving.applier)
        follower = Follower(store, serving, relay if self.writes_lists else None, heads[-1])
        mover = ShardMover(store, serving, relay, settings.row_cache)
        await snapshot.load_catalogue(store, serving.state)
        while await mover.step(self.assigned):
            pass
        if self.writes_lists:
            # On a cluster, lists' versions can outlive the streams that they were counted from.
            await changelog.touch()
        heads = await changelog.heads()
        while any(serving.positions[stream] < heads[stream] for stream in follower.streams):
            await follower.follow(follower.streams)
            heads = list(map(min, heads, await changelog.heads()))
        follower.catching_up = False
        self._unusable.clear()
        await self._use_models(serving, (await store.membership.read()).model)
        serving.content.refresh()
        return serving, follower, mover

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
        """Whether the streams that it follows are applied this far. If not, it reads at once."""
        if not self.loading and all(
            self.serving.positions[stream] >= positions[stream] for stream in self._follower.streams
        ):
            return True
        self.wake(self._store.keys.streams)
        return False
