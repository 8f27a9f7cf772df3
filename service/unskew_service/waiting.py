"""Let requests sleep until a job changes, without holding a thread or a connection."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


class Waiters:
    def __init__(self) -> None:
        self._waiting: set[tuple[str, asyncio.AbstractEventLoop, asyncio.Event]] = set()

    def wake(self, job_id: str) -> None:
        """Safe to call from any thread."""
        for awaited, loop, changed in self._waiting.copy():
            if awaited == job_id:
                loop.call_soon_threadsafe(changed.set)

    @contextmanager
    def watching(self, job_id: str) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        waiter = (job_id, asyncio.get_running_loop(), changed)
        self._waiting.add(waiter)
        try:
            yield changed
        finally:
            self._waiting.remove(waiter)
