"""Records as bytes: the form in which profiles are stored and changes travel.

A record is HEADER and then an id: the item, the account of a `merge`, the guest of a LINK, or
nothing for a `forget`. A profile is records end to end. A bundle is, for each user: the length of
the id and of the records (USER), the id, and the records.

A record with no stars has a NaN for its rating, whose lowest 16 bits are its count less 1.
"""

import struct
import zlib
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from matinee.recommender.live.tables import RECORD, UNRATE_RANK
from matinee.recommender.numeric.jit import kernel
from matinee.recommender.schema.errors import MatineeError

HEADER = struct.Struct("<qqqfHHH")
USER = struct.Struct("<HI")
# The type of the record that names a guest in an account's profile. No event has it.
LINK = "merge:from"
_HEADER_FIELDS = np.dtype(
    [
        ("time", "<i8"),
        ("recorded", "<i8"),
        ("offset", "<i8"),
        ("rating", "<f4"),
        ("partition", "<u2"),
        ("code", "<u2"),
        ("id_length", "<u2"),
    ]
)
_HEADER_BYTES, _USER_BYTES = HEADER.size, USER.size
_NAN_BITS = 0x7FC00000

Profiles = Iterable[tuple[bytes, bytes]]


class CorruptRecords(MatineeError):
    """Bytes that are not packed records."""


def type_code(name: str) -> int:
    """Made from the name, so that it means the same under every config."""
    return zlib.crc32(name.encode()) & 0xFFFF


def count_as_rating(count: int) -> float:
    return struct.unpack("<f", struct.pack("<I", _NAN_BITS | count - 1))[0]


def link_to(guest: bytes) -> bytes:
    return HEADER.pack(0, 0, 0, np.nan, 0, type_code(LINK), len(guest)) + guest


def bundle(profiles: Profiles) -> bytes:
    pack = USER.pack
    return b"".join([pack(len(user), len(records)) + user + records for user, records in profiles])


def unbundle(packed: bytes) -> Profiles:
    end = 0
    while end < len(packed):
        id_size, size = USER.unpack_from(packed, end)
        start = end + USER.size + id_size
        yield packed[start - id_size : start], packed[start : (end := start + size)]


class Unpacked:
    """A bundle as columns, a row for each record. Ids are decoded when first asked for."""

    def __init__(self, packed: bytes) -> None:
        users, records, headers, whole = _walk(np.frombuffer(packed, np.uint8))
        if not whole:
            raise CorruptRecords("a stored profile is cut short")
        self._packed, self._user_spans = packed, users
        # Each record's position in `user_ids`, and where it lies in the bundle.
        self.user, self.starts, self.ends = records.T
        self.headers = headers.view(_HEADER_FIELDS)

    @cached_property
    def user_ids(self) -> list[str]:
        return self._texts(*self._user_spans.T)

    @cached_property
    def ids(self) -> list[str]:
        return self._texts(self.starts + _HEADER_BYTES, self.ends)

    @property
    def counts(self) -> np.ndarray:
        ratings = self.headers["rating"]
        return np.isnan(ratings) * ratings.view("<u4").astype(np.uint16) + np.uint16(1)

    def _texts(self, starts: np.ndarray, ends: np.ndarray) -> list[str]:
        packed = self._packed
        try:
            return [
                packed[a:b].decode() for a, b in zip(starts.tolist(), ends.tolist(), strict=True)
            ]
        except UnicodeDecodeError:
            raise CorruptRecords("a stored id is not text") from None

    def records(self, types: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """RECORDs with all but `item` and `weight`, given a type number for each type code."""
        records = np.zeros(len(self.user), RECORD)
        for field in ("time", "recorded", "offset", "rating", "partition"):
            records[field] = self.headers[field]
        records["count"] = self.counts
        numbers = types[self.headers["code"]]
        if (numbers < 0).any():
            raise CorruptRecords("a stored record has an unknown event type")
        records["type"], records["rank"] = numbers, ranks[numbers]
        return records

    def item_rows(self, records: np.ndarray) -> tuple[np.ndarray | slice, list[str]]:
        """The rows whose id is an item's, and those ids."""
        about_items = records["rank"] >= UNRATE_RANK
        if about_items.all():
            return slice(None), self.ids
        rows = np.flatnonzero(about_items)
        return rows, [self.ids[row] for row in rows.tolist()]


@kernel(inline="always")
def _short(data: np.ndarray, at: int) -> Any:
    return np.int64(data[at]) + (np.int64(data[at + 1]) << 8)


@kernel
def _walk(data: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """(start, end) of each user's id, (user, start, end) of each record, and the headers."""
    users = np.empty((len(data) // _USER_BYTES, 2), np.int64)
    records = np.empty((len(data) // _HEADER_BYTES, 3), np.int64)
    headers = np.empty(len(data), np.uint8)
    at = user = count = end = 0
    while at == end and at + _USER_BYTES <= len(data):
        size = _short(data, at + 2) + (_short(data, at + 4) << 16)
        users[user, 0] = at + _USER_BYTES
        users[user, 1] = at = at + _USER_BYTES + _short(data, at)
        end = at + size
        while at + _HEADER_BYTES <= min(end, len(data)):
            for byte in range(_HEADER_BYTES):
                headers[count * _HEADER_BYTES + byte] = data[at + byte]
            records[count, 0], records[count, 1] = user, at
            at += _HEADER_BYTES + _short(data, at + _HEADER_BYTES - 2)
            records[count, 2] = at
            count += 1
        user += 1
    whole = at == end and at == len(data)
    return users[:user], records[:count], headers[: count * _HEADER_BYTES], whole
