"""What an API process does between requests: fire schedules, send webhooks, tidy up."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from fastapi.concurrency import run_in_threadpool

from unskew_service.scheduler import fire_due_schedules
from unskew_service.webhook_sender import WebhookSender
from unskew_store.store import Store

PAUSE_SECONDS = 0.5

log = logging.getLogger(__name__)


@asynccontextmanager
async def background_work(store: Store) -> AsyncIterator[None]:
    chores: list[tuple[Callable[[], Awaitable[None]], float]] = [
        (partial(run_in_threadpool, fire_due_schedules, store), PAUSE_SECONDS),
        (WebhookSender(store).send_due, 0.05),
        (partial(run_in_threadpool, store.clear_scratch), 600),
    ]
    tasks = [asyncio.create_task(_repeat(*chore)) for chore in chores]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _repeat(chore: Callable[[], Awaitable[None]], pause: float) -> None:
    while True:
        await asyncio.sleep(pause)
        try:
            await chore()
        except Exception as error:
            log.warning("Background work failed with %s and will run again.", type(error).__name__)
