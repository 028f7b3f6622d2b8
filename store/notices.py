"""The entries of the streams that are neither records nor catalogue entries."""

import msgspec

# No other entry starts so: a bundle starts with the length of an id, and a catalogue entry is text.
_PREFIX = b"\0\0"


class Notice(msgspec.Struct, array_like=True, tag=True):
    def entry(self) -> bytes:
        return _PREFIX + msgspec.msgpack.encode(self)


class Awaited(Notice):
    """A client waits for the lists of these items, these users, and their items `since` (ms).

    It follows the client's records on their own stream, so whoever reads it has applied them.
    """

    # The lane of the list writers that should take them.
    lane: str
    since: int
    # Whether it also waits for the rows that those events changed to be published.
    rows: bool
    users: list[bytes] = []
    items: list[bytes] = []


class GuestRecords(Notice):
    """A bundle of merged guests' records and of links, for the agents that hold their accounts."""

    author: str
    lane: str
    bundle: bytes


class Expired(Notice):
    """Records were deleted from these users' profiles, so whoever holds them reads them again."""

    users: list[bytes]
    # Those whose records other agents may hold too.
    guests: list[bytes] = []
    # How many were left with nothing.
    emptied: int = 0


class Published(Notice):
    """These blocks and rows of a partial index have changed, by its writer's numbers."""

    index: int
    blocks: list[int]
    rows: list[int]
    # By lane, the ids of the items that have had events, and so need their lists written.
    touched: dict[str, list[str]]


_NOTICE = msgspec.msgpack.Decoder(Awaited | Expired | GuestRecords | Published)


def notice_in(entry: bytes) -> Awaited | Expired | GuestRecords | Published | None:
    return _NOTICE.decode(entry[len(_PREFIX) :]) if entry.startswith(_PREFIX) else None
