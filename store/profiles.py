"""Users' profiles: packed records, appended in any order. With the catalogue, the only truth."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence

from matinee.recommender.live.codec import USER, Unpacked, bundle
from matinee.recommender.live.packed_profile import PackedProfile
from matinee.store.changelog import STEP, Behind, Changelog, Rejection, Span
from matinee.store.connection import Command, Connection, script
from matinee.store.fence import FENCED
from matinee.store.keys import Keys

_APPEND = (
    STEP
    + f"""
if behind() then return 'behind' end
if not is_new() then return 'seen' end
local cutoff = tonumber(redis.call('HGET', progress, 'cutoff') or 0)
if cutoff ~= tonumber(ARGV[4]) then return cutoff end
local users, prefix, change = KEYS[4], ARGV[2], ARGV[3]
local at = 1
while at <= #change do
  local id_size, size = struct.unpack('<I2I4', change, at)
  local start = at + {USER.size} + id_size
  local user = string.sub(change, at + {USER.size}, start - 1)
  at = start + size
  if redis.call('APPEND', prefix .. user, string.sub(change, start, at - 1)) == size then
    redis.call('SADD', users, user)
  end
end
return finish(change)
"""
)

# A user, the profile as it was read, and what is to take the place of that.
Rewrite = tuple[bytes, bytes, bytes]

SWAP = """
local function swap(key, users, user, size, digest, start)
  local now = redis.call('GET', key) or ''
  if redis.sha1hex(string.sub(now, 1, size + 0)) ~= digest then return 0 end
  local new = start .. string.sub(now, size + 1)
  if #new == 0 then
    redis.call('DEL', key)
    redis.call('SREM', users, user)
  else
    redis.call('SET', key, new)
    redis.call('SADD', users, user)
  end
  return 1
