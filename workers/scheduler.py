"""Which stored lists are waiting, which are written next, and how far each lane is done."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

# Live lists run for this long unbroken, and then leave a fifth of the time to the other lanes.
_LIVE_BURST_SECONDS, _LIVE_TO_OTHERS = 0.05, 4
_ITEMS_PER_USER = 2


class Lane(StrEnum):
    # Lists touched by live records, or by a small request whose client is waiting.
    LIVE = "live"
    # Looking for the lists that hold a newly withheld item, and rewriting those.
    SEARCH = "search"
    WITHHELD = "withheld"
    # Lists touched by a large request whose client is waiting.
    AWAITED = "awaited"
    # Lists touched by an import, a backlog or a load of the catalogue.
    BULK = "bulk"
    # The counts and similarity rows that the agent's partial index lacks.
    INDEX = "index"
    # Every list in turn. It only takes turns here: `Sweep` knows what is left.
    SWEEP = "sweep"


@dataclass
class ListSet:
    """Some lists: those of users and of items, by number, and the trending one.

    With them go rows and blocks of counts, to be written to the partial index.
    """

    users: set[int] = field(default_factory=set)
    items: set[int] = field(default_factory=set)
    trending: bool = False
    rows: set[int] = field(default_factory=set)
    blocks: set[int] = field(default_factory=set)

    @property
    def lists(self) -> int:
        return len(self.users) + len(self.items) + self.trending

    def __len__(self) -> int:
        return self.lists + len(self.rows) + len(self.blocks)

    def __ior__(self, other: "ListSet") -> Self:
        self.users |= other.users
        self.items |= other.items
        self.trending |= other.trending
        self.rows |= other.rows
        self.blocks |= other.blocks
        return self

    def __isub__(self, other: "ListSet") -> Self:
        self.users -= other.users
        self.items -= other.items
        self.trending &= not other.trending
        self.rows -= other.rows
        self.blocks -= other.blocks
        return self

    def __and__(self, other: "ListSet") -> "ListSet":
        """The lists that both have."""
        return ListSet(
            self.users & other.users, self.items & other.items, self.trending and other.trending
        )

    def pop(self, size: int) -> "ListSet":
        """Remove about as much work as `size` users' lists: users first, and trending last.

        Blocks go before rows, as they name the items in the rows.
        """
        users = _popped(self.users, size)
        room = _ITEMS_PER_USER * (size - len(users)) + 1
        items, blocks = _popped(self.items, room), _popped(self.blocks, room)
        rows = _popped(self.rows, room - len(blocks))
        trending = self.trending and not (self.users or self.items)
        self.trending &= not trending
        return ListSet(users, items, trending, rows, blocks)


def _popped(numbers: set[int], most: int) -> set[int]:
    return {numbers.pop() for _ in range(min(most, len(numbers)))}


@dataclass
class _Round:
    lists: ListSet = field(default_factory=ListSet)
    search: bool = False
    # The stream positions up to which the lane is done once this round is.
    positions: list[int] | None = None
    # When the oldest record behind this round was sent.
    sent: float = math.inf

    @property
    def has_work(self) -> bool:
        return bool(self.lists) or self.search


class _Queue:
    """Work joins `later` and nothing joins `due`, so `due` ends however much comes in."""

    def __init__(self) -> None:
        self.due, self.later = _Round(), _Round()
        self.done: list[int] | None = None

    def start(self) -> None:
        if self.due.positions is None and self.later.positions is not None:
            self.due, self.later = self.later, _Round()


class RefreshScheduler:
    """It has no clock and does no I/O. A list that waits in several lanes is written once."""

    def __init__(self) -> None:
        self._queues = {lane: _Queue() for lane in Lane}
        self._turns: list[Lane] = [lane for lane in Lane if lane != Lane.LIVE]
        self._live_seconds = 0.0

    def add(self, lane: Lane, lists: ListSet, sent: float) -> None:
        """Queue lists, or a search in that lane. `advance` must follow."""
        later = self._queues[lane].later
        later.lists |= lists
        later.search |= lane == Lane.SEARCH
        if later.has_work:
            later.sent = min(later.sent, sent)

    def promote(self, lane: Lane, lists: ListSet) -> None:
        """Queue in this lane too those of the lists that are still waiting."""
        for round_ in self._rounds():
            self.add(lane, lists & round_.lists, math.inf)

    def advance(self, positions: list[int]) -> None:
        """All the work up to these positions has been added."""
        for lane, queue in self._queues.items():
            # Their work is known only once the search is through, and once a round starts.
            if lane not in (Lane.WITHHELD, Lane.INDEX):
                queue.later.positions = positions

    def advance_index(self, positions: list[int]) -> None:
        queue = self._queues[Lane.INDEX]
        if queue.later.has_work or positions != queue.done:
            queue.later.positions = positions

    def ready(self) -> set[Lane]:
        return {
            lane
            for lane, queue in self._queues.items()
            if queue.due.has_work or queue.later.has_work
        }

    def waiting(self, lane: Lane) -> int:
        """How many users' lists and rows wait in the lane."""
        queue = self._queues[lane]
        return sum(len(own.lists.users) + len(own.lists.rows) for own in (queue.due, queue.later))

    @property
    def oldest(self) -> float:
        """When the oldest record was sent whose lists are not all written."""
        return min(round_.sent for round_ in self._rounds())

    def choose(self, ready: Collection[Lane]) -> Lane | None:
        """Live lists go first, and the other lanes take turns."""
        other = next((lane for lane in self._turns if lane in ready), None)
        if Lane.LIVE not in ready:
            self._live_seconds = 0
        elif other is None or self._live_seconds < _LIVE_BURST_SECONDS:
            self._live_seconds = min(self._live_seconds, _LIVE_BURST_SECONDS)
            return Lane.LIVE
        if other:
            self._turns.remove(other)
            self._turns.append(other)
        return other

    def charge(self, lane: Lane, seconds: float) -> None:
        """The lane has had a turn this long."""
        self._live_seconds += seconds if lane == Lane.LIVE else -_LIVE_TO_OTHERS * seconds

    def pop(self, lane: Lane, size: int) -> ListSet:
        """The lane's next lists, some from each round so that new ones need not wait for old."""
        queue = self._queues[lane]
        queue.start()
        lists = queue.due.lists.pop(size)
        lists |= queue.later.lists.pop(max(size // 2, size - len(lists)))
        self.discard(lists)
        return lists

    def discard(self, lists: ListSet) -> None:
        """These lists are being made from a state that holds all that has been added."""
        for round_ in self._rounds():
            round_.lists -= lists

    def start_search(self) -> None:
        """It covers every hide so far. Later ones share the next search."""
        queue = self._queues[Lane.SEARCH]
        if not queue.due.search:
            queue.later.sent = min(queue.later.sent, queue.due.sent)
            queue.due, queue.later = queue.later, _Round()

    def found(self, lists: ListSet) -> None:
        """The search has found that these lists hold a withheld item."""
        queue = self._queues[Lane.WITHHELD]
        lists -= lists & queue.due.lists
        self.add(Lane.WITHHELD, lists, self._queues[Lane.SEARCH].due.sent)

    def end_search(self) -> None:
        self._queues[Lane.SEARCH].due.search = False

    def close_rounds(self) -> tuple[dict[Lane, list[int]], float] | None:
        """If rounds have ended: how far each lane is done, and their oldest record's time.

        That holds once all the lists that were taken are stored.
        """
        closed = []
        for lane, queue in self._queues.items():
            while not queue.due.has_work:
                if queue.due.positions is not None:
                    closed.append(queue.due)
                    queue.done, queue.due = queue.due.positions, _Round()
                    if lane == Lane.SEARCH:
                        self._queues[Lane.WITHHELD].later.positions = queue.done
                # A round starts with its first turn, and takes in all that comes until then.
                if queue.later.has_work or queue.later.positions is None:
                    break
                queue.start()
        if not closed:
            return None
        done = {lane: queue.done or [] for lane, queue in self._queues.items()}
        return done, min(round_.sent for round_ in closed)

    def _rounds(self) -> list[_Round]:
        return [round_ for queue in self._queues.values() for round_ in (queue.due, queue.later)]
