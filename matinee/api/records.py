"""The events and items that a call was given, as JSON records. Dicts need no numpy or Polars."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from matinee.api.arguments import FileKeywords, as_list, is_table, json_lines, scale_of
from matinee.recommender.schema.errors import BadInput
from matinee.recommender.schema.events import DEFAULT_SCALE, EventType, Scale


@dataclass(frozen=True)
class EventLines:
    """`scale` is the one that the ratings are on, if that is known."""

    lines: Iterable[bytes]
    scale: Scale | None = None


class Sources:
    """Items are read at once. Events wait for the store's scale and event types."""

    def __init__(self, events: Any, items: Any, keywords: FileKeywords) -> None:
        self.events, catalogue = as_list(events), as_list(items)
        self.has_table = bool(self.events) and is_table(self.events[0])
        if self.has_table and len(self.events) > 1:
            raise BadInput("give the events as one file or frame, or as dicts")
        item_tables = bool(catalogue) and all(map(is_table, catalogue))
        self._scale, others = scale_of(keywords.get("scale")), keywords.keys() - {"scale"}
        if self.has_table or item_tables or others:
            from matinee.api import tables

            self._options = tables.file_options(keywords)
            if item_tables:
                catalogue = tables.items_in(catalogue, self._options)
            elif not self.has_table:
                raise BadInput(f"`{min(others)}` is for files and frames, not for dicts")
        self.item_lines = json_lines(catalogue)

    def event_lines(
        self, types: Mapping[str, EventType], scale: Scale | None, fixed: bool
    ) -> EventLines:
        """A table's ratings are converted to a fixed scale. With no scale, theirs is inferred."""
        if not self.has_table:
            if fixed and self._scale not in (None, scale):
                raise BadInput(f"the scale is {scale}, and ratings in dicts are not converted")
            return EventLines(json_lines(self.events), self._scale)
        import numpy as np

        from matinee.api.tables import events_in
        from matinee.files import StoreScale
        from matinee.upload import event_lines

        store = StoreScale(scale, fixed) if scale else None
        table = events_in(self.events[0], self._options, types, store)
        target = scale if scale and fixed else table.scale
        # Whole stars get the scale that a new service has, so that half stars can follow.
        if not scale and not self._scale and target == Scale(1, 5):
            table = replace(table, scale=(target := DEFAULT_SCALE))
        rated = not np.isnan(table.rating).all()
        return EventLines(event_lines(table, target), target if rated else None)
