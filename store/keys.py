"""The name of every key. Keys that one script touches share a hash tag, and so a cluster slot."""

import zlib
from binascii import crc_hqx
from functools import cache
from itertools import count

_SLOTS = 16384
# Shared keys that hold for one number of shards. It is in their names, so that a process which
# wakes after the number has changed cannot write to those in use.
BY_SHARD = {"members", "heartbeats", "marks", "swept", "owners", "list-authors"}
BY_SHARD |= {"full-users", "partials"}


class Keys:
    """A stream for each shard of users, then one for notices to all, and last the catalogue's."""

    def __init__(self, namespace: str, shards: int) -> None:
        self._namespace = namespace
        self.shards = shards
        self.streams = range(shards + 2)
        self.shared_stream, self.catalogue_stream = self.streams[-2:]

        self.user_lists = f"{namespace}:recs:".encode()
        self.item_lists = f"{namespace}:similar:".encode()
        self.trending = f"{namespace}:trending".encode()
        self.all_list_versions = f"{namespace}:{{*}}:list-versions"
        self.hidden = f"{namespace}:hidden"
        self.wake_channel = f"{namespace}:wake"
        self.catalogue = self.of_stream(self.catalogue_stream, "catalogue")

    def shard(self, name: bytes) -> int:
        return zlib.crc32(name) % self.shards

    def shard_of_list(self, key: bytes) -> int:
        """That of its user or item. The trending list is in the first."""
        for prefix in self.user_lists, self.item_lists:
            if key.startswith(prefix):
                return self.shard(key[len(prefix) :])
        return 0

    def shared(self, name: str) -> str:
        name = f"{name}:{self.shards}" if name in BY_SHARD else name
        return f"{self._namespace}:{{{self._namespace}:shared}}:{name}"

    def of_stream(self, stream: int, name: str) -> str:
        if stream == self.shared_stream:
            return self.shared(name)
        tag = self.hidden if stream == self.catalogue_stream else f"{self._namespace}:{stream}"
        return f"{self._namespace}:{{{tag}}}:{name}"

    def profiles(self, shard: int) -> bytes:
        """What the shard's profile keys start with. The tag comes first, so ids may hold braces."""
        return self.of_stream(shard, "profile:").encode()

    def list_versions(self, slot: int) -> str:
        return f"{self._namespace}:{{{_tags()[slot] if slot else _FIRST_TAG}}}:list-versions"


def _slot(tag: int) -> int:
    return crc_hqx(str(tag).encode(), 0) % _SLOTS


_FIRST_TAG = next(tag for tag in count() if _slot(tag) == 0)


@cache
def _tags() -> dict[int, int]:
    """A hash tag for each cluster slot."""
    tags: dict[int, int] = {}
    tag = 0
    while len(tags) < _SLOTS:
        tags.setdefault(_slot(tag), tag)
        tag += 1
    return tags
