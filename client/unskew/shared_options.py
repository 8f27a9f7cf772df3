"""Options that several commands take. They arrive in the context's `params`."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Command = Callable[..., None]


def gap_options(
    train: Annotated[
        Path,
        Argument(exists=True, dir_okay=False, help="Training data, such as CSV, xlsx or Parquet."),
    ],
    label: Annotated[str, Option(help="The column that the model predicts.")],
    favorable: Annotated[list[str], Option(help="The good outcome. Repeat for several values.")],
    privileged: Annotated[list[str], Option(help="Such as 'sex=Male'. Repeat to require several.")],
    protected: Annotated[list[str] | None, Option(help="By default everyone else.")] = None,
    metric: Annotated[str | None, Option(help="By default statistical_parity.")] = None,
    basis: Annotated[str | None, Option(help="decision (default) or probability.")] = None,
    holdout: Annotated[
        float | None, Option(help="Share of rows that check effects. By default 0.5.")
    ] = None,
) -> None:
    """Which gap to look at."""


def file_options(
    test: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="Evaluation data. By default 30% of TRAIN."),
    ] = None,
    spec: Annotated[str, Option(help="How to read the files, as JSON.", metavar="JSON")] = "{}",
    model: Annotated[
        Path | None,
        Option(
            exists=True, help="Your own model: skops, XGBoost, LightGBM, safetensors or MLflow."
        ),
    ] = None,
    kind: Annotated[
        str | None, Option(help="logistic (default), svm, mlp, gradient_boosting or random_forest.")
    ] = None,
    params: Annotated[
        str, Option(help='Such as {"C": 0.1} or {"hidden": [10]}.', metavar="JSON")
    ] = "{}",
    features: Annotated[
        list[str] | None, Option("--feature", help="Repeat. By default all columns.")
    ] = None,
    weight_column: Annotated[str | None, Option(help="A column of sample weights.")] = None,
    threshold: Annotated[
        float | None, Option(help="The decision threshold. By default 0.5.")
    ] = None,
    entity_column: Annotated[
        str | None, Option(help="The column that identifies a person. By default a repeated id.")
    ] = None,
    seed: int = 0,
    report: Annotated[
        Path | None, Option(dir_okay=False, help="Also write the report here: HTML, or .csv.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """The data, the model and the output."""


def taking(*groups: Command) -> Callable[[Command], Command]:
    """Give a command the groups' parameters besides its own."""

    def extend(command: Command) -> Command:
        own = signature(command).parameters

        @wraps(command)
        def extended(**arguments: Any) -> None:
            command(**{name: arguments[name] for name in own})

        *first, last = groups
        parameters = [
            each.replace(kind=Parameter.KEYWORD_ONLY)
            for source in (*first, command, last)
            for each in signature(source).parameters.values()
        ]
        extended.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        extended.__annotations__ = {each.name: each.annotation for each in parameters}
        return extended

    return extend
