"""Writes what release 0.1 wrote: a store, a data folder and a backup, all of format 1.

Frozen: it must not follow the product, so it uses none of the product's keys or codecs.
"""

import gzip
import json
import math
import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass, field

import redis

from dev.server import wait_until
from matinee import programs

# Time, record time, offset, rating, partition, type code and the length of the id that follows.
RECORD = struct.Struct("<qqqfHHH")
CHANNEL_PARTITION = 65535
SETTINGS = {
    "window": 25,
    "time_unit": 60.0,
    "row_size": 256,
    "shrinkage": 10.0,
    "history_limit": 200000,
    "repeat_purchases": False,
    "attribute_weights": {},
    "types": {},
    "methods": [],
    "method": {},
    "list_size": 20,
    "list_age": 60.0,
    "retrain_every": 3600.0,
    "retrain_events": 10000,
    "auto_retrain": True,
    "variants": {},
    "quality_samples": 20.0,
    "guest_prefix": "guest-",
    "guest_expiry": None,
}


@dataclass
class Format1:
    """A store that took `items` and then `events`, each in one request.

    `events` are as they were sent, with times in Unix seconds. One may have a "received" time of
    its own, in place of the store's `received`. `items` are whole entries, not patches.
    """

    events: list[dict] = field(default_factory=list)
    items: list[dict] = field(default_factory=list)
    scale: tuple[float, float] | None = (0.5, 5.0)
    types: dict[str, dict] = field(default_factory=dict)
    received: float = 1_700_000_000
    shards: int = 8
    namespace: str = "matinee"

    def write_folder(self, data, settled=True):
        """With the Redis that was fetched then, and as it was started."""
        folder = data / "redis"
        folder.mkdir(mode=0o700, parents=True)
        server = programs.fetched("redis-server", ">=7") / "redis-server"
        options = ["--port", "0", "--unixsocket", "redis.sock", "--appendonly", "yes", "--save", ""]
        with programs.running([server, *options], folder, folder / "redis.log"):
            wait_until((folder / "redis.sock").exists, "Redis")
            with redis.Redis(unix_socket_path=str(folder / "redis.sock")) as client:
                self.write_store(client, settled)
        for lock in "service.lock", "server.lock":
            (folder / lock).touch()

    def write_store(self, client, settled=True):
        """Into a single Redis. Unless `settled`, the service was killed before it wrote lists."""
        name, facts = self.namespace, {"format": 1, "shards": self.shards}
        facts |= {f"type:{kind}": _json(meaning) for kind, meaning in self._types().items()}
        facts |= {"scale": _json(self._scale())} if self.scale else {}
        client.hset(self._key(f"{name}:shared", "facts"), mapping=facts)

        changes, by_user = [b""] * self.shards, self._by_user()
        for user, events in by_user.items():
            shard, profile = self._shard(user), b"".join(map(_record, events))
            changes[shard] += struct.pack("<HI", len(user.encode()), len(profile))
            changes[shard] += user.encode() + profile
            if settled and any(event["type"] == "forget" for event in events):
                profile = b"".join(map(_record, _essential(events)))
            client.set(self._key(f"{name}:{shard}", f"profile:{user}"), profile)
            client.sadd(self._key(f"{name}:{shard}", "users"), user)

        entries = [_entry(item) for item in self.items]
        for entry in entries:
            client.hset(self._key(f"{name}:hidden", "catalogue"), entry["item"], _json(entry))
            if _withheld(entry):
                client.sadd(f"{name}:hidden", entry["item"])

        head = int(self.received * 1e6)
        first = min(map(self._shard, by_user), default=0)
        streams = [
            (f"{name}:{shard}", change, len(self.events) * (shard == first))
            for shard, change in enumerate(changes)
        ]
        streams.append((f"{name}:hidden", b"\n".join(map(_json, entries)), len(entries)))
        for tag, change, records in streams:
            client.xadd(self._key(tag, "stream"), {"after": 0, "change": change}, f"{head}-0")
            client.hset(self._key(tag, "progress"), mapping={"head": head, "records": records})
            if settled:
                client.xtrim(self._key(tag, "stream"), 0, approximate=False)
        if settled:
            self._write_lists(client, head)

    def write_backup(self, path):
        types, events = self._types(), []
        header = {"matinee_backup": 1, "scale": self._scale(), "types": types}
        header |= {"settings": SETTINGS | {"types": types}, "items": len(self.items)}
        for own in self._by_user().values():
            for event in _essential(own):
                names = "user", "item", "rating", "timestamp", "type", "from"
                line = {name: event[name] for name in names if name in event}
                events.append(
                    {name: v for name, v in line.items() if (name, v) != ("type", "rate")}
                )
        lines = [header, *map(_entry, self.items), *events, {"events": len(events)}]
        path.write_bytes(gzip.compress(b"".join(_json(line) + b"\n" for line in lines)))

    def _write_lists(self, client, head):
        """Lists of the right shape, though not ranked. Every id ever seen has a version."""
        name, by_user, entries = self.namespace, self._by_user(), [*map(_entry, self.items)]
        had = {
            user: {e["item"] for e in _essential(own) if "item" in e}
            for user, own in by_user.items()
        }
        guests = {event["from"]: event["user"] for event in self.events if "from" in event}
        for guest, account in guests.items():
            had[account] = had.get(account, set()) | had[guest]
            had[guest] = set()
        deleted = {entry["item"] for entry in entries if entry.get("deleted")}
        items = {sent["item"] for sent in (*self.events, *entries) if "item" in sent}
        # For each key, the items to leave out, or None if it has no list.
        lists = {f"{name}:trending": set()}
        lists |= {f"{name}:recs:{user}": own or None for user, own in had.items()}
        lists |= {f"{name}:similar:{item}": None if item in deleted else {item} for item in items}
        for key, left_out in lists.items():
            version = struct.pack("<dd", 2 * head, self.received)
            client.hset(self._key(3560, "list-versions"), key, version)
            if left_out is not None:
                shown = [
                    {"item": entry["item"], "score": 1.0, "title": entry.get("title")}
                    for entry in entries
                    if not _withheld(entry) and entry["item"] not in left_out
                ]
                source = "trending" if key == f"{name}:trending" else "hybrid"
                body = {"items": shown[:20], "source": source, "model": 0}
                client.set(key, _json(body | {"updated": float(self.received)}))
        # MessagePack: an array of up to 15 unsigned 64-bit numbers.
        marks = bytes([0x90 + self.shards + 1]) + struct.pack(">BQ", 0xCF, head) * (self.shards + 1)
        for part, value in ("listed", marks), ("swept", float(self.received)):
            by_shard = dict.fromkeys(range(self.shards), value)
            client.hset(self._key(f"{name}:shared", part), mapping=by_shard)

    def _by_user(self):
        """A merge is kept with the guest."""
        found = defaultdict(list)
        for position, sent in enumerate(self.events):
            event = {"type": "rate", "received": self.received, **sent}
            event["timestamp"] = float(sent.get("timestamp", event["received"]))
            event["offset"] = _milliseconds(event["received"]) * 10**6 + position
            event |= {"rating": float(sent["rating"])} if "rating" in sent else {}
            found[event.get("from", event["user"])].append(event)
        return found

    def _key(self, tag, name):
        return f"{self.namespace}:{{{tag}}}:{name}"

    def _shard(self, user):
        return zlib.crc32(user.encode()) % self.shards

    def _scale(self):
        return self.scale and [float(end) for end in self.scale]

    def _types(self):
        return {
            name: {**k, "takes_off": k.get("takes_off", False)} for name, k in self.types.items()
        }


