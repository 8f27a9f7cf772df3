"""Postgres, Redis and S3 for the tests. Those that a test may kill are on ports of their own."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psycopg
from sqlalchemy import make_url

from tests.support.requirements import require

POSTGRES = os.environ.get("UNSKEW_TEST_POSTGRES", "postgresql://postgres@127.0.0.1/postgres")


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
def pgbouncer(database_url):
    """Pools by transaction, on one connection and with no help for prepared statements."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    require(program, "PgBouncer is not installed")
    url, port = make_url(database_url), free_port()
    server = f"host={url.host} port={url.port or 5432} user={url.username}"
    server += f" password={url.password}" if url.password else ""
    lines = ["[databases]", f"{url.database} = {server}", "[pgbouncer]", "auth_type = any"]
    lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir ="]
    lines += ["pool_mode = transaction", "default_pool_size = 1"]
    with TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (config := Path(folder, "pgbouncer.ini")).write_text("\n".join(lines))
        # PgBouncer refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        with process([program, config], user=user, stderr=subprocess.DEVNULL):
            eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
            yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


def certificate(folder, name, valid_for="IP:127.0.0.1"):
    """A certificate that is its own authority, and its key."""
    require(shutil.which("openssl"), "openssl is not installed")
    files = folder / f"{name}.crt", folder / f"{name}.key"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={name}"]
    command += ["-addext", f"subjectAltName={valid_for}", "-out", files[0], "-keyout", files[1]]
    command += ["-addext", "keyUsage=digitalSignature,keyCertSign"]
    subprocess.run(command, check=True, capture_output=True)
    return files


class OwnRedis(ExitStack):
    def __init__(self, *options):
        super().__init__()
        self._options = list(map(str, options))

    def __enter__(self):
        require(shutil.which("redis-server"), "redis-server is not installed")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._start()
        return self

    def restart(self):
        self.close()
        self._start()

    def _start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.enter_context(process(command + self._options, stdout=subprocess.DEVNULL))
        eventually(lambda: socket.create_connection(("127.0.0.1", self.port))).close()


@contextmanager
def redis_server():
    with OwnRedis() as server:
        yield server.url


class OwnPostgres(ExitStack):
    def __enter__(self):
        debian = Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")
        found = shutil.which("pg_ctl") or max(debian, default=None)
        require(found, "pg_ctl is not installed")
        self._program, self._folder = found, self.enter_context(TemporaryDirectory())
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        port = free_port()
        self._options = f"-p {port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self.url = f"postgresql://postgres@127.0.0.1:{port}/postgres"
        self._control("initdb", "-o", "--username postgres --auth trust --no-sync -E UTF8")
        self._control("start", "-o", self._options)
        self.callback(self._control, "stop", "-m", "immediate")
        return self

    def restart(self):
        """Without a clean shutdown, so that it has to recover."""
        self._control("restart", "-m", "immediate", "-o", self._options)

    def _control(self, *arguments):
        command = [
            self._program,
            "-D",
            f"{self._folder}/data",
            "-l",
            f"{self._folder}/log",
            *arguments,
        ]
        subprocess.run(
            command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL
        )


@contextmanager
def s3_server():
    """SeaweedFS with one bucket. Yields the variables that lead to it, and its process."""
    require(shutil.which("weed"), "SeaweedFS is not installed")
    roles = ("master", "volume", "filer", "s3")
    ports = {f"{role}.port{kind}": free_port() for role in roles for kind in ("", ".grpc")}
    secret, address = secrets.token_hex(8), f"127.0.0.1:{ports['s3.port']}"
    with TemporaryDirectory() as folder:
        user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": secret}]}
        Path(folder, "s3.json").write_text(
            json.dumps({"identities": [user | {"actions": ["Admin"]}]})
        )
        command = ["weed", "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-dir=.", "-s3"]
        command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-master.telemetry=false"]
        command += [
            "-master.volumeSizeLimitMB=64",
            "-master.peers=none",
            "-master.electionTimeout=200ms",
            "-master.heartbeatInterval=50ms",
        ]
        command += [f"-{name}={port}" for name, port in ports.items()]
        with process(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            bucket = f"http://127.0.0.1:{ports['filer.port']}/buckets/unskew/"
            eventually(lambda: httpx.post(bucket, trust_env=False).is_success)
            eventually(lambda: httpx.get(f"http://{address}/healthz", trust_env=False).is_success)
            variables = {
                "AWS_ENDPOINT": f"http://{address}",
                "AWS_REGION": "us-east-1",
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": secret,
            }
            yield variables, server
