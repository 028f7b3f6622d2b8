"""The temporary file of `verify --log`."""

import asyncio
import os
import stat
from pathlib import Path

from matinee.recommender.live.intake import Record
from matinee.streams.spill import Spill


def test_each_user_comes_once_with_all_their_records_in_order():
    async def check():
        async with Spill() as spill:
            await spill.skip([(0, 1), (1, 2), (0, 1)])
            records = [Record(b"", 0, 0, offset) for offset in range(3)]
            assert [record.offset for record in await spill.unskipped(records)] == [0, 2]
            for part in b"b", b"a":
                await spill.add({b"%d" % user: part for user in range(450)})
            await spill.finish()
            pages = [page async for page in spill.profiles()]
            assert list(map(len, pages)) == [200, 200, 50]
            assert {own for page in pages for own in page.values()} == {b"ba"}
            assert await spill.unknown([b"7", b"450"]) == [b"450"]

    asyncio.run(check())


def test_the_file_has_no_name_and_is_closed_to_others():
    def open_files():
        found = [os.stat(path) for path in Path("/dev/fd").iterdir() if path.exists()]
        return {own.st_ino: own for own in found if stat.S_ISREG(own.st_mode)}

    async def check():
        before = open_files()
        async with Spill() as spill:
            await spill.add({b"%d" % user: bytes(100_000) for user in range(80)})
            (file,) = [own for inode, own in open_files().items() if inode not in before]
            assert file.st_size > 4_000_000
            assert (file.st_nlink, stat.S_IMODE(file.st_mode)) == (0, 0o600)

    asyncio.run(check())
