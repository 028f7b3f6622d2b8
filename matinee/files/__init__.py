"""Ratings and catalogues read from files as people have them, and the export written."""

from matinee.files.events import read_events
from matinee.files.export import EventBatch, format_events
from matinee.files.items import read_items
from matinee.files.options import FileOptions
from matinee.files.scales import StoreScale

__all__ = ["EventBatch", "FileOptions", "StoreScale", "format_events", "read_events", "read_items"]
