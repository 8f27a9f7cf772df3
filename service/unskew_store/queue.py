"""Wake-up calls: "there is work" for workers, and "this job changed" for waiting requests.

The database row is the truth. A lost call only costs time, because everyone also polls.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from redis import Redis, RedisError, SSLConnection

if TYPE_CHECKING:
    from celery import Celery

RUN_NEXT_JOB = "unskew.run_next_job"
QUEUE_PREFIX = "unskew:work:"
CHANGES = "unskew:changes"
SOCKET_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}

log = logging.getLogger(__name__)
Listener = Callable[[str], None]


class LocalQueue:
    """For one process that serves requests and runs jobs."""

    def __init__(self) -> None:
        self.work = threading.Event()
        self._listeners: list[Listener] = []

    def announce_work(self, queue: str, ready: int) -> None:
        self.work.set()

    def announce_change(self, job_id: str) -> None:
        for listener in self._listeners:
            listener(job_id)

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)


class CeleryQueue:
    def __init__(self, redis: Redis) -> None:
        self.celery = _celery_app(redis)
        self._redis = redis

    def announce_work(self, queue: str, ready: int) -> None:
        """Top the queue up to one message for each ready job."""
        from kombu.exceptions import OperationalError

        try:
            # If Redis is down this call fails at once, whereas Celery would retry for seconds.
            for _ in range(ready - int(self._redis.llen(QUEUE_PREFIX + queue))):
                self.celery.send_task(RUN_NEXT_JOB, queue=QUEUE_PREFIX + queue, retry=False)
        except (RedisError, OperationalError) as error:
            log.warning("Could not reach Redis (%s). The sweeper will announce the job.", error)

    def announce_change(self, job_id: str) -> None:
        try:
            self._redis.publish(CHANGES, job_id)
        except RedisError as error:
            log.warning("Could not reach Redis (%s). Waiting requests will poll.", error)

    def listen(self, listener: Listener) -> None:
        threading.Thread(target=self._relay, args=[listener], daemon=True).start()

    def _relay(self, listener: Listener) -> None:
        while True:
            try:
                with self._redis.pubsub(ignore_subscribe_messages=True) as changes:
                    changes.subscribe(CHANGES)
                    while True:
                        if message := changes.get_message(timeout=1):
                            listener(message["data"].decode())
            except RedisError:
                time.sleep(1)


def _celery_app(redis: Redis) -> "Celery":
    # Imported here so that a local start does not pay for it.
    from celery import Celery, signals

    # With a listener here, Celery leaves logging as we set it up.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # `CELERY_*` variables are meant for some other program, and would override our settings.
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]
    app = Celery("unskew", set_as_current=False, fixups=[])
    app.conf.update(
        **_broker_settings(redis),
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=True,
        worker_pool="threads",
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options=SOCKET_TIMEOUTS,
    )
    return app


def _broker_settings(redis: Redis) -> dict[str, Any]:
    """The same connection in Celery's terms. Celery reads a Redis URL by rules of its own."""
    given = redis.connection_pool.connection_kwargs
    login = ":".join(quote(given.get(part) or "", safe="") for part in ("username", "password"))
    database = given.get("db", 0)
    if path := given.get("path"):
        return {"broker_url": f"redis+socket://{login}@{quote(path)}?virtual_host={database}"}
    host = given.get("host", "localhost")
    address = f"{f'[{host}]' if ':' in host else host}:{given.get('port', 6379)}"
    settings: dict[str, Any] = {"broker_url": f"redis://{login}@{address}/{database}"}
    if issubclass(redis.connection_pool.connection_class, SSLConnection):
        tls = {name: value for name, value in given.items() if name.startswith("ssl_")}
        settings["broker_use_ssl"] = {"ssl_cert_reqs": "required"} | tls
    return settings