def _record(event):
    about = (event["user"] if event["type"] == "merge" else event.get("item", "")).encode()
    times = _milliseconds(event["timestamp"]), _milliseconds(event["received"])
    code, rating = zlib.crc32(event["type"].encode()) & 0xFFFF, event.get("rating", math.nan)
    return RECORD.pack(*times, event["offset"], rating, CHANNEL_PARTITION, code, len(about)) + about


def _essential(events):
    """Oldest first, without what a later forget, unrate or event of its own type has replaced."""
    events = sorted(events, key=lambda event: (event["timestamp"], event["offset"]))

    def replaces(later, event):
        same = later.get("item") == event.get("item") and later["type"] in (event["type"], "unrate")
        return same or later["type"] == "forget"

    first_merge = next((event for event in events if event["type"] == "merge"), None)
    return [
        event
        for at, event in enumerate(events, 1)
        if event is first_merge
        or not (event["type"] == "merge" or any(replaces(later, event) for later in events[at:]))
    ]


def _entry(item):
    names = "item", "title", "year", "hidden", "deleted", "attributes"
    return {name: item[name] for name in names if item.get(name)}


def _withheld(entry):
    return entry.get("hidden") or entry.get("deleted")


def _milliseconds(seconds):
    return round(seconds * 1000)


def _json(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()
