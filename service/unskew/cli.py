"""The `unskew` command. Imports wait until a command needs them, so that it starts quickly."""

import json
import logging
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Find the part of your training data that makes your classifier unfair.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
keys = typer.Typer(help="Manage API keys.", no_args_is_help=True)
app.add_typer(keys, name="keys")

Train = Annotated[
    Path, Argument(exists=True, dir_okay=False, help="Training data: CSV or Parquet.")
]
Test = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="Evaluation data. By default 30% of TRAIN."),
]
Label = Annotated[str, Option(help="The column that the model predicts.")]
Favorable = Annotated[list[str], Option(help="The good outcome. Repeat for several values.")]
Privileged = Annotated[list[str], Option(help="Such as 'sex=Male'. Repeat to require several.")]
Protected = Annotated[list[str] | None, Option(help="By default everyone else.")]
Spec = Annotated[str, Option(help="How to read the files, as JSON.", metavar="JSON")]
ModelFile = Annotated[
    Path | None,
    Option(exists=True, help="Your own model: skops, XGBoost, LightGBM, safetensors or MLflow."),
]
Kind = Annotated[
    str | None, Option(help="logistic (default), svm, mlp, gradient_boosting or random_forest.")
]
Params = Annotated[str, Option(help='Such as {"C": 0.1} or {"hidden": [10]}.', metavar="JSON")]
Features = Annotated[list[str] | None, Option("--feature", help="Repeat. By default all columns.")]
WeightColumn = Annotated[str | None, Option(help="A column of sample weights.")]
Threshold = Annotated[float | None, Option(help="The decision threshold. By default 0.5.")]
Metric = Annotated[str | None, Option(help="By default statistical_parity.")]
Basis = Annotated[str | None, Option(help="decision (default) or probability.")]
Holdout = Annotated[float | None, Option(help="Share of rows that check effects. By default 0.5.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


@app.command()
def demo(
    port: Annotated[int | None, Option(min=0, max=65535, help="By default 8000, if free.")] = None,
    exit: Annotated[bool, Option("--exit", help="Stop after printing the result.")] = False,
) -> None:
    """Start the service and explain a generated loan dataset."""
    from unskew.workflows import run_demo

    run_demo(port, keep_serving=not exit)


@app.command()
def explain(
    context: typer.Context,
    train: Train,
    label: Label,
    favorable: Favorable,
    privileged: Privileged,
    test: Test = None,
    protected: Protected = None,
    spec: Spec = "{}",
    model: ModelFile = None,
    kind: Kind = None,
    params: Params = "{}",
    features: Features = None,
    weight_column: WeightColumn = None,
    threshold: Threshold = None,
    metric: Metric = None,
    basis: Basis = None,
    holdout: Holdout = None,
    seed: int = 0,
    k: Annotated[int | None, Option("-k", "--k", help="How many patterns. By default 5.")] = None,
    max_predicates: Annotated[int | None, Option(help="By default 4.")] = None,
    min_support: Annotated[float | None, Option(help="By default 0.05.")] = None,
    max_support: Annotated[float | None, Option(help="By default 0.3.")] = None,
    max_overlap: Annotated[float | None, Option(help="By default 0.2.")] = None,
    max_accuracy_drop: Annotated[float | None, Option(help="By default 0.02.")] = None,
    use_label: Annotated[bool, Option("--use-label", help="Let patterns test the label.")] = False,
    search: Annotated[str | None, Option(help="auto (default), lattice or tree.")] = None,
    estimator: Annotated[
        str | None, Option(help="first_order, second_order, gradient_step or newton (default).")
    ] = None,
    max_retrains: Annotated[int | None, Option(help="How many candidates to retrain.")] = None,
    patterns: Annotated[
        list[str] | None,
        Option("--pattern", help="Evaluate 'a=1 and b>2', or 'a=1 -> b+=5', and do not search."),
    ] = None,
    updates: Annotated[
        bool, Option("--updates", help="Also find each pattern's best change.")
    ] = False,
    mutable: Annotated[list[str] | None, Option(help="A column that may change. Repeat.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model and find the training rows behind its gap.

    Uses UNSKEW_URL and UNSKEW_API_KEY if they are set, and otherwise needs no server.
    """
    _run_job("explain", context.params)


@app.command()
def suspects(
    context: typer.Context,
    train: Train,
    label: Label,
    favorable: Favorable,
    privileged: Privileged,
    test: Test = None,
    protected: Protected = None,
    spec: Spec = "{}",
    model: ModelFile = None,
    kind: Kind = None,
    params: Params = "{}",
    features: Features = None,
    weight_column: WeightColumn = None,
    threshold: Threshold = None,
    metric: Metric = None,
    basis: Basis = None,
    holdout: Holdout = None,
    seed: int = 0,
    k: Annotated[int | None, Option("-k", "--k", help="How many to report. By default 6.")] = None,
    method: Annotated[str | None, Option(help="kmeans (default) or gaussian_mixture.")] = None,
    clusters: Annotated[int | None, Option(help="How many clusters to form.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model and find clusters of training rows that look poisoned."""
    _run_job("suspects", context.params)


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


def _run_job(kind: str, arguments: dict[str, Any]) -> None:
    """Sort a command's arguments into the model's recipe and the job's options."""
    from unskew.workflows import run_on_files
    from unskew_engine.options import Recipe

    options = {name: value for name, value in arguments.items() if value not in (None, (), [])}
    for name in ("spec", "params"):
        options[name] = _json_object(options[name], f"--{name}")
    train, test = Path(options.pop("train")), options.pop("test", None)
    spec, as_json = options.pop("spec"), options.pop("as_json")
    recipe = {
        name: options.pop(name) for name in [*Recipe.model_fields, "model"] if name in options
    }
    result = run_on_files(kind, train, test and Path(test), spec, recipe, options).result
    assert result

    from unskew.terminal import print_result

    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print_result(result)


def _json_object(text: str, option: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text), dict):
            return parsed
    raise typer.BadParameter("This is not a JSON object.", param_hint=option)


def _log_to_stderr() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    for library in ("alembic", "celery"):
        logging.getLogger(library).setLevel(logging.WARNING)
