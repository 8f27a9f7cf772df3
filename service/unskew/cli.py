"""The `unskew` command. Imports wait until a command needs them, so that it starts quickly."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from unskew import job_commands

app = typer.Typer(
    help="Find the part of your training data that makes your classifier unfair.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
app.add_typer(keys, name="keys")


@app.command()
def demo(
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 8000, if free.")] = None,
    exit: Annotated[bool, Option("--exit", help="Stop after printing the result.")] = False,
) -> None:
    """Start the service and explain a generated loan dataset."""
    from unskew.workflows import run_demo

    run_demo(port, keep_serving=not exit)


for command in job_commands.COMMANDS:
    app.command()(command)


@app.command()
def serve(host: str = "127.0.0.1", port: Annotated[int, Option(min=0, max=65535)] = 8000) -> None:
    """Run the API. Without UNSKEW_REDIS_URL it also runs the jobs."""
    from unskew.serving import Service
    from unskew_store.settings import Settings

    _log_to_stderr()
    settings = Settings()
    service = Service(settings, host, port, "info")
    logging.info("Serving on %s, with API docs at %s/docs", service.url, service.url)
    if not settings.database_url:
        from unskew_store.keys import ensure_local_key

        ensure_local_key(service.store)
        logging.info("The local API key is in %s", settings.local_key_file)
    service.run()


@app.command()
def worker(
    concurrency: Annotated[int, Option(min=1, help="Jobs to run at once.")] = 1,
    threads: Annotated[int | None, Option(min=1, help="Per job. By default all cores.")] = None,
    alive_file: Annotated[Path | None, Option(help="Touched while the worker is healthy.")] = None,
) -> None:
    """Run a Celery worker, on UNSKEW_DATABASE_URL and UNSKEW_REDIS_URL."""
    from unskew_engine.errors import InputError
    from unskew_store.settings import Settings
    from unskew_store.store import Store
    from unskew_worker.runners import run_celery_worker

    settings = Settings()
    if not settings.redis_url:
        raise InputError("Set UNSKEW_REDIS_URL. Without it, `unskew serve` runs the jobs itself.")
    _log_to_stderr()
    run_celery_worker(Store(settings), concurrency, threads, alive_file)


@app.command()
def migrate() -> None:
    """Bring the database up to date. Every other command does this too when it starts."""
    from unskew_store.settings import Settings
    from unskew_store.store import Store

    Store(Settings())


@keys.command("create")
def create_key(project: Annotated[str, Option(help="Made if it is new.")] = "default") -> None:
    """Print a new API key. It cannot be shown again."""
    from unskew_store import keys
    from unskew_store.settings import Settings
    from unskew_store.store import Store

    print(keys.create_key(Store(Settings()), project))


def main() -> None:
    try:
        app()
    except Exception as error:
        from unskew.terminal import describe_error

        if (message := describe_error(error)) is None:
            raise
        sys.exit(f"Error: {message}")


def _log_to_stderr() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for library in ("alembic", "celery"):
        logging.getLogger(library).setLevel(logging.WARNING)
