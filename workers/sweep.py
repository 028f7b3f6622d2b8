"""The slow pass over all held lists, which updates them for others' events and new models."""

import time

import numpy as np

from matinee.workers.scheduler import ListSet
from matinee.workers.serving_state import ServingState
from matinee.workers.shard_lists import ShardLists

# A pass takes a quarter of the time, or up to three quarters to end within so long for each list in
# the store. That leaves room for other work within the 2 ms that `verify` allows.
_SHARE, _MOST_SHARE, _SECONDS_PER_LIST = 0.25, 0.75, 0.0013


class Sweep:
    def __init__(self, serving: ServingState, held: ShardLists, list_age: float) -> None:
        self._serving, self._held, self._period = serving, held, list_age / 2
        # What is left of this pass, when it began, and the replica's data and models then.
        self._users = self._items = np.empty(0, np.int64)
        self.running, self._size = False, 1
        self.started = 0.0
        self._data: list[int] = []
        self._models: list[int] = []
        self._next_turn = 0.0

    def wait(self) -> float | None:
        """The seconds until its next turn, or None if nothing has changed since the last pass."""
        if self.running or self._models != self._present_models():
            return max(0.0, self._next_turn - time.monotonic())
        if self._data != self._present_data():
            return max(0.0, self.started + self._period - time.time())
        return None

    def pop(self, size: int) -> ListSet:
        if not self.running or self._models != self._present_models():
            self._start()
        users, self._users = np.split(self._users, [size])
        items, self._items = np.split(self._items, [size - len(users)])
        self.running = bool(len(self._users) or len(self._items))
        trending = not self.running and 0 in self._held.shards
        return ListSet(set(users.tolist()), set(items.tolist()), trending)

    def charge(self, seconds: float, lists: int) -> None:
        """It has just had a turn this long."""
        state = self._serving.state
        whole_pass = (state.totals["users"] + len(state.items)) * _SECONDS_PER_LIST
        in_pace = max(whole_pass, self._period) * lists / self._size
        period = min(seconds / _SHARE, max(in_pace, seconds / _MOST_SHARE))
        self._next_turn = time.monotonic() + min(1.0, period - seconds)

    def _start(self) -> None:
        # The latest visitors are the likeliest to read their lists before the pass ends.
        users = self._serving.state.by_recency(self._held.users.all())
        # The first pass also removes lists that an older copy of Redis has brought back.
        self._users = users[self._serving.state.standing[users] > 0] if self.started else users
        self._items = self._held.items.all()
        self._size = len(self._users) + len(self._items) + 1
        self._data, self._models = self._present_data(), self._present_models()
        self.started = time.time()

    def _present_data(self) -> list[int]:
        return [*self._serving.positions, self._serving.state.recomputations]

    def _present_models(self) -> list[int]:
        return [self._serving.model, *self._serving.engines]
