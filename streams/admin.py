"""Creating the topics, and checking that those that exist keep what they must."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from matinee.recommender.schema.errors import MatineeError
from matinee.streams.broker import Address, Topics

log = logging.getLogger(__name__)

REPLY_TOPICS = 100

# A topic's partitions and configuration.
_TopicSpec = tuple[int, dict[str, str]]
_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_HOUR_MS = 3_600_000
_REPLIES = 1, {"retention.ms": str(_HOUR_MS)}
_SET_ON_TOPIC = 1
_RELIST_SECONDS = 5


@dataclass(frozen=True)
class TopicConfig:
    name: str
    values: dict[str, str]
    # The values set on the topic itself, as opposed to the broker's defaults.
    own: dict[str, str]

    @property
    def fault(self) -> str | None:
        if "compact" not in self.values.get("cleanup.policy", ""):
            return None
        return (
            f"the topic {self.name} is compacted, which would drop all but each key's last record:"
            " set its cleanup.policy to delete"
        )

    @property
    def expires(self) -> bool:
        return any(
            self.values.get(key, "-1") != "-1" for key in ("retention.ms", "retention.bytes")
        )


def kept_topics(topics: Topics) -> list[str]:
    """Those that the store is rebuilt from."""
    return [topics.ratings, topics.items, topics.facts, topics.received]


@contextlib.asynccontextmanager
async def _admin(address: Address) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**address.client_options())
    try:
        async with address.request():
            await admin.start()
            yield admin
    finally:
        await admin.close()


async def prepare_topics(address: Address, topics: Topics, partitions: int) -> None:
    wanted = {
        topics.ratings: (partitions, _FOR_EVER),
        topics.items: (1, _FOR_EVER),
        topics.facts: (1, _FOR_EVER),
        topics.received: (1, _FOR_EVER),
        topics.requests: (partitions, {"retention.ms": str(_HOUR_MS)}),
        topics.replies: _REPLIES,
        topics.rejected: (1, {"retention.ms": str(7 * 24 * _HOUR_MS)}),
    }
    async with _admin(address) as admin:
        existing = set(await admin.list_topics())
        made = await _create(admin, {name: wanted[name] for name in wanted.keys() - existing})
        for config in await _configs(admin, [t for t in kept_topics(topics) if t not in made]):
            if config.fault:
                raise MatineeError(config.fault)
            if config.expires and not config.own.keys() & {"retention.ms", "retention.bytes"}:
                # A producer got there first, and the broker made the topic with its defaults.
                log.info("Setting %s to keep its records for ever", config.name)
                kept = ConfigResource(ConfigResourceType.TOPIC, config.name, config.own | _FOR_EVER)
                for code, cause, *_ in (await admin.alter_configs([kept]))[0].resources:
                    if code:
                        raise MatineeError(
                            f"Kafka would not let {config.name} keep its records ({cause}):"
                            " set its retention.ms and retention.bytes to -1"
                        )


async def _create(admin: AIOKafkaAdminClient, wanted: dict[str, _TopicSpec]) -> set[str]:
    """Returns the topics that nobody else made first."""
    if not wanted:
        return set()
    replicas = min(3, len((await admin.describe_cluster())["brokers"]))
    missing = [
        NewTopic(name, count, replicas, topic_configs=config)
        for name, (count, config) in wanted.items()
    ]
    made = set()
    for name, code, *detail in (await admin.create_topics(missing)).topic_errors:
        if not code:
            made.add(name)
        elif code != errors.TopicAlreadyExistsError.errno:
            cause = detail[0] if detail and detail[0] else errors.for_code(code).__name__
            raise MatineeError(f"Kafka would not create the topic {name}: {cause}")
    return made


class ReplyTopics:
    """Creates the topics that lookups name, up to REPLY_TOPICS of them."""

    def __init__(self, address: Address, topics: Topics) -> None:
        self._address, self._prefix = address, topics.replies
        self._known, self._listed = {topics.replies}, -float("inf")
        self._lock = asyncio.Lock()

    async def ensure(self, name: str) -> None:
        if name not in self._known:
            async with self._lock:
                await self._add(name)

    def invalidate(self, name: str) -> None:
        """It may have been deleted."""
        self._known.discard(name)

    async def _add(self, name: str) -> None:
        if name in self._known:
            return
        # At the limit, a flood of new names is refused from memory.
        if len(self._known) <= REPLY_TOPICS or time.monotonic() > self._listed + _RELIST_SECONDS:
            async with _admin(self._address) as admin:
                self._known = {t for t in await admin.list_topics() if t.startswith(self._prefix)}
                self._listed = time.monotonic()
                if name not in self._known and len(self._known) <= REPLY_TOPICS:
                    await _create(admin, {name: _REPLIES})
                    self._known.add(name)
                if name in self._known:
                    return
        raise MatineeError(
            f"the topic {name} does not exist, and matinee creates at most {REPLY_TOPICS}"
            " reply topics: create it, or delete unused ones"
        )


async def describe_topics(address: Address, topics: Topics) -> list[TopicConfig]:
    """Those of the kept topics that exist."""
    async with _admin(address) as admin:
        existing = set(await admin.list_topics())
        return await _configs(admin, [name for name in kept_topics(topics) if name in existing])


async def _configs(admin: AIOKafkaAdminClient, names: list[str]) -> list[TopicConfig]:
    if not names:
        return []
    resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in names]
    found = []
    for response in await admin.describe_configs(resources):
        for code, _, _, name, entries in response.resources:
            if code:
                raise errors.for_code(code)(name)
            own = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_TOPIC}
            found.append(TopicConfig(name, {entry[0]: entry[1] for entry in entries}, own))
    return found
