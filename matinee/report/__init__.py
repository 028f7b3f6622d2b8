"""A comparison, shown in the terminal or as one HTML page with no script and no network."""
