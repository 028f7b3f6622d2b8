"""Waiting until records that were sent are applied, and their lists written."""

from matinee.service.parts import Parts
from store.roster import reached
from streams.inlets import Receipt
from workers.waiting import until

WAIT_SECONDS = 300


async def settle(parts: Parts, receipt: Receipt | None = None) -> list[int]:
    """Wait for these records, or for all so far. Returns the streams' heads that cover them."""
    heads = list[int]()
    wanted = await parts.inlet.everything() if receipt is None else receipt

    async def applied() -> bool:
        progress = await parts.store.journal.progress()
        heads[:] = [stream.head for stream in progress]
        return parts.inlet.lag(wanted, progress) == 0

    failure = f"the records are kept, but not applied after {WAIT_SECONDS} s: do agents run?"
    await until(applied, WAIT_SECONDS, failure)
    await until(lambda: listed(parts, heads), WAIT_SECONDS, failure)
    return heads


async def wait_for_write(parts: Parts, receipt: Receipt, what: str, keys: list[bytes]) -> None:
    """For `wait=true`. `keys` are the users of the events, or the ids of the items."""
    await settle(parts, receipt)


async def catch_up(parts: Parts) -> None:
    """Wait until the view holds all that the store does."""
    heads = await parts.store.journal.heads()

    async def there() -> bool:
        return parts.replica.has_reached(heads)

    await until(there, WAIT_SECONDS, "this process has not caught up with the store")


async def listed(parts: Parts, heads: list[int]) -> bool:
    roll = await parts.store.roster.call()
    return parts.replica.has_reached(heads) and reached(roll.all_listed, heads)
