"""The catalogue that a process holds, and the set of hidden items, against the stored catalogue."""

from collections.abc import Iterable

from matinee.recommender.schema.items import Item
from matinee.workers.audit.checks import Audit, batches


async def check(audit: Audit) -> None:
    catalogue, serving = audit.store.catalogue, audit.serving
    stored_ids = set[str]()
    suspects: dict[str, tuple[Item | None, Item | None]] = {}
    async for items in catalogue.scan():
        stored_ids.update(item.item for item in items)
        suspects |= _differing(audit, [item.item for item in items], items)
    suspects |= _differing(audit, serving.state.items.numbers.keys() - stored_ids, [])
    wrongly_hidden = await catalogue.hidden() ^ serving.withheld_ids()
    if not suspects and not wrongly_hidden:
        return
    await audit.settle()
    faulty = []
    for ids in batches(sorted(suspects)):
        for item, pair in _differing(audit, ids, await catalogue.entries(ids)).items():
            if pair == suspects[item]:
                faulty.append(item)
                what = "its catalogue entry differs from the stored one"
                audit.report.add(f"item {item}: {what}", reload=True)
    hidden = await catalogue.hidden()
    await audit.settle()
    for item in sorted(wrongly_hidden & (hidden ^ serving.withheld_ids())):
        faulty.append(item)
        audit.report.add(f"item {item}: {audit.store.keys.hidden} is wrong about it", reload=False)
    while audit.repair and faulty:
        progress, stored = await catalogue.get(faulty)
        entries = serving.entries(faulty) | stored
        if await catalogue.put(list(entries.values()), progress):
            return await catalogue.unhide([item for item in faulty if item not in entries])


def _differing(
    audit: Audit, ids: Iterable[str], items: list[Item]
) -> dict[str, tuple[Item | None, Item | None]]:
    """The entry that is held, and the stored one."""
    held = audit.serving.entries(ids := list(ids))
    stored = {item.item: item for item in items if not item.deleted}
    pairs = {item: (held.get(item), stored.get(item)) for item in ids}
    return {item: pair for item, pair in pairs.items() if pair[0] != pair[1]}
