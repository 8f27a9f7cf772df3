"""What the engine answers. The API's response bodies hold these same classes."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unskew_engine.options import Basis, ColumnType, Metric, Predicate

Interval = tuple[float, float]


class Result(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class Notice(Result):
    code: str
    message: str


class ColumnProfile(Result):
    name: str
    type: ColumnType
    missing: int


class TableProfile(Result):
    rows: int
    columns: list[ColumnProfile]


class FitResult(Result):
    features: list[str]
    parameters: int
    train_accuracy: float
    warnings: list[Notice]
    provenance: dict[str, Any] = {}


class GroupRates(Result):
    """Rates on all evaluation rows, on the job's basis. A rate with no rows to rest on is null."""

    name: Literal["privileged", "protected", "unknown", "other"]
    """`unknown` rows lack a value that defines the groups. `other` rows are in neither group."""
    text: str
    rows: int
    favorable_rate: float | None = None
    true_positive_rate: float | None = None
    false_positive_rate: float | None = None
    precision: float | None = None


class Measured(Result):
    """What the held-out rows gave, or all evaluation rows with `holdout: 0`."""

    rows: int
    gap_before: float
    gap_after: float
    accuracy_before: float
    accuracy_after: float


class Effect(Result):
    """The outcome of one real retrain."""

    responsibility: float
    """The share of the gap that goes away: 1 - |gap after| / |gap before|."""
    responsibility_interval: Interval
    """95%, from a paired bootstrap of the evaluation rows."""
    confirmed: bool | None
    """The interval is above zero and the gap is more than noise. Null with `holdout: 0`."""
    measured: Measured


class Described(Result):
    pattern: list[Predicate]
    text: str
    rows: int
    support: float


class Explanation(Effect, Described):
    id: str
    interestingness: float
    """Responsibility over support."""
    search_interestingness: float
    """The same on the rows that the search saw. Explanations are ranked by this."""
    estimate: float
    """The responsibility that was estimated without a retrain, on the rows that the search saw."""


class Skipped(Described):
    reason: Literal["accuracy_drop", "undefined_gap"]
    accuracy_drop: float
    """On the evaluation rows outside the pattern that the search saw."""


class GapResult(Result):
    summary: str
    metric: Metric
    basis: Basis
    gap: float
    """The metric for the privileged group minus that for the protected group, on all rows."""
    gap_interval: Interval
    gap_exceeds_noise: bool
    """Whether the gap is beyond what sampling the evaluation and training rows could cause."""
    accuracy: float
    groups: list[GroupRates]
    warnings: list[Notice]
    provenance: dict[str, Any] = {}


class ExplainResult(GapResult):
    explanations: list[Explanation]
    joint_responsibility: float | None
    """From one retrain without the rows of all the explanations."""
    skipped: list[Skipped]
    search_complete: bool
    """False when a work budget stopped the search before it had seen every pattern."""
