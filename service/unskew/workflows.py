"""What the commands do, all through the HTTP API."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from unskew.serving import Service
from unskew_engine.errors import InputError
from unskew_store.settings import Settings

# pandas and the client are imported once the engine's process is starting, to overlap with it.
if TYPE_CHECKING:
    from unskew.client import Client
    from unskew_service.schemas import Dataset, Job

TEST_SHARE = 0.3


@contextmanager
def connected() -> Iterator["Client"]:
    """A client for `UNSKEW_URL`, or else for a private service that leaves nothing behind."""
    if os.environ.get("UNSKEW_URL"):
        from unskew.client import Client

        with Client() as client:
            yield client
        return
    with TemporaryDirectory(prefix="unskew-") as home:
        settings = Settings(home=Path(home), database_url=None, redis_url=None)
        with _client_of(Service(settings, "127.0.0.1", 0, "warning")) as client:
            yield client


def run_on_files(
    kind: str,
    train: Path,
    test: Path | None,
    spec: dict[str, Any],
    recipe: dict[str, Any],
    options: dict[str, Any],
) -> "Job":
    if "model" in recipe and not test:
        raise InputError("With --model, give --test: TRAIN must be all that it was trained on.")
    with connected() as client:
        from unskew.terminal import progress_bar

        with progress_bar() as on_progress:
            if test:
                datasets = client.upload(train, **spec), client.upload(test, **spec)
            else:
                datasets = _upload_split(client, train, spec, options.get("seed", 0))
            register = client.import_model if "model" in recipe else client.create_model
            model = register(train=datasets[0], **recipe)
            return client.wait(client.submit(kind, model, datasets[1], **options), on_progress)


def run_demo(port: int | None, keep_serving: bool) -> None:
    settings = Settings(database_url=None, redis_url=None)
    try:
        service = Service(settings, "127.0.0.1", 8000 if port is None else port, "warning")
    except InputError:
        if port is not None:
            raise
        service = Service(settings, "127.0.0.1", 0, "warning")

    from unskew.demo_data import PLANTED_CAUSE, generate_loans
    from unskew.terminal import out, print_result, progress_bar

    out.print(
        "This loan data is generated, and no row is a real person. One cause is planted in the "
        f"training labels: most applicants with {PLANTED_CAUSE} are refused.\n"
    )
    with _client_of(service) as client:
        with progress_bar() as on_progress:
            train = client.upload(generate_loans(12_000, seed=1, biased=True), "demo-loans-train")
            test = client.upload(generate_loans(8_000, seed=2, biased=False), "demo-loans-test")
            model = client.create_model(train, "approved", "yes", name="demo-loans")
            job = client.wait(client.submit("explain", model, test, "sex=Male", k=3), on_progress)
        print_result(job.result)
        print(f"\nAPI docs:  {service.url}/docs\nThis job:  {service.url}/v1/jobs/{job.id}")
        print(f"API key:   in {settings.local_key_file}", flush=True)
        if keep_serving:
            print("Serving until Ctrl-C.", flush=True)
            signal.pause()


@contextmanager
def _client_of(service: Service) -> Iterator["Client"]:
    from unskew.client import Client
    from unskew_store.keys import ensure_local_key

    # Leave through the `with` blocks on SIGTERM too, so that files and the engine are cleaned up.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with service.in_background(), Client(service.url, ensure_local_key(service.store)) as client:
        yield client


def _upload_split(
    client: "Client", path: Path, spec: dict[str, Any], seed: int
) -> tuple["Dataset", "Dataset"]:
    """The service types the whole file first, so that both parts get the same types."""
    whole = client.upload(path, **spec)
    frame = client.download(whole)
    client.delete(whole)
    test = frame.sample(frac=TEST_SHARE, random_state=seed).sort_index()
    types = {column.name: column.type for column in whole.columns}
    return (
        client.upload(frame.drop(test.index), f"{whole.name}-train", types=types),
        client.upload(test, f"{whole.name}-test", types=types),
    )
