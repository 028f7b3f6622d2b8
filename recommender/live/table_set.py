"""The arrays behind one `Tables` handle, as Python sees them."""

import numpy as np

from matinee.recommender.live import tables, trends
from matinee.recommender.numeric.arrays import with_room
from matinee.recommender.schema.config import ModelConfig

_NO_TIMES = np.zeros(0, np.int64)


class TableSet:
    """`Tables` describes the arrays. Those that grow are replaced, so keep no reference to one."""

    def __init__(self, config: ModelConfig, dislike_below: np.ndarray) -> None:
        totals = np.zeros(1, tables.TOTALS)
        self.totals = totals[0]
        self.totals["window"], self.totals["row_size"] = config.window, config.row_size
        self.totals["time_unit_ms"] = config.time_unit * 1000
        self.totals["shrinkage"] = config.shrinkage
        self.standing = np.zeros(0, np.int32)
        self.items = np.zeros(0, tables.ITEM)
        self.trends = np.zeros((0, tables.TREND_COLUMNS), np.int64)
        self.unpublished = np.zeros((0, 2), np.float32)
        self._slots = np.zeros(0, np.int32)
        self.sums = np.zeros(0, tables.NEIGHBOUR)
        self._hours = np.zeros(trends.HOURS, np.int32)
        self._days = np.zeros(trends.HOURS // 24 + 1, tables.DAY)
        self.other_times = _NO_TIMES, _NO_TIMES
        fixed = self._hours, self._days, trends.decay_table(), dislike_below, totals
        self.tables = tables.new_tables(*self._growing, *fixed)

    @property
    def _growing(self) -> tuple[np.ndarray, ...]:
        return self.standing, self.items, self.trends, self.unpublished, self._slots, self.sums

    def fit_users(self, count: int) -> None:
        if count > len(self.standing):
            self.standing = with_room(self.standing, count)
            tables.regrow(self.tables, *self._growing)

    def fit_items(self, count: int) -> None:
        if count > len(self.items):
            self.items, self.trends, self.unpublished, self.sums = (
                with_room(array, count)
                for array in (self.items, self.trends, self.unpublished, self.sums)
            )
            self._slots = np.full(len(self.items), -1, np.int32)
            tables.regrow(self.tables, *self._growing)
        self.totals["items"] = count

    def own_times(self) -> tuple[np.ndarray, np.ndarray]:
        """The hours of the newest events that are held here, and the days that have any."""
        other_hours, other_days = self.other_times
        events = self._days["events"] - np.bincount(other_days, minlength=len(self._days))
        days = np.flatnonzero(events)
        hours = (days[:, None] * 24 + np.arange(24)).ravel()
        hours = hours[hours < trends.HOURS]
        np.subtract.at(self._hours, other_hours, 1)
        counts = self._hours[hours]
        np.add.at(self._hours, other_hours, 1)
        newest = np.flatnonzero(counts)[-trends.NEWEST_EVENTS :]
        repeats = counts[newest].clip(max=trends.NEWEST_EVENTS)
        return hours[newest].repeat(repeats)[-trends.NEWEST_EVENTS :], days

    def set_other_times(self, hours: np.ndarray, days: np.ndarray) -> None:
        """Take in the `own_times` of other processes, so that all measure ages alike."""
        totals, events = self.totals, self._days["events"]
        affected = np.concatenate([self.other_times[1], days])
        affected = affected[affected < totals["now"] // 24]
        was_empty = events[affected] == 0
        for sign, (own_hours, own_days) in (-1, self.other_times), (1, (hours, days)):
            np.add.at(self._hours, own_hours, sign)
            np.add.at(events, own_days, sign)
            totals["timed"] += sign * len(own_hours)
            totals["newer"] += sign * np.count_nonzero(own_hours > totals["now"])
        totals["days_changed"] |= (was_empty != (events[affected] == 0)).any()
        self.other_times = hours, days
