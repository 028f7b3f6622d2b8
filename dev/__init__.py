"""Throwaway real servers for tests and benchmarks. Not shipped in the wheel."""
