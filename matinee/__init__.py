"""The command line, HTTP, file import, settings and wiring."""
