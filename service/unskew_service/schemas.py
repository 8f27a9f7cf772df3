"""Request and response bodies. The client uses these too, so FastAPI is not imported here."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import ConfigDict, Field

from unskew_engine.options import (
    BuiltInKind,
    Device,
    ExplainOptions,
    ImportRecipe,
    Options,
    Recipe,
    SuspectsOptions,
    TableSpec,
    Target,
    Text,
)
from unskew_engine.results import (
    ColumnProfile,
    ExplainResult,
    FitResult,
    Notice,
    Reproduction,
    Result,
    SuspectsResult,
    TableProfile,
)
from unskew_service import examples

Item = TypeVar("Item")
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^@/\x00-\x1f]+$")]
JobKind = Literal["read", "fit", "explain", "suspects"]
Reference = Annotated[Text, Field(description="An id, `name@latest` or `name@3`.")]


def _shown_as(example: dict[str, Any]) -> ConfigDict:
    return ConfigDict(json_schema_extra={"examples": [example]})


class FieldError(Result):
    field: str
    message: str


class Failure(Result):
    code: str
    detail: str
    """The cause, and how to fix it."""
    field: str | None = None


class Problem(Failure):
    """An RFC 9457 problem document."""

    model_config = _shown_as(examples.PROBLEM)

    type: str = "about:blank"
    title: str
    status: int
    errors: list[FieldError] = []


class Page(Result, Generic[Item]):
    items: list[Item]
    next_cursor: str | None
    """Pass this as `cursor` for the next page. Null on the last."""


class Resource(Result):
    id: str
    name: str
    version: int
    state: Literal["pending", "ready", "failed"]
    job_id: str | None = None
    """The job that makes it ready."""
    error: Failure | None = None
    created_at: datetime


class Dataset(Resource):
    model_config = _shown_as(examples.DATASET)

    sha256: str
    """Of the uploaded file."""
    spec: TableSpec
    rows: int | None = None
    columns: list[ColumnProfile] = []


class ModelOrigin(Options):
    train_dataset_id: Reference
    name: Name | None = None
    """By default the dataset's name and the kind."""
    device: Device = "auto"


class ModelRequest(Recipe, ModelOrigin):
    model_config = _shown_as(examples.MODEL_REQUEST)


class ImportRequest(ImportRecipe, ModelOrigin):
    pass


class Model(Resource, Target):
    model_config = ConfigDict(extra="ignore") | _shown_as(examples.MODEL)

    kind: BuiltInKind | Literal["imported"] = "logistic"
    params: dict[str, Any] = {}
    train_dataset_id: str
    sha256: str | None = None
    """Of an imported model's file."""
    estimator: str | None = None
    reproduction: Reproduction | None = None
    parameters: int | None = None
    train_accuracy: float | None = None
    warnings: list[Notice] = []


class JobInputs(Options):
    model_id: Reference
    eval_dataset_id: Reference
    device: Device = "auto"


class ExplainRequest(ExplainOptions, JobInputs):
    model_config = _shown_as(examples.EXPLAIN_REQUEST)

    kind: Literal["explain"]


class SuspectsRequest(SuspectsOptions, JobInputs):
    model_config = _shown_as(examples.EXPLAIN_REQUEST | {"kind": "suspects"})

    kind: Literal["suspects"]


JobRequest = Annotated[ExplainRequest | SuspectsRequest, Field(discriminator="kind")]


class Job(Result):
    model_config = _shown_as(examples.JOB)

    id: str
    kind: JobKind
    state: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    """From 0 to 1."""
    stage: str | None = None
    request: dict[str, Any]
    """With defaults filled in, and names resolved to ids."""
    error: Failure | None = None
    result: ExplainResult | SuspectsResult | FitResult | TableProfile | None = None
    created_at: datetime
    started_at: datetime | None = None
    finished_at: datetime | None = None

    @property
    def has_ended(self) -> bool:
        return self.state not in ("queued", "running")


class RowInfluence(Result):
    row: int
    """The position in the training dataset's content, from 0."""
    influence: float
    """To first order, the change in the gap if this row were removed."""


class TrainingRow(Result):
    row: int
    """The position in the training dataset's content, from 0."""
    values: dict[str, int | float | str | None]


class Health(Result):
    status: Literal["ok"] = "ok"
