"""A digest of the text that each item's vector from `text_model` was made from."""

from collections.abc import Mapping, Sequence

from matinee.store.connection import Connection
from matinee.store.keys import Keys


class EmbeddedTexts:
    """Losing these only has the texts embedded again."""

    def __init__(self, redis: Connection, keys: Keys) -> None:
        self._redis, self._key = redis, keys.shared("embedded-texts")

    async def get(self, items: Sequence[str]) -> list[bytes | None]:
        return await self._redis.call("HMGET", self._key, *items)

    async def put(self, digests: Mapping[str, bytes]) -> None:
        await self._redis.run([("HSET", self._key, *pair) for pair in digests.items()])
