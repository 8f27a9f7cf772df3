"""Hold a job for as long as it is worked on, through downloads and uploads too."""

import logging
import threading
from contextvars import copy_context
from typing import Self

from sqlalchemy.exc import SQLAlchemyError

from unskew_store import dispatch, jobs
from unskew_store.records import Job
from unskew_store.store import Store

# How often the lease is renewed, and so how soon progress shows and a cancel is noticed.
HEARTBEAT_SECONDS = 0.25

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, store: Store, job: Job) -> None:
        self.progress = (0.0, "starting")
        self.is_lost = False
        """The job was cancelled, or given to another worker."""
        self.neighbours = dispatch.running_beside(store, job)
        """Jobs on this machine, this one included."""
        self._store, self._job = store, job
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=copy_context().run, args=[self._renew], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()

    def _renew(self) -> None:
        while not (self.is_lost or self._ended.wait(HEARTBEAT_SECONDS)):
            try:
                self.is_lost = not jobs.renew(self._store, self._job, *self.progress)
                self.neighbours = dispatch.running_beside(self._store, self._job)
            except SQLAlchemyError:
                # Carry on through an outage. If the lease is lost meanwhile, the store ignores the
                # result.
                log.warning("Could not renew the lease")
