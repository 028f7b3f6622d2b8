"""Every Redis key, codec and script."""
