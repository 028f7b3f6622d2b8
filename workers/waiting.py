"""Waiting for other tasks and other processes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from matinee.recommender.schema.errors import MatineeError, Unavailable

T = TypeVar("T")

_ANSWER_SECONDS = 2


class Signal:
    """Wakes one task. Setting it many times before that task looks counts as once."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.set = self._event.set

    async def wait(self, seconds: float | None = None) -> None:
        timer = (
            None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.set)
        )
        await self._event.wait()
        self._event.clear()
        if timer:
            timer.cancel()


async def if_answered(question: Awaitable[T]) -> T | None:
    """None from a server that is down or frozen, which is when monitoring matters most."""
    try:
        return await asyncio.wait_for(question, _ANSWER_SECONDS)
    except (MatineeError, TimeoutError):
        return None


async def until(condition: Callable[[], Awaitable[bool]], seconds: float, failure: str) -> None:
    """Poll often at first and less often later, so that a wait overshoots by about a tenth."""
    started = time.monotonic()
    while not await condition():
        waited = time.monotonic() - started
        if waited > seconds:
            raise Unavailable(failure)
        await asyncio.sleep(min(0.002 + waited / 10, 0.2))
