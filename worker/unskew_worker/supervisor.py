"""Run one job at a time. Celery calls this in production, and a local loop does otherwise."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from unskew_engine.errors import InputError
from unskew_store import dispatch, jobs, logs
from unskew_store.records import Job, QueueName
from unskew_store.store import Store
from unskew_worker.assignment import Assignment
from unskew_worker.engine_process import Crashed, EngineProcess
from unskew_worker.lease import HEARTBEAT_SECONDS, Lease

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Containers on one machine have their own host names, and the same boot id.
MACHINE = BOOT_ID.read_text().strip() if BOOT_ID.exists() else socket.gethostname()

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, store: Store, engine: EngineProcess, queues: Sequence[QueueName]) -> None:
        self._store = store
        self._engine = engine
        self._queues = queues
        self.stopping = threading.Event()
        """Set this to hand the running job back to the queue."""

    def run_next_job(self) -> bool:
        """False if no job was ready."""
        job = dispatch.claim_next(self._store, self._queues, MACHINE)
        if job is None:
            return False
        token = logs.job_id.set(job.id)
        try:
            log.info("Job started", extra={"fields": {"kind": job.kind, "attempt": job.attempt}})
            with Lease(self._store, job) as lease:
                self._run(job, lease)
            log.info("Attempt ended")
        finally:
            logs.job_id.reset(token)
        return True

    def _run(self, job: Job, lease: Lease) -> None:
        store = self._store
        try:
            with store.blobs.scratch() as scratch:
                self._supervise(job, Assignment(store, job, scratch), lease)
        except InputError as error:
            self._fail(job, "invalid_input", error.message, error.field)
        except Crashed:
            self._engine.restart()
            detail = (
                "The job's process died each time. The worker may lack memory, or an imported "
                "model's file may be damaged."
            )
            jobs.retry_after_crash(store, job, jobs.failure("crashed", detail))
        except OSError as error:
            log.exception("Storage failed")
            # A store that is restarting gets a moment before the next try.
            self.stopping.wait(1 + job.crashes)
            detail = f"The job's files could not be read or written: {error.strerror}."
            jobs.retry_after_crash(store, job, jobs.failure("storage_failed", detail))

    def _supervise(self, job: Job, assignment: Assignment, lease: Lease) -> None:
        settings, started = self._store.settings, time.monotonic()
        self._engine.send(assignment.task)
        while True:
            self._engine.share_cores(lease.neighbours)
            match self._engine.receive(HEARTBEAT_SECONDS / 2):
                case None:
                    pass
                case reply if reply.type == "result":
                    with assignment.storing(reply.body) as records:
                        return self._through_outage(
                            partial(jobs.succeed, self._store, job, reply.body, records)
                        )
                case reply if reply.type == "error" and reply.body["code"] == "storage_failed":
                    return jobs.retry_after_crash(self._store, job, jobs.failure(**reply.body))
                case reply if reply.type == "error":
                    return self._fail(job, **reply.body)
                case reply:
                    lease.progress = reply.body["share"], reply.body["stage"]
            if self.stopping.is_set():
                self._engine.stop()
                return jobs.release(self._store, job)
            if lease.is_lost:
                return self._engine.abandon()
            if time.monotonic() - started > (limit := settings.job_timeout_seconds):
                self._engine.abandon()
                detail = f"The job ran past UNSKEW_JOB_TIMEOUT_SECONDS ({limit:g})."
                return self._fail(job, "timed_out", detail)
            if (most := settings.job_memory_bytes) and self._engine.memory() > most:
                self._engine.restart()
                detail = f"The job needed more than UNSKEW_JOB_MEMORY_BYTES ({most:,})."
                return self._fail(job, "out_of_memory", detail)

    def _fail(self, job: Job, code: str, detail: str, field: str | None = None) -> None:
        self._through_outage(
            partial(jobs.fail, self._store, job, jobs.failure(code, detail, field))
        )

    def _through_outage(self, end: Callable[[], None]) -> None:
        """Ending a job twice does nothing, so keep trying while the database is away."""
        deadline = time.monotonic() + self._store.settings.lease_seconds
        while True:
            try:
                return end()
            except DBAPIError:
                if time.monotonic() > deadline or self.stopping.wait(HEARTBEAT_SECONDS):
                    raise
