"""What the engine answers. The API's response bodies hold these same classes."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from unskew_engine.options import (
    Basis,
    Change,
    ColumnType,
    DecimalMark,
    FileFormat,
    Metric,
    Predicate,
)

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


class Detected(Result):
    """How the file was read. The `spec` of an upload overrides each of these by its name."""

    format: FileFormat
    gzip: bool = False
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    skip_rows: int | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    empty_rows: int = 0
    """Rows with separators and no values, which were dropped."""


class TableProfile(Result):
    rows: int
    columns: list[ColumnProfile]
    detected: Detected | None = None


class Reproduction(Result):
    """An uploaded model against a retrain of its recipe, on up to 10,000 training rows."""

    match: Literal["exact", "close", "poor"]
    """`close`: they differ no more than two retrains with other seeds do."""
    decision_agreement: float
    mean_difference: float
    """In predicted probability."""


class FitResult(Result):
    features: list[str]
    estimator: str
    reproduction: Reproduction | None
    parameters: int | None
    train_accuracy: float
    warnings: list[Notice]
    provenance: dict[str, Any] = {}


class Rates(Result):
    """With 95% intervals. A rate with no rows to rest on is null."""

    favorable_rate: float | None = None
    favorable_rate_interval: Interval | None = None
    true_positive_rate: float | None = None
    true_positive_rate_interval: Interval | None = None
    false_positive_rate: float | None = None
    false_positive_rate_interval: Interval | None = None
    precision: float | None = None
    precision_interval: Interval | None = None


class GroupRates(Rates):
    """On all evaluation rows, on the job's basis."""

    name: Literal["privileged", "protected", "unknown", "other"]
    """`unknown` rows lack a value that defines the groups. `other` rows are in neither group."""
    text: str
    rows: int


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


class LabelRate(Result):
    """The share of favourable labels among one group's training rows. Null if it has none."""

    group: Literal["privileged", "protected"]
    rows: int
    """Inside the pattern."""
    inside: float | None
    outside: float | None


class Update(Effect):
    """A retrain with the pattern's rows changed and not removed."""

    changes: list[Change]
    text: str
    estimate: float
    """To first order, on the rows that the search saw."""


class Explanation(Effect, Described):
    id: str
    interestingness: float
    """Responsibility over support."""
    search_interestingness: float
    """The same on the rows that the search saw. Explanations are ranked by this."""
    estimate: float
    """The responsibility that was estimated without a retrain, on the rows that the search saw."""
    label_rates: list[LabelRate] = []
    update: Update | None = None


class Skipped(Described):
    reason: Literal["accuracy_drop", "degenerate"]
    """`degenerate`: the retrain has one class, or a constant model, or an undefined gap."""
    accuracy_drop: float | None = None
    """On the evaluation rows outside the pattern that the search saw."""


class Candidate(Described):
    search_responsibility: float
    """From a retrain, on the rows that the search saw. Not checked, so never a finding."""


class Retrains(Result):
    budget: int
    """For candidates. Shortening the wording of the chosen ones can take some more."""
    used: int
    candidates: list[Candidate]
    """All that were retrained, best first, if a stand-in proposed them."""


class GapResult(Result):
    summary: str
    metric: Metric
    basis: Basis
    gap: float
    """The metric for the privileged group minus that for the protected group, on all rows."""
    gap_interval: Interval
    gap_exceeds_noise: bool
    """Whether the gap is beyond what sampling the evaluation and training rows could cause."""
    retraining_noise: float = 0
    """The share of the gap that random training alone can move. Effects count beyond this."""
    reproduction: Reproduction | None = None
    """Null for a built-in model."""
    accuracy: float
    groups: list[GroupRates]
    warnings: list[Notice]
    provenance: dict[str, Any] = {}


class CauseChanges(Result):
    """Confirmed causes, against those of the schedule's last run that looked for any."""

    current: list[Described]
    new: list[str]
    gone: list[str]


class ExplainResult(GapResult):
    explanations: list[Explanation]
    joint_responsibility: float | None
    """From one retrain without the rows of all the explanations."""
    skipped: list[Skipped]
    search_complete: bool
    """False when a work budget stopped the search before it had seen every pattern."""
    retrains: Retrains | None = None
    """Null if nothing was searched."""
    since_last_run: CauseChanges | None = None


class Cluster(Effect):
    id: str
    rows: int
    support: float
    row_ids: list[int]
    favorable_share: float
    """Of its rows' labels."""
    density: float
    """Rows over spread. Injected copies are far denser than real people."""
    estimate: float
    pattern: list[Predicate]
    """The nearest readable pattern. Effects are those of the cluster's own rows."""
    text: str
    pattern_match: float
    """Rows in both the cluster and the pattern, over rows in either."""


class SuspectsResult(GapResult):
    clusters: list[Cluster]
    """Worst first."""
