"""What the benchmarks share: a warm server, a timer and Markdown tables."""

import os
import platform
import secrets
import time
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from benchmarks.pipelines import CLASSIFIERS, pipeline
from unskew import Client
from unskew.serving import Service
from unskew_store.keys import create_key
from unskew_store.settings import Settings


@contextmanager
def warm_service():
    """Yields a function that gives a client for a new project, which has nothing cached."""
    from unskew.demo_data import generate_loans

    with TemporaryDirectory() as home:
        settings = Settings(home=home, database_url=None, redis_url=None)
        service = Service(settings, "127.0.0.1", 0)

        def new_client():
            return Client(service.url, create_key(service.store, secrets.token_hex(6)))

        with service.in_background():
            client, loans = new_client(), generate_loans(2000, seed=0, biased=True)
            client.explain(client.create_model(loans, "approved", "yes"), loans, "sex=Male")
            client.wait(
                client.import_model(_small_pipeline(loans), loans, "approved", "yes").job_id
            )
            yield new_client


def _small_pipeline(loans):
    return pipeline(CLASSIFIERS["logistic regression"]()).fit(
        loans.drop(columns="approved"), loans["approved"]
    )


def timed_explanation(client, train, test, recipe, options):
    """Seconds from registering the model to holding the result, and the result."""
    train, test = client.upload(train), client.upload(test)
    start = time.perf_counter()
    register = client.import_model if "model" in recipe else client.create_model
    result = client.explain(
        register(train=train, **recipe, device="cpu"), test, **options, device="cpu"
    )
    return time.perf_counter() - start, result


def machine():
    return f"{os.cpu_count()} {platform.machine()} cores with no GPU in use"


def markdown_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
