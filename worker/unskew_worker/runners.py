"""The two ways to run jobs: as a Celery worker, or on threads beside the API."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import LifoQueue
from typing import NamedTuple

import psutil
from sqlalchemy.exc import SQLAlchemyError

from unskew_store import dispatch
from unskew_store.queue import QUEUE_PREFIX, RUN_NEXT_JOB, CeleryQueue, LocalQueue
from unskew_store.records import QUEUES
from unskew_store.store import Store
from unskew_worker.engine_process import EngineProcess
from unskew_worker.supervisor import Supervisor
from unskew_worker.sweeper import start_sweeper

# Once every running job has taken this long, a waiting job gets an engine of its own. Starting one
# takes about as long.
LONG_JOB_SECONDS = 3
EXTRA_IDLE_SECONDS = 60
POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


def run_celery_worker(
    store: Store, concurrency: int, threads: int | None, alive_file: Path | None, has_gpu: bool
) -> None:
    """Returns after SIGTERM, once the running jobs have ended."""
    assert isinstance(store.queue, CeleryQueue)
    queues = QUEUES if has_gpu else QUEUES[:1]
    idle: LifoQueue[Supervisor] = LifoQueue()
    for _ in range(concurrency):
        idle.put(Supervisor(store, EngineProcess(threads), queues))

    @store.queue.celery.task(name=RUN_NEXT_JOB, shared=False)
    def run_next_job() -> None:
        supervisor = idle.get()
        try:
            _run_next_job(supervisor)
        finally:
            idle.put(supervisor)

    start_sweeper(store, queues, threading.Event(), alive_file)
    names = ",".join(QUEUE_PREFIX + queue for queue in queues)
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    store.queue.celery.worker_main(
        ["--quiet", "worker", f"--concurrency={concurrency}", f"--queues={names}", *quiet]
    )


@contextmanager
def running_jobs_locally(store: Store, engine: EngineProcess) -> Iterator[None]:
    """On exit the running jobs go back to the queue, for the next start."""
    runner = _LocalRunner(store)
    runner.add_slot(engine)
    watcher = threading.Thread(target=runner.add_slots_as_needed, daemon=True)
    watcher.start()
    sweeper = start_sweeper(store, QUEUES, runner.stopping)
    try:
        yield
    finally:
        runner.stopping.set()
        runner.work.set()
        watcher.join()
        for slot in runner.slots:
            slot.thread.join()
        sweeper.join()


class _Slot(NamedTuple):
    supervisor: Supervisor
    engine: EngineProcess
    thread: threading.Thread


class _LocalRunner:
    """Runs jobs one at a time, and adds a slot only while long jobs hold up the others."""

    def __init__(self, store: Store) -> None:
        assert isinstance(store.queue, LocalQueue)
        self._store = store
        self.work = store.queue.work
        self.stopping = threading.Event()
        self.slots: list[_Slot] = []

    def add_slot(self, engine: EngineProcess) -> None:
        # It takes both queues. A job that asks for a GPU fails if this machine has none.
        supervisor = Supervisor(self._store, engine, QUEUES)
        supervisor.stopping = self.stopping
        run = self._run_extra if self.slots else self._run_first
        thread = threading.Thread(target=run, args=[supervisor, engine], daemon=True)
        self.slots.append(_Slot(supervisor, engine, thread))
        thread.start()

    def add_slots_as_needed(self) -> None:
        while not self.stopping.wait(POLL_SECONDS):
            self.slots = [slot for slot in self.slots if slot.thread.is_alive()]
            with suppress(SQLAlchemyError, OSError):
                if self._needs_slot():
                    self.add_slot(EngineProcess())

    def _needs_slot(self) -> bool:
        return (
            len(self.slots) < self._store.settings.max_local_jobs
            and all(map(_has_long_job, self.slots))
            # The next job may be as large as those that run, and they may still grow.
            and psutil.virtual_memory().available > 2 * max(s.engine.memory() for s in self.slots)
            and dispatch.has_ready_job(self._store)
        )

    def _run_first(self, supervisor: Supervisor, engine: EngineProcess) -> None:
        while not self.stopping.is_set():
            self.work.clear()
            if not _run_next_job(supervisor):
                self.work.wait(1)
        engine.stop()

    def _run_extra(self, supervisor: Supervisor, engine: EngineProcess) -> None:
        last_used = time.monotonic()
        while not self.stopping.is_set() and time.monotonic() - last_used < EXTRA_IDLE_SECONDS:
            # The first slot's engine has the last model loaded, so it goes first when it can.
            if _has_long_job(self.slots[0]) and _run_next_job(supervisor):
                last_used = time.monotonic()
            else:
                self.stopping.wait(POLL_SECONDS)
        engine.stop()


def _has_long_job(slot: _Slot) -> bool:
    since = slot.supervisor.working_since
    return since is not None and time.monotonic() - since > LONG_JOB_SECONDS


def _run_next_job(supervisor: Supervisor) -> bool:
    try:
        return supervisor.run_next_job()
    except Exception:
        log.exception("A job was interrupted. It runs again when its lease expires.")
        return False
