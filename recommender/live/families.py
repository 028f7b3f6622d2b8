"""Guests and the accounts that they were merged into.

A merge moves nothing in the store. It makes the guest's events, earlier and later, count as the
account's, which is why the order of arrival cannot matter. A guest's earliest merge holds.
"""

from collections import defaultdict

from recommender.live.state import Numbering


class Families:
    def __init__(self, users: Numbering) -> None:
        self._users = users
        self.links: dict[int, tuple[tuple[int, ...], int]] = {}
        self._guests: defaultdict[int, set[int]] = defaultdict(set)

    def link(self, guest: int, account: int, order: tuple[int, ...]) -> set[int]:
        """Take note of a merge, and return the users whose history it may change."""
        known = self.links.get(guest)
        if known is not None and known[0] <= order:
            return set()
        before = self.members(guest)
        if known is not None:
            self._guests[known[1]].discard(guest)
        self.links[guest] = order, account
        self._guests[account].add(guest)
        return before | self.members(guest)

    def head(self, user: int) -> int:
        """Whose history the user's events are part of. In a ring of merges, the lowest id's."""
        path: dict[int, int] = {}
        while user in self.links:
            if user in path:
                return min(list(path)[path[user] :], key=self._users.ids.__getitem__)
            path[user] = len(path)
            user = self.links[user][1]
        return user

    def members(self, user: int) -> set[int]:
        found, waiting = set(), [self.head(user)]
        while waiting:
            member = waiting.pop()
            if member not in found:
                found.add(member)
                waiting += self._guests.get(member, ())
        return found
