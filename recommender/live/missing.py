"""What a process that holds only some users must read from the store before it can answer."""

from dataclasses import dataclass

import numpy as np


class MissingRows(Exception):
    """The similarity rows of these items are needed, and some are not cached."""

    def __init__(self, items: np.ndarray) -> None:
        self.items = items


class MissingPeers(Exception):
    """Users are needed who have many of these `items`, and users who have the `targets`."""

    def __init__(self, items: np.ndarray, targets: np.ndarray) -> None:
        self.items, self.targets = items, targets


@dataclass
class Fetched:
    """Timelines that were read for one query, by user id."""

    askers: dict[str, np.ndarray]
    # For the methods that compare users.
    peers: dict[str, np.ndarray] | None = None
