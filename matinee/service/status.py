"""`matinee status`: counts, lag and processes."""

import numpy as np

from matinee.recommender.schema.status import Status
from matinee.service.waits import Waits
from matinee.settings import Settings
from matinee.store.database import Store
from matinee.streams.publishers import Publisher
from matinee.streams.validator import EventValidator
from matinee.workers.replica import Replica


async def read_status(
    settings: Settings,
    store: Store,
    replica: Replica,
    validator: EventValidator,
    publisher: Publisher,
    waits: Waits,
) -> Status:
    sent = await publisher.everything()
    progress = await store.changelog.progress()
    lag, members = publisher.lag(sent, progress), await store.membership.peek()
    settled = not lag and await waits.is_settled([stream.head for stream in progress])
    await validator.refresh()
    outside = await store.scales.outside()
    state, rules = replica.serving.state, validator.rules
    stats = state.item_stats
    return Status(
        users=int(state.totals["users"]),
        # Unlike in lists, hidden items count.
        items=int(np.count_nonzero(stats["catalogued"] | (stats["count"] > 0))),
        ratings=int(state.totals["events"]),
        rejected=sum(stream.rejected for stream in progress),
        lag=lag,
        records=sum(stream.records for stream in progress),
        settled=settled,
        model=replica.serving.model,
        scale=rules.scale,
        scale_fixed=validator.facts.scale is not None,
        scale_problem=outside.problem if outside else None,
        types=rules.types,
        redis=store.redis.address,
        kafka=settings.kafka,
        namespace=settings.namespace,
        processes=sorted(members, key=lambda member: member.name),
    )
