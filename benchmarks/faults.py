"""Run jobs while their processes and servers fail: `python -m benchmarks.faults [JOBS FAULTS]`."""

import random
import signal
import socket
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from sqlalchemy import func, select

from tests.support.deployments import Deployment
from tests.support.generated import people
from tests.support.receiver import Receiver
from tests.support.requests import register
from tests.support.servers import OwnPostgres, OwnRedis, eventually
from unskew import UnskewError
from unskew_store.records import Job

LEASE_SECONDS = 2
SECONDS_BETWEEN_FAULTS = 1.5


class Cluster(ExitStack):
    """Postgres, Redis, an API and two workers. Each public method is a fault."""

    def __init__(self, home, seed):
        super().__init__()
        self._random = random.Random(seed)
        self._postgres, self._redis = (
            self.enter_context(OwnPostgres()),
            self.enter_context(OwnRedis()),
        )
        urls = {"database_url": self._postgres.url, "redis_url": self._redis.url}
        settings = {"lease_seconds": LEASE_SECONDS, "webhook_networks": "127.0.0.1"}
        self.deployment = self.enter_context(Deployment(home, **urls, **settings))
        self._workers = [self._start_worker() for _ in range(2)]
        self.deployment.start_api()
        self.api = self.enter_context(self.deployment.new_project())

    def kill_worker(self):
        self._replace_worker(signal.SIGKILL)

    def stop_worker(self):
        self._replace_worker(signal.SIGTERM)

    def freeze_worker(self):
        self._freeze(self._random.choice(self._workers), 1.5 * LEASE_SECONDS)

    def kill_engine(self):
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(self._random.choice(self._workers).pid).children():
                child.kill()

    def kill_api_in_an_upload(self):
        with socket.create_connection(("127.0.0.1", self.deployment.port)) as upload:
            lines = ["POST /v1/datasets HTTP/1.1", "Host: test", "Content-Length: 99000000"]
            lines += [f"Authorization: Bearer {self.api.key}"]
            lines += ["Content-Type: multipart/form-data; boundary=b", "", "--b"]
            lines += ['Content-Disposition: form-data; name="file"; filename="half.csv"', "", ""]
            upload.sendall("\r\n".join(lines).encode() + b"a,b\n" + b"1,2\n" * 2_000_000)
            self.deployment.api_process.kill()
            self.deployment.api_process.wait()
        self.deployment.start_api()

    def freeze_api(self):
        self._freeze(self.deployment.api_process, 1.5)

    def flush_redis(self):
        self.deployment.store.redis.flushall()

    def restart_redis(self):
        self._redis.restart()

    def restart_postgres(self):
        self._postgres.restart()

    def _start_worker(self):
        return self.deployment.start_worker("--threads", "1")

    def _replace_worker(self, how):
        self._workers.pop(self._random.randrange(2)).send_signal(how)
        self._workers.append(self._start_worker())

    def _freeze(self, process, seconds):
        process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        process.send_signal(signal.SIGCONT)


FAULTS = [name for name in vars(Cluster) if not name.startswith("_")]


def submit_until_accepted(api, request, key):
    def attempt():
        answer = api.post("/v1/jobs", json=request, headers={"Idempotency-Key": key})
        assert answer.status_code in (202, 503), answer.text
        return answer.is_success and answer.json()["id"]

    return eventually(attempt)


def findings(job):
    particular = {"provenance": True, "repaired_dataset_id": True, "explanation": {"provenance"}}
    return job.result.model_dump(exclude=particular)


def run(jobs, faults, seed=0):
    """Raises unless every job ends exactly once, with the result that it has without faults."""
    with TemporaryDirectory() as home, Receiver() as receiver, Cluster(Path(home), seed) as cluster:
        api, client = cluster.api, cluster.api.client
        explain = register(api, people(8000, 0), people(4000, 1))
        audit = {name: explain[name] for name in ("model_id", "eval_dataset_id")}
        audit |= {"kind": "audit", "sensitive": ["group"]}
        requests = [explain, explain | {"kind": "repair", "max_accuracy_drop": 0.1}, audit]
        calm = [submit_until_accepted(api, each, each["kind"]) for each in requests]
        expected = {job.kind: findings(job) for job in map(client.wait, calm)}
        earlier = {job.id for job in client.jobs()}
        webhook = client.create_webhook(receiver.url, ["job.succeeded", "job.failed"])

        order = list(islice(cycle(FAULTS), faults))
        random.Random(seed).shuffle(order)
        allowed = threading.Semaphore(0)

        def submit_all():
            return [
                allowed.acquire(timeout=120) and submit_until_accepted(api, request, str(number))
                for number, request in enumerate(islice(cycle(requests), jobs))
            ]

        with ThreadPoolExecutor(1) as submitter:
            submitted = submitter.submit(submit_all)
            for fault in order:
                # A burst before each fault, so that it strikes while jobs are queued and running.
                allowed.release(-(-jobs // faults))
                time.sleep(0.4)
                getattr(cluster, fault)()
                time.sleep(SECONDS_BETWEEN_FAULTS)
            ids = submitted.result()

        def all_ended():
            with suppress(UnskewError):
                listed = [job for job in client.jobs() if job.id not in earlier]
                return all(job.has_ended for job in listed) and listed

        ended = eventually(all_ended, 300)
        assert sorted(job.id for job in ended) == sorted(ids), "a job was lost or repeated"
        for job in (client.job(each.id) for each in ended):
            assert (
                findings(job) == expected[job.kind] if job.result else job.error.code == "crashed"
            )
        endings = Counter(each.payload["data"]["job_id"] for each in client.deliveries(webhook))
        assert endings == Counter(ids), "a job ended twice, or never said so"
        eventually(
            lambda: len({headers["webhook-id"] for _, headers, _ in receiver.received}) == jobs
        )
        repairs = sum(job.kind == "repair" and job.state == "succeeded" for job in ended)
        datasets = list(client.datasets())
        assert len(datasets) == 2 + 1 + repairs, "a dataset is half written, or was made twice"
        assert all(len(client.download(each)) == each.rows for each in datasets)
        with cluster.deployment.store.transaction() as session:
            retried = session.scalar(select(func.count()).where(Job.attempt > 1))
        return Counter(job.state for job in ended), retried


if __name__ == "__main__":
    jobs, faults = map(int, sys.argv[1:] or (200, 36))
    states, retried = run(jobs, faults)
    print(f"{faults} faults. {dict(states)}, {retried} of them after more than one attempt.")
