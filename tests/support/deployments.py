"""Start Unskew and its servers as real processes, each on a port of its own."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psycopg
from sqlalchemy import make_url

from tests.support.requirements import require
from unskew import Client
from unskew_store.keys import create_key
from unskew_store.settings import Settings
from unskew_store.store import Store

UNSKEW = str(Path(sys.executable).with_name("unskew"))
POSTGRES = os.environ.get("UNSKEW_TEST_POSTGRES", "postgresql://postgres@127.0.0.1/postgres")


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("UNSKEW_")}
    return inherited | {f"UNSKEW_{name.upper()}": str(value) for name, value in settings.items()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(check, seconds=90):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError, ConnectionError):
            if outcome := check():
                return outcome
        time.sleep(0.05)
    raise AssertionError(f"not true within {seconds} s")


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def postgres_database():
    try:
        admin = psycopg.connect(POSTGRES, autocommit=True, connect_timeout=3)
    except psycopg.OperationalError:
        admin = None
    require(admin, "Postgres is not reachable: set UNSKEW_TEST_POSTGRES")
    name = f"unskew_test_{secrets.token_hex(6)}"
    with admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield make_url(POSTGRES).set(database=name).render_as_string(hide_password=False)
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def redis_server():
    require(shutil.which("redis-server"), "redis-server is not installed")
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with process(command, stdout=subprocess.DEVNULL):
        eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
        yield f"redis://127.0.0.1:{port}/0"


class Project(httpx.Client):
    """Raw HTTP with one project's key, and the Python client for the same project."""

    def __init__(self, url, key):
        super().__init__(
            base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=120, trust_env=False
        )
        self.key = key
        self.client = Client(url, key)

    def upload(self, text, **form):
        return self.post("/v1/datasets", files={"file": ("data.csv", text)}, data=form)

    def items(self, collection):
        return self.get(f"/v1/{collection}").json()["items"]


class Deployment(ExitStack):
    def __init__(self, home, **settings):
        super().__init__()
        self.settings = {"home": home} | settings
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._store = None

    def use(self, database, redis):
        self.settings["database_url"] = self.enter_context(database)
        self.settings["redis_url"] = self.enter_context(redis)

    @property
    def store(self):
        if self._store is None:
            self._store = Store(
                Settings(**{"database_url": None, "redis_url": None} | self.settings)
            )
            self.callback(self._store.engine.dispose)
        return self._store

    def start(self, *arguments):
        log = self.enter_context((self.settings["home"] / "output.log").open("a"))
        environment = clean_environment(**self.settings)
        started = process([UNSKEW, *arguments], env=environment, stdout=log, stderr=log)
        return self.enter_context(started)

    def start_api(self, port=None):
        self.api_process = self.start("serve", "--port", str(port := port or self.port))
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success)
        return self.api_process

    def start_worker(self):
        return self.start("worker")

    def new_project(self):
        return Project(self.url, create_key(self.store, secrets.token_hex(6)))
