"""The commands that run a job on files. Their options follow the API's fields."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from unskew.shared_options import file_options, gap_options, taking

EXIT_CODES = {"fail": 10, "insufficient_evidence": 11}


@taking(gap_options, file_options)
def explain(
    context: typer.Context,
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
) -> None:
    """Fit a model and find the training rows behind its gap.

    Uses UNSKEW_URL and UNSKEW_API_KEY if they are set, and otherwise needs no server.
    """
    _run_job("explain", context.params)


@taking(gap_options, file_options)
def suspects(
    context: typer.Context,
    k: Annotated[int | None, Option("-k", "--k", help="How many to report. By default 6.")] = None,
    method: Annotated[str | None, Option(help="kmeans (default) or gaussian_mixture.")] = None,
    clusters: Annotated[int | None, Option(help="How many clusters to form.")] = None,
) -> None:
    """Fit a model and find clusters of training rows that look poisoned."""
    _run_job("suspects", context.params)


@taking(file_options)
def audit(
    context: typer.Context,
    train: Annotated[
        Path,
        Argument(
            exists=True,
            dir_okay=False,
            help="Training data. With --decision-column or --model-id, the data to audit.",
        ),
    ],
    sensitive: Annotated[
        list[str] | None, Option(help="A column, or 'age:25,45' for cut points. Repeat.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        Option(
            "--reference", "--privileged", help="Such as 'sex=Male'. By default the best-treated."
        ),
    ] = None,
    label: Annotated[str | None, Option(help="The column of true outcomes.")] = None,
    favorable: Annotated[list[str] | None, Option(help="The good outcome. Repeat.")] = None,
    favorable_label: Annotated[
        list[str] | None, Option(help="With --decision-column: a good value of the label. Repeat.")
    ] = None,
    decision_column: Annotated[str | None, Option(help="Audit logged decisions.")] = None,
    model_id: Annotated[
        str | None, Option(help="A registered model, such as loans@latest.")
    ] = None,
    limits: Annotated[str, Option(help='By default {"impact_ratio": 0.8}.', metavar="JSON")] = "{}",
    window: Annotated[
        str, Option(help='Such as {"column": "day", "last": "30d"}.', metavar="JSON")
    ] = "{}",
    max_data_age: Annotated[str | None, Option(help="Such as 7d.")] = None,
    min_group_rows: Annotated[int | None, Option(help="By default 30.")] = None,
    intersections: bool = True,
    explain: Annotated[bool, Option(help="Explain the worst gap of a model that fails.")] = True,
) -> None:
    """Compare groups. Exits with 0 for pass, 10 for fail and 11 for insufficient evidence."""
    from unskew.conditions import as_audited_groups

    _run_job("audit", context.params | as_audited_groups(sensitive or [], reference or []))


@taking(gap_options, file_options)
def repair(
    context: typer.Context,
    target_gap: Annotated[float | None, Option(help="By default 0.05.")] = None,
    max_accuracy_drop: Annotated[float | None, Option(help="By default 0.02.")] = None,
    actions: Annotated[
        list[str] | None,
        Option("--action", help="reweight and remove (default), relabel, update. Repeat."),
    ] = None,
    max_steps: Annotated[int | None, Option(help="By default 5.")] = None,
    max_rows: Annotated[float | None, Option(help="To touch: a count, or a share below 1.")] = None,
    mutable: Annotated[list[str] | None, Option(help="A column that may change. Repeat.")] = None,
    pattern_columns: Annotated[
        list[str] | None, Option("--pattern-column", help="One that patterns may test. Repeat.")
    ] = None,
    output: Annotated[
        Path | None, Option(dir_okay=False, help="Write the repaired data here: CSV or .parquet.")
    ] = None,
    plan: Annotated[
        Path | None, Option(dir_okay=False, help="Write the plan here, as JSON.")
    ] = None,
) -> None:
    """Find a few steps on the training data that bring the gap down to a target."""
    _run_job("repair", context.params)


COMMANDS = (explain, audit, repair, suspects)


def _run_job(kind: str, arguments: dict[str, Any]) -> None:
    from unskew.workflows import run_on_files

    for name in arguments.keys() & {"spec", "params", "limits", "window"}:
        arguments[name] = _json_object(arguments[name], f"--{name}")
    as_json = arguments.pop("as_json")
    given = {name: value for name, value in arguments.items() if value not in (None, (), [], {})}
    result = run_on_files(kind, **given).result
    assert result

    from unskew.terminal import print_result

    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        print_result(result)
    raise typer.Exit(EXIT_CODES.get(getattr(result, "verdict", ""), 0))


def _json_object(text: str, option: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(parsed := json.loads(text), dict):
            return parsed
    raise typer.BadParameter("This is not a JSON object.", param_hint=option)
