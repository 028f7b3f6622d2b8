"""What users send and get: events, items, queries, settings, limits and errors."""
