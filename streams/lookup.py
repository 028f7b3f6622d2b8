"""The work of the lookup agent: queries in on one topic, lists out on another."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable

import msgspec

from matinee.recommender.live.intake import Refusal
from matinee.recommender.schema import limits
from matinee.recommender.schema.decoding import decode
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.events import Id, id_bytes
from matinee.recommender.schema.query import ItemList, Query
from matinee.store.database import Store
from matinee.streams.admin import ReplyTopics
from matinee.streams.agents import reject
from matinee.streams.batch import Batch
from matinee.streams.broker import Broker
from matinee.streams.clock import now_ms

log = logging.getLogger(__name__)

MAX_AGE_MS = 60_000
_REQUEST_BYTES = 2 * limits.RECORD_BYTES
_REPLY_BYTES = 1_000_000
_ANSWERS_AT_ONCE, _SENDS_IN_FLIGHT = 64, 8


class _Envelope(msgspec.Struct):
    id: Id
    reply_to: object = None


class _Request(Query):
    id: object = None
    reply_to: object = None


_ENVELOPE, _QUERY = msgspec.json.Decoder(_Envelope), msgspec.json.Decoder(_Request)


class Lookup:
    def __init__(
        self, store: Store, broker: Broker, answer: Callable[[Query], Awaitable[ItemList]]
    ) -> None:
        self._store, self._broker, self._answer = store, broker, answer
        self._topic_name = re.compile(re.escape(broker.topics.replies) + r"[A-Za-z0-9._-]{0,140}")
        self._reply_topics = ReplyTopics(broker.address, broker.topics)
        self._sending: set[asyncio.Task] = set()
        self.outcomes = {"answered": 0, "error": 0, "expired": 0}

    async def requests(self, batch: Batch) -> None:
        refused: list[Refusal] = []
        for start in range(0, len(batch.records), _ANSWERS_AT_ONCE):
            replies: defaultdict[str, list[tuple[bytes, bytes]]] = defaultdict(list)
            oldest = now_ms() - MAX_AGE_MS
            for record in batch.records[start : start + _ANSWERS_AT_ONCE]:
                if record.timestamp < oldest:
                    self.outcomes["expired"] += 1
                    continue
                try:
                    envelope = decode(_ENVELOPE, record.value, _REQUEST_BYTES)
                    key = id_bytes(envelope.id, "id")
                except BadInput as error:
                    refused.append((record, str(error)))
                    continue
                topic, reply = await self._reply(envelope, record.value)
                replies[topic].append((key, reply))
            for topic, records in replies.items():
                # Not awaited: one client's missing reply topic must not hold up the others.
                task = asyncio.create_task(self._send(topic, records))
                self._sending.add(task)
                task.add_done_callback(self._sending.discard)
            await asyncio.sleep(0)
            while len(self._sending) > _SENDS_IN_FLIGHT:
                await asyncio.wait(self._sending, return_when=asyncio.FIRST_COMPLETED)
        if refused:
            rejections = await reject(self._broker, batch.topic, refused)
            await self._store.changelog.note_rejections(rejections)

    async def _reply(self, envelope: _Envelope, request: bytes | None) -> tuple[str, bytes]:
        topic, wanted = self._broker.topics.replies, envelope.reply_to
        try:
            if wanted is not None:
                if not isinstance(wanted, str) or not self._topic_name.fullmatch(wanted):
                    raise BadInput(f"`reply_to` must be a topic whose name starts with {topic}")
                topic = wanted
            answer = await self._answer(decode(_QUERY, request, _REQUEST_BYTES))
            answer.id = envelope.id
            if len(reply := msgspec.json.encode(answer)) > _REPLY_BYTES:
                raise BadInput("the list is too large for a Kafka record: ask for fewer items")
            self.outcomes["answered"] += 1
            return topic, reply
        except MatineeError as error:
            problem = str(error)
        except Exception:
            log.exception("A lookup failed")
            problem = "the lookup failed: see the service's log"
        self.outcomes["error"] += 1
        return topic, _refusal(envelope, problem)

    async def _send(self, topic: str, replies: list[tuple[bytes, bytes]]) -> None:
        try:
            await self._reply_topics.ensure(topic)
        except MatineeError as error:
            topic = self._broker.topics.replies
            replies = [(key, _refusal(_ENVELOPE.decode(raw), str(error))) for key, raw in replies]
        try:
            await self._broker.publish(topic, replies)
        except MatineeError as error:
            self._reply_topics.invalidate(topic)
            log.warning("%d replies on %s were not sent: %s", len(replies), topic, error)


def _refusal(envelope: _Envelope, problem: str) -> bytes:
    return msgspec.json.encode({"id": envelope.id, "error": problem})
