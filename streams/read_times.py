"""When records were first read, for those whose own times cannot say when they were received.

A record from a clock that runs ahead counts from the moment that an agent first reads it. That
moment goes to a topic before the record goes to the store, so that a replay gives the same result.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from matinee.recommender.live.intake import Record
from matinee.streams.broker import Broker

Place = tuple[str, int]


class _Note(msgspec.Struct):
    """The offsets `first` to `last` were read at `read`. `newest` is their latest record time."""

    topic: str
    partition: int
    first: int
    last: int
    newest: int
    read: int


class ReadTimes:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        # For each partition, in order and not overlapping.
        self._notes: dict[Place, list[_Note]] = {}

    async def load(self, applied: Mapping[Place, int]) -> None:
        """Load the notes on the records from these offsets on."""
        notes: defaultdict[Place, list[_Note]] = defaultdict(list)
        async for _, note in self._broker.read_json(self._broker.topics.received, _Note):
            place = note.topic, note.partition
            own = notes[place]
            # It comes from an agent that was frozen while another took over.
            if own and own[-1].last >= note.first and own[-1].read > note.read:
                continue
            # It comes from a retry, or the topic was recreated.
            while own and own[-1].last >= note.first:
                own.pop()
            if note.last >= applied.get(place, 0):
                own.append(note)
        self._notes = {place: own for place, own in notes.items() if own}

    def restore(self, topic: str, records: Sequence[Record]) -> None:
        """Give these records the times at which they were first read, where those were noted."""
        for record in records if self._notes else ():
            notes = self._notes.get((topic, record.partition), [])
            if at := bisect_right(notes, record.offset, key=lambda note: note.first):
                note = notes[at - 1]
                if record.offset <= note.last and record.timestamp <= note.newest:
                    record.read = note.read

    async def note(self, topic: str, records: Sequence[Record], now: int) -> None:
        """Note that these records were first read `now`."""
        notes: dict[int, _Note] = {}
        for record in sorted(records, key=lambda record: record.offset):
            new = _Note(topic, record.partition, record.offset, 0, record.timestamp, now)
            note = notes.setdefault(record.partition, new)
            note.last, note.newest = record.offset, max(note.newest, record.timestamp)
        encoded = [(b"", msgspec.json.encode(note)) for note in notes.values()]
        await self._broker.publish(self._broker.topics.received, encoded)
        for record in records:
            record.read = now
