"""Bounded queues of work. Each has its own threads, so a slow job delays only its own kind."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from fastapi import HTTPException

Result = TypeVar("Result")


def overloaded(seconds: int = 1) -> HTTPException:
    return HTTPException(503, "the service is busy; try again", {"Retry-After": str(seconds)})


class Lane:
    """For use from the event loop alone."""

    def __init__(self, threads: int, places: int, is_slow: bool = False) -> None:
        self._pool = ThreadPoolExecutor(threads, initializer=_give_way if is_slow else None)
        self._free, self._retry_after = places, 5 if is_slow else 1

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place in the queue, or refuse at once."""
        if not self._free:
            raise overloaded(self._retry_after)
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._pool.submit(work, *arguments))


def _give_way() -> None:
    """Linux gives each thread a priority, which the threads that it starts inherit."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)
