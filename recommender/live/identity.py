"""Guests and the accounts that they were merged into.

A merge moves nothing in the store. Each of a guest's events counts for the account of the first
merge at or after it, or else of the last, which is why the order of arrival cannot matter. The
merge is in the guest's profile, so the account's has a link that says where to look.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable

from matinee.recommender.live.state import IdIndex

# A record's (time, recorded, partition, offset).
Order = tuple[int, ...]


class IdentityGraph:
    def __init__(self, users: IdIndex) -> None:
        self._users = users
        # Each guest's merges in order, as (order, account).
        self.merges: dict[int, list[tuple[Order, int]]] = {}
        self._guests: defaultdict[int, set[int]] = defaultdict(set)

    def merge(self, guest: int, account: int, order: Order) -> set[int]:
        """Take note of a merge, and return the users whose history it may change."""
        merges = self.merges.setdefault(guest, [])
        at = bisect_left(merges, (order, account))
        if merges[at : at + 1] == [(order, account)]:
            return set()
        displaced = [other for _, other in merges[max(at - 1, 0) : at + 1]]
        merges.insert(at, (order, account))
        self._guests[account].add(guest)
        return {guest} | self.with_accounts([account, *displaced])

    def link(self, guest: int, account: int) -> set[int]:
        """Like `merge`, when only the two ids are known until the guest's profile is read."""
        # The link alone is not enough: the store may have lost the merge, and have it again now.
        is_merged = any(other == account for _, other in self.merges.get(guest, ()))
        if is_merged and guest in self._guests[account]:
            return set()
        self._guests[account].add(guest)
        return self.with_accounts([account])

    def reset(self, user: int) -> None:
        """Drop what the user's own profile has told: their merges, and which guests they have."""
        self.merges.pop(user, None)
        self._guests.pop(user, None)

    def owner(self, user: int, time: int) -> int:
        """Whose history the user's event is part of. In a ring of merges, the lowest id's."""
        return self.route(user, time)[0]

    def route(self, user: int, time: int) -> tuple[int, ...]:
        """The `owner`, and then the number of earlier merges of each guest on the way there."""
        path: dict[int, int] = {}
        while merges := self.merges.get(user):
            if user in path:
                ring = list(path)[list(path).index(user) :]
                return min(ring, key=self._users.ids.__getitem__), *path.values()
            path[user] = earlier = bisect_left(merges, ((time,),))
            user = merges[min(earlier, len(merges) - 1)][1]
        return user, *path.values()

    def with_accounts(self, users: Iterable[int]) -> set[int]:
        """These users, and all whom their events may count for."""
        return _closure(users, lambda user: (account for _, account in self.merges.get(user, ())))

    def with_guests(self, users: Iterable[int]) -> set[int]:
        """These users, and all whose events may count for them."""
        return _closure(users, lambda user: self._guests.get(user, ()))

    def has_guests(self, user: int) -> bool:
        return user in self._guests

    def has_merges(self, user: int) -> bool:
        return user in self.merges or user in self._guests


def _closure(users: Iterable[int], following: Callable[[int], Iterable[int]]) -> set[int]:
    found, waiting = set(), list(users)
    while waiting:
        if (user := waiting.pop()) not in found:
            found.add(user)
            waiting += following(user)
    return found
