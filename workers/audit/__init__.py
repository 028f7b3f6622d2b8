"""Checking what the processes hold, and what they have written, against the stored profiles.

Each agent checks its own shards, in batches and beside live traffic. So something may only be
waiting its turn: it is at fault if it is still the same once all sent meanwhile has been applied.
"""
