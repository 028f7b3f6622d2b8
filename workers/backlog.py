"""Whether records come in such numbers that their lists should wait, and whether any are live."""

import math
import time

# So many waiting in Kafka, or read within about one window.
_RECORDS, _WINDOW_SECONDS = 4000, 0.15
# Writing even a few lists fills the cache of similarity rows, and keeping those up slows ingest by
# a third. So bulk lists wait at first, and only in a long backlog take a share of the time.
_HOLD_SECONDS, _LATER_SHARE = 120, 0.3
_LIVE_BATCH_RECORDS, _LIVE_SECONDS = 32, 1
# Longer than the time between two heartbeats.
_HEARD_SECONDS = 0.75


class Backlog:
    def __init__(self) -> None:
        self._recent = self._noted = self._until = self._lists_at = self._live_until = 0.0
        self._own_at = self._long_at = 0.0

    def note(self, taken: int, waiting: int) -> None:
        now = time.monotonic()
        self._recent = self._recent * math.exp((self._noted - now) / _WINDOW_SECONDS) + taken
        self._noted = now
        if 0 < taken <= _LIVE_BATCH_RECORDS:
            self.note_live()
        if self._recent + waiting >= _RECORDS:
            self._own_at = now
            self._extend(_WINDOW_SECONDS)

    def note_elsewhere(self) -> None:
        """Another agent has one, and so is filling this one's shards too."""
        self._extend(_HEARD_SECONDS)

    @property
    def is_own(self) -> bool:
        return time.monotonic() < self._own_at + _HEARD_SECONDS

    def _extend(self, seconds: float) -> None:
        if (now := time.monotonic()) > self._until + 1:
            self._lists_at = self._long_at = now + _HOLD_SECONDS
        self._until = max(self._until, now + seconds)

    def note_live(self) -> None:
        self._live_until = time.monotonic() + _LIVE_SECONDS

    @property
    def has_live_traffic(self) -> bool:
        return time.monotonic() < self._live_until

    def __bool__(self) -> bool:
        return time.monotonic() < self._until

    @property
    def is_long(self) -> bool:
        return bool(self) and time.monotonic() > self._long_at

    @property
    def holds_lists(self) -> bool:
        return bool(self) and time.monotonic() < self._lists_at

    def note_lists(self, started: float) -> None:
        """Lists have been written from then until now."""
        share_ends = started + min(1.0, (time.monotonic() - started) / _LATER_SHARE)
        self._lists_at = max(self._lists_at, share_ends)
