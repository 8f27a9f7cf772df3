"""Housekeeping that every worker does in the background. Doing it twice is harmless."""

import logging
import threading
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete

from unskew_store import jobs
from unskew_store.records import IdempotentReply, now
from unskew_store.store import Store

SWEEP_SECONDS = 2
IDEMPOTENCY_WINDOW = timedelta(days=7)

log = logging.getLogger(__name__)


def start_sweeper(
    store: Store, stopping: threading.Event, alive_file: Path | None = None
) -> threading.Thread:
    def sweep_until_stopped() -> None:
        while not stopping.wait(SWEEP_SECONDS):
            try:
                _sweep(store)
                if alive_file:
                    alive_file.touch()
            except Exception as error:
                log.warning("The sweep failed and will run again: %s", error)

    thread = threading.Thread(target=sweep_until_stopped, name="unskew-sweeper", daemon=True)
    thread.start()
    return thread


def _sweep(store: Store) -> None:
    jobs.sweep(store)
    store.blobs.clear_scratch(2 * store.settings.job_timeout_seconds + 3600)
    with store.transaction() as session:
        too_old = IdempotentReply.created_at < now() - IDEMPOTENCY_WINDOW
        session.execute(delete(IdempotentReply).where(too_old))
