"""The two ways to run jobs: as a Celery worker, or on a thread beside the API."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import LifoQueue

from unskew_store.queue import QUEUE_PREFIX, RUN_NEXT_JOB, CeleryQueue, LocalQueue
from unskew_store.records import QUEUES
from unskew_store.store import Store
from unskew_worker.engine_process import EngineProcess
from unskew_worker.supervisor import Supervisor
from unskew_worker.sweeper import start_sweeper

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
    """On exit the running job goes back to the queue, for the next start."""
    assert isinstance(store.queue, LocalQueue)
    work = store.queue.work
    # It takes both queues. A job that asks for a GPU fails if this machine has none.
    supervisor = Supervisor(store, engine, QUEUES)

    def run_until_stopped() -> None:
        while not supervisor.stopping.is_set():
            work.clear()
            if not _run_next_job(supervisor):
                work.wait(1)

    runner = threading.Thread(target=run_until_stopped, name="unskew-runner", daemon=True)
    runner.start()
    sweeper = start_sweeper(store, QUEUES, supervisor.stopping)
    try:
        yield
    finally:
        supervisor.stopping.set()
        work.set()
        runner.join()
        sweeper.join()
        engine.stop()


def _run_next_job(supervisor: Supervisor) -> bool:
    try:
        return supervisor.run_next_job()
    except Exception:
        log.exception("A job was interrupted. It runs again when its lease expires.")
        return False
