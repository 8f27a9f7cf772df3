"""What an audit answers."""

from typing import Any, Literal

from unskew_engine.options import Metric, Predicate, Scalar
from unskew_engine.results import (
    CauseChanges,
    ExplainResult,
    Interval,
    Notice,
    Rates,
    Reproduction,
    Result,
)

Verdict = Literal["pass", "fail", "insufficient_evidence"]


class Gap(Result):
    """The reference group's rate minus this group's."""

    value: float
    interval: Interval
    reference: str


class Check(Result):
    """One group against one limit."""

    measure: Literal["impact_ratio"] | Metric
    limit: float
    verdict: Verdict
    against: str | None = None
    """For a failure, the group that shows it most clearly."""
    value: float | None = None
    adjusted_interval: Interval | None = None
    """Widened for the number of comparisons. A failure's lies wholly past the limit."""


class AuditedGroup(Rates):
    """Intervals are 95%. A null has its cause in `undefined`."""

    group: dict[str, Scalar]
    text: str
    pattern: list[Predicate]
    rows: int
    assessed: bool
    """False below `min_group_rows`."""
    is_reference: bool = False
    impact_ratio: float | None = None
    """The favourable rate over the reference group's."""
    impact_ratio_interval: tuple[float, float | None] | None = None
    gaps: dict[Metric, Gap | None] = {}
    undefined: dict[str, str] = {}
    checks: list[Check] = []
    verdict: Verdict | None = None


class Breakdown(Result):
    """The groups of one column, or of one intersection. They are compared with each other."""

    columns: list[str]
    unknown_rows: int
    """In no group, for lack of a value."""
    reference: str | None


class AuditResult(Result):
    verdict: Verdict
    summary: str
    not_assessed: list[str]
    rows: int
    """With a decision, inside the window."""
    lowest_impact_ratio: float | None
    comparisons: int
    accuracy: float | None = None
    groups: list[AuditedGroup]
    breakdowns: list[Breakdown]
    explanation: ExplainResult | None = None
    """Of the worst gap, if a model failed."""
    since_last_run: CauseChanges | None = None
    reproduction: Reproduction | None = None
    warnings: list[Notice]
    provenance: dict[str, Any] = {}
