"""Notices on the streams that a client is waiting for the lists that its records touch.

A notice follows those records on their own stream, so whoever reads it has applied them.
"""

import msgspec

# No other entry starts so: a bundle starts with the length of an id, and a catalogue entry is text.
_PREFIX = b"\0\0"


class Notice(msgspec.Struct, array_like=True):
    """The lists of these items, of these users, and of the items in their events `since` (ms)."""

    # The lane of the list writers that should take them.
    lane: str
    since: int
    users: list[bytes] = []
    items: list[bytes] = []

    def entry(self) -> bytes:
        return _PREFIX + msgspec.msgpack.encode(self)


def notice_in(entry: bytes) -> Notice | None:
    if not entry.startswith(_PREFIX):
        return None
    return msgspec.msgpack.decode(entry[len(_PREFIX) :], type=Notice)
