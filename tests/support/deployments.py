"""Start Unskew as real processes."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil

from tests.support.servers import eventually, free_port, process
from unskew import Client
from unskew_store.keys import create_key
from unskew_store.settings import Settings
from unskew_store.store import Store

UNSKEW = str(Path(sys.executable).with_name("unskew"))


def clean_environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("UNSKEW_")}
    return inherited | {f"UNSKEW_{name.upper()}": str(value) for name, value in settings.items()}


def engines_of(parent):
    """The processes in which a worker or a local service runs jobs."""
    engines = []
    for child in psutil.Process(parent.pid).children():
        with suppress(psutil.NoSuchProcess):
            engines += [child] if "unskew_worker.child" in child.cmdline() else []
    return engines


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

    def has_blob(self, kind, key):
        return (self.settings["home"] / "blobs" / kind / key).exists()

    @property
    def log(self):
        return (self.settings["home"] / "output.log").read_text()

    def start(self, *arguments, **settings):
        log = self.enter_context((self.settings["home"] / "output.log").open("a"))
        environment = clean_environment(**self.settings | settings)
        started = process([UNSKEW, *arguments], env=environment, stdout=log, stderr=log)
        return self.enter_context(started)

    def run(self, *arguments, **settings):
        environment = clean_environment(**self.settings | settings)
        command = [UNSKEW, *map(str, arguments)]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def start_api(self, port=None):
        self.api_process = self.start("serve", "--port", str(port := port or self.port))
        eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success)
        return self.api_process

    def start_worker(self, *arguments, **settings):
        return self.start("worker", *arguments, **settings)

    def new_project(self):
        return Project(self.url, create_key(self.store, secrets.token_hex(6)))
