"""Run one job at a time. Celery calls this in production, and a local loop does otherwise."""

import logging
import threading
import time

from sqlalchemy.exc import OperationalError

from unskew_engine.errors import InputError
from unskew_store import jobs
from unskew_store.records import Job
from unskew_store.store import Store
from unskew_worker.assignment import Assignment
from unskew_worker.engine_process import Crashed, EngineProcess

# How often the lease is renewed, and so how soon progress shows and a cancel is noticed.
HEARTBEAT_SECONDS = 0.25

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, store: Store, engine: EngineProcess) -> None:
        self._store = store
        self._engine = engine
        self.stopping = threading.Event()
        """Set this to hand the running job back to the queue."""

    def run_next_job(self) -> bool:
        """False if no job was ready."""
        job = jobs.claim_next(self._store)
        if job is None:
            return False
        log.info("Running %s job %s, attempt %d", job.kind, job.id, job.attempt)
        try:
            with self._store.blobs.scratch() as scratch:
                self._supervise(job, Assignment(self._store, job, scratch))
        except InputError as error:
            jobs.fail(self._store, job, jobs.failure("invalid_input", error.message, error.field))
        except Crashed:
            self._engine.restart()
            detail = (
                "The job's process died each time. The worker may lack memory, or an imported "
                "model's file may be damaged."
            )
            jobs.retry_after_crash(self._store, job, jobs.failure("crashed", detail))
        except OSError as error:
            log.exception("Storage failed for job %s", job.id)
            detail = f"The job's files could not be read or written: {error.strerror}."
            jobs.retry_after_crash(self._store, job, jobs.failure("storage_failed", detail))
        return True

    def _supervise(self, job: Job, assignment: Assignment) -> None:
        timeout = self._store.settings.job_timeout_seconds
        started = last_beat = time.monotonic()
        share, stage = 0.0, "starting"
        self._engine.send(assignment.task)
        while True:
            match self._engine.receive(HEARTBEAT_SECONDS):
                case None:
                    pass
                case reply if reply.type == "result":
                    return assignment.succeed(reply.body)
                case reply if reply.type == "error":
                    return jobs.fail(self._store, job, jobs.failure(**reply.body))
                case reply:
                    share, stage = reply.body["share"], reply.body["stage"]
            if self.stopping.is_set():
                self._engine.stop()
                return jobs.release(self._store, job)
            if time.monotonic() - started > timeout:
                self._engine.restart()
                detail = f"The job ran past UNSKEW_JOB_TIMEOUT_SECONDS ({timeout:g})."
                return jobs.fail(self._store, job, jobs.failure("timed_out", detail))
            if time.monotonic() - last_beat >= HEARTBEAT_SECONDS:
                last_beat = time.monotonic()
                if not self._still_holds(job, share, stage):
                    return self._engine.restart()

    def _still_holds(self, job: Job, share: float, stage: str) -> bool:
        try:
            return jobs.renew(self._store, job, share, stage)
        except OperationalError:
            # Carry on through an outage. If the lease is lost meanwhile, the result is fenced.
            log.warning("Could not renew the lease of job %s", job.id)
            return True
