"""With no Kafka, Redis holds the only copy: it must persist, and no loss may pass unnoticed.

1. A write goes to the store.
2. Redis is asked whether it still keeps its append-only file.
3. The store's counters are raised and copied to the checkpoint, unless they have fallen below it.
   That is a loss, which is noted in the store and ends the service until an operator accepts it.
4. Only then is the write acknowledged.
"""

import contextlib
import logging
from collections.abc import Sequence

from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.checkpoint import Checkpoint, CheckpointFile
from matinee.settings import Settings
from matinee.store.acknowledgements import AFTER_LOSS, NO_FILE, Acknowledgements, loss_between
from matinee.store.changelog import Progress
from matinee.store.connection import Connection
from matinee.store.database import Store
from matinee.store.inspection import lacks_file
from matinee.streams.publishers import Publisher, Receipt

log = logging.getLogger(__name__)


async def require_files(redis: Connection) -> None:
    """Replicas count too, as any of them may be promoted."""
    await redis.connect()
    infos = await redis.info("persistence") + await redis.replica_info("persistence")
    if any(map(lacks_file, infos)):
        raise MatineeError(NO_FILE)


class Durability:
    """`fault` is why writes cannot be acknowledged, as of the last check.

    A process that takes no writes, or has Kafka, only stops for a loss that another has noted.
    """

    def __init__(self, settings: Settings, store: Store) -> None:
        self._redis, self._counters = store.redis, Acknowledgements(store.redis, store.keys)
        self._file = CheckpointFile(settings) if settings.redis_is_only_copy else None
        self._known = self._file.read().counts if self._file else {}
        self._loss: str | None = None
        self.fault: str | None = None

    async def start(self, accept_loss: bool) -> None:
        if accept_loss:
            found = await self._counters.read(self._known)
            if loss := await self._counters.loss() or loss_between(self._known, found):
                log.warning("Going on although %s", loss)
                await self._counters.accept_loss(self._known)
        await self.check()
        if self._file:
            await self.confirm()

    async def check(self) -> None:
        """Raises MatineeError after a loss, and Unavailable while Redis keeps no file."""
        self._loss = self._loss or await self._counters.loss()
        await self._compare(advance=False)

    async def confirm(self) -> None:
        """As `check`, and confirms the writes so far."""
        await self._compare(advance=True)

    async def _compare(self, advance: bool) -> None:
        persists = True
        if self._file and not self._loss:
            persists = not any(map(lacks_file, await self._redis.info("persistence")))
            known, counters = self._known, self._counters
            found = await (counters.advance if advance and persists else counters.read)(known)
            self._loss = self._loss or loss_between(known, found)
            if not self._loss and found != known:
                # Several checks can be under way, and end in any order.
                self._known = {n: max(count, self._known.get(n, 0)) for n, count in found.items()}
                self._file.write(Checkpoint(self._known))
        if self._loss:
            self.fault = f"{self._loss}: {AFTER_LOSS}"
            if self._file:
                self._file.write(Checkpoint(self._known, self._loss))
                with contextlib.suppress(Unavailable):
                    await self._counters.note_loss(self._loss)
            raise MatineeError(self.fault)
        self.fault = None if persists else NO_FILE
        if self.fault:
            raise Unavailable(self.fault)


class DurablePublisher:
    def __init__(self, publisher: Publisher, durability: Durability) -> None:
        self._publisher, self._durability = publisher, durability

    async def publish(self, topic: str, records: Sequence[tuple[bytes, bytes]]) -> Receipt:
        try:
            if self._durability.fault:
                await self._durability.check()
            receipt = await self._publisher.publish(topic, records)
            await self._durability.confirm()
        except MatineeError as error:
            # The sender is not at fault, and should try again later.
            raise Unavailable(str(error)) from None
        return receipt

    async def everything(self) -> Receipt:
        return await self._publisher.everything()

    def lag(self, receipt: Receipt, progress: Sequence[Progress]) -> int:
        return self._publisher.lag(receipt, progress)
