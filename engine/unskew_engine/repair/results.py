"""What a repair answers."""

from typing import Literal

from unskew_engine.options import Metric
from unskew_engine.repair.options import Plan, Step
from unskew_engine.results import GapResult, Interval, Measured, Result


class Standing(Result):
    """A retrained model on the held-out rows, or on all evaluation rows with `holdout: 0`."""

    gap: float | None
    accuracy: float
    rates: dict[Literal["privileged", "protected"], dict[str, float | None]]
    """Each group's own rates. A gap also closes when the better-off group merely loses."""
    gaps: dict[Metric, float | None]


class RepairStep(Step):
    text: str
    rows: int
    support: float
    is_cause: bool
    """The labels of these rows stand out from those of like rows. Otherwise it only corrects."""
    after: Standing
    """With this step and all before it."""


class RepairResult(GapResult):
    target_gap: float
    target_reached: bool
    """On either part of the evaluation rows, and `gap_after_interval` does not rule it out."""
    gap_after: float
    """`gap` plus its change on the held-out rows."""
    gap_after_interval: Interval
    confirmed: bool | None
    """The held-out rows show that the gap shrinks. Null with `holdout: 0`."""
    measured: Measured
    before: Standing
    steps: list[RepairStep]
    rows_touched: int
    plan: Plan
    weight_column: str | None
    """Of the repaired dataset. Fit with it as `sample_weight`."""
    repaired_dataset_id: str | None = None
    """Null if the plan has no steps."""
