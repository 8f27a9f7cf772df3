"""Record what a release stores, and what it answers, for `test_released_data.py`.

Install the release in an environment of its own, and run this from the repository's root:
`python -m tests.upgrade.make_fixtures PATH/bin/unskew 0.1.0`. All of the data is generated.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psycopg
import skops.io
from sklearn.linear_model import LogisticRegression

from tests.support.deployments import clean_environment
from tests.support.generated import people
from tests.support.receiver import Receiver
from tests.support.servers import eventually, free_port, postgres_database, process

FIXTURES = Path(__file__).with_name("fixtures")
GROUPS = {"privileged": [{"column": "group", "op": "=", "value": "a"}]}
TARGET = {"label": "y", "favorable": [1]}
FORGET_THE_MACHINE = "UPDATE jobs SET machine = NULL"


def fill(api, receiver):
    def post(path, **request):
        answer = api.post(f"/v1/{path}", **request)
        assert answer.is_success, answer.text
        return answer.json()

    def upload(name, content, **spec):
        form = {"name": name, "spec": json.dumps(spec)}
        return post("datasets", files={"file": content}, data=form)

    def wait(job_id):
        return api.get(f"/v1/jobs/{job_id}", params={"wait": 250})

    def run(**request):
        return wait(post("jobs", json=request)["id"])

    webhook = post("webhooks", json={"url": receiver.url, "events": ["audit.failed"]})
    train, test = people(600, 0, advantage=2), people(600, 1, advantage=2)
    with_sentinel = train.assign(age=train["age"].mask(train.index % 20 == 0, -999))
    upload("train", with_sentinel.to_csv(index=False), missing=["-999"])
    upload("plain", train.to_csv(index=False))
    upload("test", test.to_csv(index=False))
    upload("log", test.assign(weight=test["y"]).to_csv(index=False))
    # Only a file of this size is read by a job.
    wait(upload("large", "a,b\n" + f"1,{'x' * 1000}\n2,y\n" * 25_000)["job_id"])

    post("models", json={"name": "linear", "train_dataset_id": "train@1"} | TARGET)
    numbers = train[["age", "income"]]
    own = LogisticRegression(solver="newton-cholesky").fit(numbers, train["y"])
    spec = json.dumps({"name": "own", "train_dataset_id": "plain@1"} | TARGET)
    post("models/import", files={"file": skops.io.dumps(own)}, data={"spec": spec})

    inputs = {"model_id": "linear@latest", "eval_dataset_id": "test@latest"}
    audit = {"kind": "audit", "sensitive": ["group"]}
    run(kind="explain", k=2, updates=True, **inputs, **GROUPS)
    run(kind="suspects", k=2, **inputs, **GROUPS)
    repair = run(kind="repair", max_accuracy_drop=0.2, **inputs, **GROUPS).json()
    assert repair["result"]["steps"]
    post("models", json={"name": "repaired", "train_dataset_id": "train-repaired@1"} | TARGET)
    run(**audit | inputs | {"model_id": "own@1"})
    schedule = post("schedules", json={"cron": "0 6 * * 1", "job": audit | inputs})
    # Paused, so that it does not fall due while a test compares its runs.
    post(f"schedules/{schedule['id']}/pause")
    for _ in range(2):
        wait(post(f"schedules/{schedule['id']}/run")["id"])
    deliveries = f"/v1/webhooks/{webhook['id']}/deliveries"
    eventually(lambda: {d["state"] for d in api.get(deliveries).json()["items"]} == {"delivered"})
    answers = read_everything(api)

    # Version 0.1.0 stores a result for this that it cannot show, so it comes after the reading.
    log = {"eval_dataset_id": "log@1", "decision_column": "y", "weight_column": "weight"}
    odd = post("jobs", json=audit | log)["id"]
    unreadable = [odd] if wait(odd).is_server_error else []
    return {"answers": answers, "unreadable": unreadable, "secret": webhook["secret"]}


def read_everything(api):
    answers = {}

    def read(path):
        if (answer := api.get(path)).is_success:
            is_json = answer.headers["content-type"] == "application/json"
            answers[path] = answer.json() if is_json else answer.text

    job_parts = ["/report?format=csv", "/plan", "/influence", "/explanations/1/rows?limit=5"]
    parts = {"jobs": job_parts, "schedules": ["/runs"], "webhooks": ["/deliveries"], "models": []}
    for collection, endings in (parts | {"datasets": ["/content"]}).items():
        for item in api.get(f"/v1/{collection}").json()["items"]:
            for ending in ["", *endings]:
                if (item.get("name"), ending) != ("large", "/content"):
                    read(f"/v1/{collection}/{item['id']}{ending}")
    return answers


def record(unskew, database, archive):
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory()))
        url = stack.enter_context(postgres_database()) if database == "postgres" else ""
        environment = clean_environment(home=home, database_url=url, webhook_networks="127.0.0.1")
        port = free_port()
        service = stack.enter_context(
            process([unskew, "serve", f"--port={port}"], env=environment, stderr=subprocess.DEVNULL)
        )
        api = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False)
        eventually(lambda: api.get("/readyz").is_success)
        key = subprocess.check_output([unskew, "keys", "create"], env=environment, text=True)
        api.headers["Authorization"] = f"Bearer {key.strip()}"
        recorded = fill(api, stack.enter_context(Receiver())) | {"key": key.strip()}
        service.terminate()
        service.wait()

        (home / "recorded.json").write_text(json.dumps(recorded))
        shutil.rmtree(home / "blobs/scratch")
        (home / "api_key").unlink(missing_ok=True)
        if url:
            (home / "dump.sql").write_text(dump(url))
        else:
            with closing(sqlite3.connect(home / "unskew.db", isolation_level=None)) as connection:
                connection.executescript(f"{FORGET_THE_MACHINE}; VACUUM")
        with tarfile.open(archive, "w:xz") as packed:
            for path in sorted(home.iterdir()):
                packed.add(path, path.name)


def dump(url):
    """Plain statements, which need no `psql` and suit any version of Postgres."""
    with psycopg.connect(url) as connection:
        connection.execute(FORGET_THE_MACHINE)
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
    lines = subprocess.check_output(command, text=True).splitlines()
    return "\n".join(line for line in lines if not line.startswith(("\\", "--", "SET ")))


if __name__ == "__main__":
    unskew, version = sys.argv[1:]
    FIXTURES.mkdir(exist_ok=True)
    for database in ("sqlite", "postgres"):
        record(unskew, database, FIXTURES / f"{version}-{database}.tar.xz")
