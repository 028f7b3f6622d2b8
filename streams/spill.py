"""A topic's records by user, on disk, so that a replay takes the same memory at any size.

It is a temporary database of SQLite's. The file is open to its owner alone, and is unlinked as soon
as it is made, so not even a crash leaves it behind.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import itemgetter
from typing import Any, Self, TypeVar

from matinee.recommender.live.intake import Record
from matinee.recommender.schema.errors import MatineeError

T = TypeVar("T")

_USERS_AT_ONCE, _BYTES_AT_ONCE = 200, 1_000_000
_TABLES = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
CREATE TABLE parts (user BLOB, records BLOB);
CREATE TABLE skipped (part INTEGER, position INTEGER, PRIMARY KEY (part, position)) WITHOUT ROWID;
"""


class Spill:
    """`skip` and `add`, then `finish`, and then read. One thread does all the work, in order."""

    _database: sqlite3.Connection

    async def __aenter__(self) -> Self:
        self._thread = ThreadPoolExecutor(1)
        self._database = await self._run(sqlite3.connect, "")
        await self._run(self._database.executescript, _TABLES)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._database.interrupt()
        self._thread.submit(self._database.close)
        self._thread.shutdown(wait=False)

    async def skip(self, places: list[tuple[int, int]]) -> None:
        """Note the (partition, offset) of records that do not count."""
        await self._insert("INSERT OR IGNORE INTO skipped VALUES (?, ?)", places)

    async def unskipped(self, records: list[Record]) -> list[Record]:
        """They must be of one partition, and in order."""
        if not records:
            return records
        query = "SELECT position FROM skipped WHERE part = ? AND position BETWEEN ? AND ?"
        span = records[0].partition, records[0].offset, records[-1].offset
        skipped = await self._run(lambda: {row[0] for row in self._database.execute(query, span)})
        return [record for record in records if record.offset not in skipped]

    async def add(self, profiles: dict[bytes, bytes]) -> None:
        await self._insert("INSERT INTO parts VALUES (?, ?)", list(profiles.items()))

    async def finish(self) -> None:
        # One sort, where an index that was there from the start would cost a seek for each row.
        await self._run(self._database.execute, "CREATE INDEX by_user ON parts (user)")

    async def profiles(self) -> AsyncIterator[dict[bytes, bytes]]:
        """Every user's records, a few users at a time."""
        pages = self._pages()
        while page := await self._run(next, pages, None):
            yield page

    async def unknown(self, users: Sequence[bytes]) -> list[bytes]:
        """Those that have no records."""
        execute, query = self._database.execute, "SELECT 1 FROM parts WHERE user = ? LIMIT 1"
        return await self._run(lambda: [u for u in users if not execute(query, [u]).fetchall()])

    def _pages(self) -> Iterator[dict[bytes, bytes]]:
        rows = self._database.execute("SELECT user, records FROM parts ORDER BY user, rowid")
        page, size = dict[bytes, bytes](), 0
        for user, parts in groupby(rows, itemgetter(0)):
            page[user] = b"".join(records for _, records in parts)
            size += len(page[user])
            if len(page) == _USERS_AT_ONCE or size > _BYTES_AT_ONCE:
                yield page
                page, size = {}, 0
        yield page

    async def _insert(self, statement: str, rows: Sequence[tuple[Any, Any]]) -> None:
        await self._run(self._database.executemany, statement, rows)

    async def _run(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(function, *arguments))
        except sqlite3.OperationalError as error:
            raise MatineeError(
                f"the replay's temporary file cannot be written ({error}): start the service with"
                " TMPDIR naming a folder that has room for a copy of the events"
            ) from None