end
"""
_REWRITE = f"""#!lua flags=allow-oom
{FENCED}{SWAP}
if fenced(KEYS[3], ARGV[5]) then return resharded end
return swap(KEYS[1], KEYS[2], unpack(ARGV, 1, 4))
"""
# It is needed before the streams can be trimmed.
_LINK = f"""#!lua flags=allow-oom
{FENCED}
if fenced(KEYS[2], ARGV[1]) then return resharded end
local added = {{}}
for index = 3, #KEYS do
  local user, link = ARGV[2 * index - 4], ARGV[2 * index - 3]
  if not string.find(redis.call('GET', KEYS[index]) or '', link, 1, true) then
    redis.call('APPEND', KEYS[index], link)
    redis.call('SADD', KEYS[1], user)
    added[#added + 1] = {{user, link}}
  end
end
return added
"""
_USERS_AT_ONCE = 200


def swap_arguments(change: Rewrite) -> tuple[bytes, int, str, bytes]:
    user, old, new = change
    return user, len(old), hashlib.sha1(old, usedforsecurity=False).hexdigest(), new


def _since(profiles: list[tuple[bytes, bytes]], cutoff: int) -> bytes:
    """A bundle of the records that have not expired."""
    packed = bundle(profiles)
    if not cutoff or Unpacked(packed).headers["time"].min(initial=cutoff) >= cutoff:
        return packed
    return bundle((u, kept) for u, own in profiles if (kept := PackedProfile(own).since(cutoff)))


class ProfileStore:
    def __init__(self, redis: Connection, keys: Keys, changelog: Changelog) -> None:
        self._redis, self._keys, self._changelog = redis, keys, changelog
        self._prefixes = [keys.profiles(shard) for shard in range(keys.shards)]
        # As last seen. A shard that has another refuses the batch, and answers with its own.
        self._cutoffs = [0] * keys.shards

    async def append(
        self,
        profiles: dict[bytes, bytes],
        records: int,
        spans: Sequence[Span] = (),
        rejections: Sequence[Rejection] = (),
    ) -> bool:
        """Add a batch, in one atomic step for each shard. False if the store had it already.

        A step appends to the profiles and to the shard's stream, and advances the shard's
        offsets. Idle shards advance too, so the lowest offset is always safe to resume from.
        Records from before the shard's cutoff (`expiry.py`) are left out.
        """
        keys = self._keys
        by_shard: list[list[tuple[bytes, bytes]]] = [[] for _ in self._prefixes]
        for entry in profiles.items():
            by_shard[keys.shard(entry[0])].append(entry)
        first = next((shard for shard, own in enumerate(by_shard) if own), 0)

        def step(shard: int) -> Command:
            return self._changelog.step(
                _APPEND,
                shard,
                self._prefixes[shard],
                _since(by_shard[shard], self._cutoffs[shard]),
                self._cutoffs[shard],
                keys=[keys.of_stream(shard, "users")],
                spans=spans,
                rejections=() if shard else rejections,
                records=records if shard == first else 0,
            )

        due = [s for s, own in enumerate(by_shard) if own or spans or (rejections and not s)]
        replies = list[bytes | int]()
        while due:
            found = dict(zip(due, await self._redis.run([*map(step, due)]), strict=True))
            replies += found.values()
            for shard in (due := [s for s, reply in found.items() if isinstance(reply, int)]):
                self._cutoffs[shard] = found[shard]
        if b"behind" in replies:
            raise Behind
        return b"seen" not in replies

    async def add_links(self, links: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        """Append each (account, link) that is missing, and return those. No stream has them."""
        if not links:
            return []
        by_shard = defaultdict[int, list[tuple[bytes, bytes]]](list)
        for entry in links:
            by_shard[self._keys.shard(entry[0])].append(entry)
        replies = await self._redis.run(
            [
                script(
                    _LINK,
                    [
                        *(self._keys.of_stream(shard, name) for name in ("users", "progress")),
                        *(self._key(user) for user, _ in own),
                    ],
                    self._keys.shards,
                    *(part for entry in own for part in entry),
                )
                for shard, own in by_shard.items()
            ]
        )
        return [(user, link) for reply in replies for user, link in reply]

    async def get(self, users: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        """(user, profile) for each, with no bytes for an unknown user."""
        found = await self._redis.get_many([self._key(user) for user in users])
        return [(user, profile or b"") for user, profile in zip(users, found, strict=True)]

    async def users(self, shards: Iterable[int] | None = None) -> AsyncIterator[list[bytes]]:
        """Every id with a profile, in these shards or in all, a few at a time."""
        for shard in range(self._keys.shards) if shards is None else shards:
            key = self._keys.of_stream(shard, "users")
            # A scan repeats some when the set shrinks meanwhile.
            seen = set[bytes]()
            async for found in self._redis.pages("SSCAN", key, _USERS_AT_ONCE):
                if users := [user for user in dict.fromkeys(found) if user not in seen]:
                    seen.update(users)
                    yield users
        # This raises if shards were added meanwhile, when the scan may have missed users.
        await self._changelog.progress()

    async def scan(self) -> AsyncIterator[list[tuple[bytes, bytes]]]:
        """Every (user, profile), as `users` gives them."""
        async for users in self.users():
            yield await self.get(users)

    async def count(self) -> int:
        """How many ids have a profile."""
        keys = (self._keys.of_stream(shard, "users") for shard in range(self._keys.shards))
        return sum(await self._redis.run([("SCARD", key) for key in keys]))

    async def rewrite(self, changes: Sequence[Rewrite]) -> bool:
        """For each (user, old, new): swap old for new, keeping what was appended since.

        False if any profile no longer starts with its `old`; that one is left alone.
        """
        replies = await self._redis.run(
            [
                script(
                    _REWRITE,
                    [self._key(user), self._beside(user, "users"), self._beside(user, "progress")],
                    *swap_arguments((user, old, new)),
                    self._keys.shards,
                )
                for user, old, new in changes
            ]
        )
        return all(replies)

    def _beside(self, user: bytes, name: str) -> str:
        return self._keys.of_stream(self._keys.shard(user), name)

    def _key(self, user: bytes) -> bytes:
        return self._prefixes[self._keys.shard(user)] + user
