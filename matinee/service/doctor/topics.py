"""Whether Kafka answers, and its topics hold what the store needs."""

import asyncio

from matinee.recommender.schema.errors import MatineeError, Unavailable
from matinee.service.doctor.findings import (
    ANSWER_SECONDS,
    Finding,
    broken,
    from_fault,
    ok,
    warning,
)
from matinee.service.kafka_address import kafka_address
from matinee.settings import Settings
from matinee.store.database import Store
from matinee.streams.admin import TopicConfig, describe_topics, kept_topics
from matinee.streams.broker import Broker, Topics
from matinee.streams.offsets import OffsetTracker

_UNREACHED = (
    "start Kafka there, or correct --kafka; the broker's advertised.listeners must be reachable"
    " too, and kafka_tls and kafka_username must match it"
)
_REFUSED = "correct the kafka_ settings, and let that user describe, read and write the topics"


class _ReadOnlyStore(Store):
    async def set_first_record(self, topic: str, partition: int, mark: tuple[int, int]) -> None:
        """The agents' audit notes what it has seen. This one writes nothing."""


async def kafka_findings(settings: Settings, store: Store | None) -> list[Finding]:
    topics = Topics(settings.namespace)
    try:
        async with asyncio.timeout(2 * ANSWER_SECONDS):
            configs = await describe_topics(kafka_address(settings), topics)
            missing = sorted({*kept_topics(topics)} - {config.name for config in configs})
            found = [ok("kafka", f"Kafka answers at {settings.kafka}"), *map(_retention, configs)]
            if missing:
                # Before the first start there is no store either, and nothing is wrong.
                report = broken if store else warning
                detail = f"Kafka has no topic {', '.join(missing)}"
                found.append(report("topics", detail, "start `matinee serve`, which creates them"))
            elif store:
                found.append(await _offsets(settings, _ReadOnlyStore(store.redis, store.keys)))
            return found
    except TimeoutError:
        detail = f"Kafka at {settings.kafka} gave no answer in {2 * ANSWER_SECONDS} s"
        return [broken("kafka", detail, _UNREACHED)]
    except MatineeError as error:
        mend = _UNREACHED if isinstance(error, Unavailable) else _REFUSED
        return [broken("kafka", str(error), mend)]


def _retention(config: TopicConfig) -> Finding:
    if config.fault:
        return from_fault("topics", config.fault)
    if config.expires:
        return warning(
            "topics",
            f"{config.name} drops old records, so the store could not be rebuilt from it",
            "set its retention.ms and retention.bytes to -1",
        )
    return ok("topics", f"{config.name} keeps its records for ever")


async def _offsets(settings: Settings, store: Store) -> Finding:
    broker = Broker(kafka_address(settings), Topics(settings.namespace))
    try:
        await broker.start()
        await OffsetTracker(store, broker, accept_loss=False).audit()
    except Unavailable:
        raise
    except MatineeError as error:
        detail, _, mend = str(error).partition(". ")
        return broken("offsets", detail, mend or _REFUSED)
    finally:
        await broker.stop()
    return ok("offsets", "the topics continue from where the store has read")
