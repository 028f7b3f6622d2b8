"""The running service: wiring its parts together, and what can be asked of it."""
