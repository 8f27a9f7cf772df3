"""The options and the result of `explain`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew_schemas import examples
from unskew_schemas.base import JobInputs, Options, Result, Text
from unskew_schemas.examples import shown_as
from unskew_schemas.gaps import Effect, GapOptions, GapResult
from unskew_schemas.patterns import Change, Described, Predicates

Estimator = Literal["auto", "first_order", "second_order", "gradient_step", "newton"]


class WhatIf(Options):
    """A pattern to evaluate, and optionally a change to its rows."""

    pattern: Predicates
    changes: Annotated[list[Change], Field(max_length=32)] = []


def _as_what_if(given: object) -> object:
    return {"pattern": given} if isinstance(given, list | tuple) else given


GivenPattern = Annotated[
    WhatIf, BeforeValidator(_as_what_if, json_schema_input_type=WhatIf | Predicates)
]


class ExplainOptions(GapOptions):
    k: Annotated[int, Field(ge=1, le=50)] = 5
    max_predicates: Annotated[int, Field(ge=1, le=8)] = 4
    """The most conditions in a pattern. A range counts as one."""
    min_support: Annotated[float, Field(ge=0, le=1)] = 0.05
    max_support: Annotated[float, Field(gt=0, le=1)] = 0.30
    max_overlap: Annotated[float, Field(ge=0, le=1)] = 0.20
    """The largest share of a pattern's rows that may lie inside one better pattern."""
    max_accuracy_drop: Annotated[float, Field(ge=0, le=1)] = 0.02
    """The most accuracy that a removal may cost on the evaluation rows outside the pattern."""
    use_label: bool = False
    """Whether patterns may test the label."""
    search: Literal["auto", "lattice", "tree"] = "auto"
    estimator: Estimator = "auto"
    """What steers the search and gives `estimate`. `auto` is the Newton step."""
    max_retrains: Annotated[int, Field(ge=4, le=5000)] | None = None
    """How many candidates the search may retrain. By default what the model's family affords."""
    patterns: Annotated[list[GivenPattern], Field(min_length=1, max_length=200)] | None = None
    """If given, these are evaluated in this order, and nothing is searched or filtered."""
    updates: bool = False
    """Whether to find each pattern's best change of one or two columns."""
    mutable: Annotated[list[Text], Field(min_length=1, max_length=2000)] | None = None
    """What updates may change. By default every feature that does not define the groups."""

    @model_validator(mode="after")
    def _support_range_is_not_empty(self) -> Self:
        if self.min_support > self.max_support:
            raise ValueError("min_support must not be above max_support")
        return self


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
    """All that were retrained, best first, if a surrogate proposed them."""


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


class ExplainRequest(ExplainOptions, JobInputs):
    model_config = shown_as(examples.EXPLAIN_REQUEST)

    kind: Literal["explain"]
