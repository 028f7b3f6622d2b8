"""Notices on the streams that a client is waiting for the lists that its records touch.

A notice follows those records on their own stream, so whoever reads it has applied them.
"""

import msgspec

from matinee.store.changelog import STEP, Changelog
from matinee.store.connection import Command

# No other entry starts so: a bundle starts with the length of an id, and a catalogue entry is text.
_PREFIX = b"\0\0"
_POST = (
    STEP.replace("#!lua", "#!lua flags=allow-oom")
    + "finish(ARGV[2]) return redis.call('HGET', progress, 'head')"
)


class Notice(msgspec.Struct, array_like=True):
    """The lists of these items, of these users, and of the items in their events `since` (ms)."""

    # The lane of the list writers that should take them.
    lane: str
    since: int
    users: list[bytes] = []
    items: list[bytes] = []


def posting(changelog: Changelog, stream: int, notice: Notice) -> Command:
    """Its reply is the notice's position."""
    return changelog.step(_POST, stream, _PREFIX + msgspec.msgpack.encode(notice))


def notice_in(entry: bytes) -> Notice | None:
    if not entry.startswith(_PREFIX):
        return None
    return msgspec.msgpack.decode(entry[len(_PREFIX) :], type=Notice)
