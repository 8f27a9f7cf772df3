"""Housekeeping that every worker does in the background. Doing it twice is harmless."""

import logging
import threading
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, select

from unskew_store import dispatch, erasure, jobs
from unskew_store.records import Delivery, IdempotentReply, Job, QueueName, now
from unskew_store.store import Store

SWEEP_SECONDS = 2
IDEMPOTENCY_WINDOW = timedelta(days=7)

log = logging.getLogger(__name__)


def start_sweeper(
    store: Store,
    queues: Sequence[QueueName],
    stopping: threading.Event,
    alive_file: Path | None = None,
) -> threading.Thread:
    def sweep_until_stopped() -> None:
        while not stopping.is_set():
            try:
                dispatch.watch(store, queues)
                sweep(store)
                if alive_file and (store.redis is None or store.redis.ping()):
                    alive_file.touch()
            except Exception as error:
                log.warning("The sweep failed with %s and will run again.", type(error).__name__)
            stopping.wait(SWEEP_SECONDS)

    thread = threading.Thread(target=sweep_until_stopped, name="unskew-sweeper", daemon=True)
    thread.start()
    return thread


def sweep(store: Store) -> None:
    jobs.sweep(store)
    with store.transaction() as session:
        too_old = IdempotentReply.created_at < now() - IDEMPOTENCY_WINDOW
        session.execute(delete(IdempotentReply).where(too_old))
        if days := store.settings.retention_days:
            oldest = now() - timedelta(days)
            expired = select(Job.id).where(Job.finished_at < oldest).limit(500)
            jobs.remove(session, session.scalars(expired).all())
            settled = delete(Delivery).where(Delivery.state != "pending")
            session.execute(settled.where(Delivery.created_at < oldest))
    erasure.erase_unowned(store)
    store.clear_scratch()
