"""Asking for an audit, and answering for an agent's shards."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from matinee.recommender.schema.errors import Unavailable
from matinee.store.audits import AuditReport, AuditRequest
from matinee.store.database import Store
from matinee.workers.audit import catalogue, index, lists, profiles
from matinee.workers.audit.checks import Audit
from matinee.workers.list_writer import ListWriter
from matinee.workers.replica import Replica
from matinee.workers.row_refresh import RowRefresher
from matinee.workers.settings import WorkerSettings
from matinee.workers.shard_lists import Overtaken

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

# Waits until the condition holds, for as long as an agent is running.
WaitForAgents = Callable[[Callable[[], Awaitable[bool]]], Awaitable[None]]


class Auditor:
    def __init__(
        self,
        store: Store,
        replica: Replica,
        settle: Callable[[], Awaitable[object]],
        wait: WaitForAgents,
    ) -> None:
        self._store, self._replica, self._settle, self._wait = store, replica, settle, wait

    async def audit(self, repair: bool) -> AuditReport:
        """Of every shard, and of this process's own copies."""
        await self._settle()
        store, request, reports = self._store, AuditRequest(repair), list[AuditReport]()

        async def answered() -> bool:
            reports[:] = await store.audits.ask(request)
            return len({shard for own in reports for shard in own.shards}) == store.keys.shards

        await self._wait(answered)
        await store.audits.close()
        own = self._begin(repair)
        if not self._replica.shards:
            await self._check_copies(own)
        # Each agent finds the same faults in the catalogue.
        reports.append(own.report)
        named = [line for report in reports for line in report.differences]
        found = sum(report.found for report in reports) - len(named) + len(set(named))
        if repair and any(report.reload for report in reports):
            await store.changelog.announce_reload()
            await self._settle()
        return AuditReport(found=found, differences=list(dict.fromkeys(named)))

    async def run(self, writer: ListWriter, rows: RowRefresher, settings: WorkerSettings) -> None:
        """In an agent."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._answer(writer, rows, settings)
            except (Unavailable, Overtaken) as error:
                log.debug("The audit starts again: %r", error)

    async def _answer(
        self, writer: ListWriter, rows: RowRefresher, settings: WorkerSettings
    ) -> None:
        request, reported = await self._store.audits.open_request()
        shards, index_writer = self._replica.shards, writer.index_writer
        if not request or shards <= reported or not (index_writer and index_writer.is_complete):
            return
        audit = self._begin(request.repair)
        await profiles.check(audit)
        await index.check_own(audit, index_writer, rows)
        await self._check_copies(audit)
        await lists.check(audit, settings)
        # Otherwise shards have moved, or the store was loaded again.
        if writer.index_writer is index_writer and not self._replica.loading:
            audit.report.shards = shards
            await self._store.audits.answer(request, audit.report)

    def _begin(self, repair: bool) -> Audit:
        replica = self._replica
        return Audit(self._store, replica, replica.serving, self._settle, repair, AuditReport())

    async def _check_copies(self, audit: Audit) -> None:
        await catalogue.check(audit)
        await index.check_copy(audit)
