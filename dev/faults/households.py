"""Seeded events of a few ids that are merged, and perhaps forgotten."""

from random import Random

from dev.faults.ledger import Event, Ledger

_EVENTS, _SHARED_ITEMS, _REPEATS = 30, 12, 2
# How many places from its own an event is usually sent.
_DISORDER = 4


def household(rng: Random, items: int, first_time: int) -> list[Event]:
    """A guest with one account, with two, or in a chain, in the order in which to send them.

    Events, merges and a forget come at any time, so events go on after both of the others.
    """
    # Random ids fall in unrelated shards.
    guest, account, other = (f"{name}-{rng.getrandbits(48):x}" for name in ("guest", "a", "b"))
    shared_device = [(guest, account), (guest, other)]
    links = rng.choice([[(guest, account)], shared_device, [(guest, other), (other, account)]])
    ids = sorted({user for link in links for user in link})
    events: list[Event] = [{"type": "merge", "from": old, "user": new} for old, new in links]
    forgotten = rng.choice(ids) if rng.random() < 0.6 else None
    if forgotten:
        events.append({"type": "forget", "user": forgotten})

    # The ids share a few items, so that one's events replace or remove another's.
    pool = rng.sample(range(items), _EVENTS)
    unused = iter(pool)
    for user in rng.choices([guest, *ids], k=_EVENTS):
        # Compaction keeps one of a guest's events for an item, until a second account is known.
        once = user == guest and links is shared_device
        event: Event = {"user": user}
        event["item"] = f"m{next(unused) if once else rng.choice(pool[:_SHARED_ITEMS])}"
        kind = rng.choices(["rate", "view", "purchase", "unrate"], [7, 1, 1, 1])[0]
        event |= {"rating": rng.randint(1, 10) / 2} if kind == "rate" else {"type": kind}
        events.append(event)
    rng.shuffle(events)
    for place, event in enumerate(events):
        event["timestamp"] = first_time + place

    if forgotten and forgotten != guest:
        events = _without_doubtful(events, guest, forgotten)
    events += rng.sample(events, _REPEATS)
    return sorted(events, key=lambda event: rng.gauss(event["timestamp"] - first_time, _DISORDER))


def _without_doubtful(events: list[Event], guest: str, forgotten: str) -> list[Event]:
    """Less the guest's events whose fate depends on the order of arrival.

    A forget erases for good what counts for that id by the merges so far, though a merge that has
    yet to arrive would give it to someone else.
    """
    ledger = Ledger()
    for event in events:
        ledger.note(event)
    (until,) = (event["timestamp"] for event in events if event.get("type") == "forget")
    return [
        event
        for event in events
        if event["user"] != guest
        or event["timestamp"] > until
        or ledger.owner(guest, event["timestamp"]) == forgotten
    ]
