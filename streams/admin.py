"""Creating the topics, and checking that those that exist keep what they must."""

import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from recommender.errors import MatineeError
from streams.broker import Address, Topics

log = logging.getLogger(__name__)

_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_HOUR_MS = 3_600_000
_SET_ON_TOPIC = 1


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
    return [topics.ratings, topics.items, topics.facts]


@contextlib.asynccontextmanager
async def _admin(address: Address) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(**address.client_options())
    try:
        async with address.call():
            await admin.start()
            yield admin
    finally:
        await admin.close()


async def prepare_topics(address: Address, topics: Topics, partitions: int) -> None:
    wanted = {
        topics.ratings: (partitions, _FOR_EVER),
        topics.items: (1, _FOR_EVER),
        topics.facts: (1, _FOR_EVER),
        topics.requests: (partitions, {"retention.ms": str(_HOUR_MS)}),
        topics.replies: (1, {"retention.ms": str(_HOUR_MS)}),
        topics.rejected: (1, {"retention.ms": str(7 * 24 * _HOUR_MS)}),
    }
    async with _admin(address) as admin:
        existing = set(await admin.list_topics())
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        missing = [
            NewTopic(name, count, replicas, topic_configs=config)
            for name, (count, config) in wanted.items()
            if name not in existing
        ]
        if missing:
            for name, code, *detail in (await admin.create_topics(missing)).topic_errors:
                if code not in (0, errors.TopicAlreadyExistsError.errno):
                    cause = detail[0] if detail and detail[0] else errors.for_code(code).__name__
                    raise MatineeError(f"Kafka would not create the topic {name}: {cause}")
        for config in await _configs(admin, [t for t in kept_topics(topics) if t in existing]):
            if config.fault:
                raise MatineeError(config.fault)
            if config.expires and not config.own.keys() & {"retention.ms", "retention.bytes"}:
                # A producer got there first, and the broker made the topic with its defaults.
                log.info("Setting %s to keep its records for ever", config.name)
                kept = ConfigResource(ConfigResourceType.TOPIC, config.name, config.own | _FOR_EVER)
                await admin.alter_configs([kept])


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
