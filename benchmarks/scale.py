"""Wide and long tables, a 1 GB file, start-up, two workers: `python -m benchmarks.scale`."""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.csv

from benchmarks import generated
from benchmarks.harness import markdown_table, measuring, timed_explanation, warm_server
from benchmarks.public_data import ADULT
from tests.support.deployments import UNSKEW, Deployment, clean_environment
from tests.support.generated import people
from tests.support.requests import finished, register
from tests.support.servers import postgres_database, redis_server
from tests.support.truth import jaccard, rows_of

QUESTION = generated.RECIPE, {"privileged": generated.PRIVILEGED}
BATCH_OF_JOBS = 24


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def explained(server, shape):
    train, test = shape.frames()
    with measuring(server) as usage:
        seconds, result = timed_explanation(server.new_project().client, train, test, *QUESTION)
    planted = train.eval(generated.CAUSE).to_numpy()
    overlap = max(
        jaccard(rows_of(each.pattern, train), planted)
        for each in (result.causes + result.explanations)[:3]
    )
    return seconds, f"{usage.gigabytes:.1f} GB; the cause overlaps {overlap:.2f}"


def wide(server):
    question = ADULT.path("train"), ADULT.path("test"), ADULT.recipe(), ADULT.options()
    adult = median(timed_explanation(server.new_project().client, *question)[0] for _ in range(3))
    for name, shape in generated.WIDE.items():
        seconds, note = explained(server, shape)
        yield name, seconds, "`real/adult`", adult, note


def long(server):
    before = "", None
    for rows in (100_000, 1_000_000, 10_000_000):
        seconds, note = explained(server, generated.mixed(rows))
        yield f"{rows:,} distinct rows, 20 mixed columns", seconds, *before, note
        before = "a tenth of the rows", seconds


def registration(server):
    path, rows = (
        server.settings["home"] / "big.csv",
        pa.table(generated.mixed(1_000_000).frames()[0]),
    )
    with pyarrow.csv.CSVWriter(
        path, rows.schema, write_options=pyarrow.csv.WriteOptions(quoting_style="none")
    ) as file:
        while path.stat().st_size < 1e9:
            file.write(rows)
    reading = median(timed(lambda: pyarrow.csv.read_csv(path)) for _ in range(3))
    with measuring(server) as usage:
        server.new_project().client.upload(path)
    yield (
        "Registering a 1 GB CSV",
        usage.seconds,
        "pyarrow reading it",
        reading,
        f"{usage.gigabytes:.1f} GB",
    )


def latency(server):
    api = server.new_project()
    explain = register(api, people(200, 0), people(200, 1))
    audit = {"kind": "audit", "sensitive": ["group"], "decision_column": "y"}
    jobs = {
        "An audit of 200 rows": audit | {"eval_dataset_id": explain["eval_dataset_id"]},
        "One what-if on 200 rows": explain
        | {"patterns": [[{"column": "age", "op": ">", "value": 50}]]},
        "A whole search on 200 rows": explain,
    }
    for name, request in jobs.items():
        times = [
            timed(lambda r=request: finished(api, api.post("/v1/jobs", json=r).json()))
            for _ in range(21)
        ]
        yield f"{name}, submit to result", median(times), "", None, ""


def start(server):
    def run(*arguments, **variables):
        environment = clean_environment() | variables
        return timed(
            lambda: subprocess.run(
                [UNSKEW, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL
            )
        )

    yield "`unskew --help`", median(run("--help") for _ in range(5)), "", None, ""
    question = [
        "--label",
        ADULT.label,
        "--favorable",
        ADULT.favorable,
        "--privileged",
        ADULT.privileged,
    ]
    with TemporaryDirectory() as empty:
        files = ADULT.path("train"), "--test", ADULT.path("test")
        seconds = run("explain", *files, *question, NUMBA_CACHE_DIR=empty)
    yield "`unskew explain` on `real/adult`, no server, compilation included", seconds, "", None, ""


def workers(server):
    with TemporaryDirectory() as home, Deployment(Path(home)) as deployment:
        deployment.use(postgres_database(), redis_server())
        deployment.start_api()
        api = deployment.new_project()
        model = api.client.create_model(ADULT.path("train"), **ADULT.recipe())
        test = api.client.upload(ADULT.path("test"))

        def batch(jobs):
            submitted = [
                api.client.submit("explain", model, test, ADULT.privileged, seed=n)
                for n in range(jobs)
            ]
            return [api.client.wait(job) for job in submitted]

        seconds = []
        for _ in range(2):
            deployment.start_worker("--threads", "1")
            time.sleep(10)
            batch(4)
            seconds.append(timed(lambda: batch(BATCH_OF_JOBS)))
    one, two = seconds
    yield f"{BATCH_OF_JOBS} jobs on one single-threaded worker", one, "two such workers", two, ""


PARTS = {part.__name__: part for part in (latency, start, wide, workers, registration, long)}


def main(names):
    rows = []
    for name in names:
        with warm_server() as server:
            for work, seconds, beside, theirs, note in PARTS[name](server):
                compared = (
                    [f"{beside}, {theirs:.3g}", f"{seconds / theirs:.2f}"] if theirs else ["", ""]
                )
                rows.append([work, f"{seconds:.3g}", *compared, note])
                print(rows[-1], file=sys.stderr)
    print(markdown_table(["Work", "Seconds", "Beside", "Ratio", "Peak memory and result"], rows))


if __name__ == "__main__":
    main(sys.argv[1:] or PARTS)
