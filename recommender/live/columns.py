"""Standing events read out of the tables in bulk."""

import numpy as np

from matinee.recommender.live.tables import RECORD, Tables
from matinee.recommender.numeric.jit import kernel


@kernel
def events_of_users(tables: Tables, users: np.ndarray) -> np.ndarray:
    """Their timelines, end to end."""
    size = 0
    for user in users:
        size += tables.standing[user]
    events = np.empty(size, RECORD)
    size = 0
    for user in users:
        line = tables.profiles[user]
        for index in range(tables.standing[user]):
            events[size] = line[index]
            size += 1
    return events


@kernel
def latest(tables: Tables, users: np.ndarray) -> np.ndarray:
    """For each user, the time of their newest record and the latest time that one was sent."""
    times = np.zeros((len(users), 2), np.int64)
    for index in range(len(users)):
        for record in tables.profiles[users[index]]:
            times[index, 0] = max(times[index, 0], record.time)
            times[index, 1] = max(times[index, 1], record.recorded)
    return times
