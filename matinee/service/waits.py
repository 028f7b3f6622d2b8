"""Waiting until records that were sent are applied, and their lists written."""

from collections import defaultdict

from matinee.service.components import Components
from matinee.store.membership import reached
from matinee.store.wait_notices import Notice, posting
from matinee.streams.publishers import Receipt
from matinee.workers.scheduler import Lane
from matinee.workers.waiting import until

WAIT_SECONDS = 300
_FAILURE = f"the records are kept, but not applied after {WAIT_SECONDS} s: do agents run?"
# The lists of a larger request would hold up those of live events.
_LIVE_REQUEST_RECORDS = 100


async def settle(parts: Components) -> list[int]:
    """Wait for all records so far, and their lists. Returns the streams' heads that cover them."""
    heads = await _stored(parts, await parts.publisher.everything())
    await until(lambda: listed(parts, heads), WAIT_SECONDS, _FAILURE)
    return heads


async def wait_for_write(parts: Components, receipt: Receipt, what: str, keys: list[bytes]) -> None:
    """For `wait=true`: wait for these records and the lists that they touch, and nothing else.

    `keys` are the users of the events, or the ids of the items.
    """
    if not keys:
        return
    if receipt.ends:
        await _stored(parts, receipt)
    store, names = parts.store, parts.store.keys
    lane = Lane.LIVE if len(keys) <= _LIVE_REQUEST_RECORDS else Lane.AWAITED
    notices = defaultdict[int, Notice](lambda: Notice(lane.value, receipt.since))
    for key in set(keys):
        if what == "events":
            notices[names.shard(key)].users.append(key)
        else:
            notices[names.catalogue_stream].items.append(key)
    replies = await store.redis.run([posting(store.changelog, *entry) for entry in notices.items()])
    posted = dict(zip(notices, map(int, replies), strict=True))
    goal = [posted.get(stream, 0) for stream in names.streams]
    await _written(parts, lane, goal)
    if what == "items":
        state = parts.replica.serving.state
        numbers = state.items.find(key.decode() for key in keys)
        if state.item_stats["withheld"][numbers[numbers >= 0]].any():
            await _written(parts, Lane.WITHHELD, goal)


async def _stored(parts: Components, receipt: Receipt) -> list[int]:
    """Wait until the store has these records. Returns the streams' heads that cover them."""
    heads = list[int]()

    async def applied() -> bool:
        progress = await parts.store.changelog.progress()
        heads[:] = [stream.head for stream in progress]
        return parts.publisher.lag(receipt, progress) == 0

    await until(applied, WAIT_SECONDS, _FAILURE)
    return heads


async def _written(parts: Components, lane: Lane, goal: list[int]) -> None:
    async def there() -> bool:
        marked = await parts.store.membership.has_listed(lane, goal)
        return parts.replica.has_reached(goal) and marked

    await until(there, WAIT_SECONDS, _FAILURE)


async def catch_up(parts: Components) -> None:
    """Wait until the view holds all that the store does."""
    heads = await parts.store.changelog.heads()

    async def there() -> bool:
        return parts.replica.has_reached(heads)

    await until(there, WAIT_SECONDS, "this process has not caught up with the store")


async def listed(parts: Components, heads: list[int]) -> bool:
    cluster = await parts.store.membership.call()
    return parts.replica.has_reached(heads) and reached(cluster.all_listed, heads)
