"""What a repair can be asked, and the plan that it makes."""

from typing import Annotated, Literal

from pydantic import Field

from unskew_engine.options import Change, GapOptions, Options, Predicates, TableSpec, Text
from unskew_engine.results import Result

Action = Literal["reweight", "remove", "relabel", "update"]
Names = Annotated[list[Text], Field(min_length=1, max_length=2000)]


class RepairOptions(GapOptions):
    target_gap: Annotated[float, Field(ge=0, le=1)] = 0.05
    """The size of gap that is good enough."""
    max_accuracy_drop: Annotated[float, Field(ge=0, le=1)] = 0.02
    """For the whole plan, on all kinds of evaluation rows."""
    actions: Annotated[list[Action], Field(min_length=1, max_length=4)] = ["reweight", "remove"]
    max_steps: Annotated[int, Field(ge=1, le=20)] = 5
    max_rows: Annotated[float, Field(gt=0)] | None = None
    """The most training rows to touch: a count, or a share if it is below 1."""
    max_predicates: Annotated[int, Field(ge=1, le=8)] = 4
    min_support: Annotated[float, Field(ge=0, le=1)] = 0.01
    pattern_columns: Names | None = None
    """What patterns may test. By default every readable column and the label."""
    mutable: Names | None = None
    """What `update` may change. By default every feature that does not define the groups."""


class Step(Options):
    action: Action
    pattern: Predicates
    """Tested on the table as the steps before it left it."""
    factor: Annotated[float, Field(gt=0)] | None = None
    """`reweight` multiplies the rows' weights by this."""
    changes: list[Change] = []
    """For `relabel` and `update`."""

    def __str__(self) -> str:
        where = f"where {' and '.join(map(str, self.pattern))}"
        if self.changes:
            return f"{' and '.join(map(str, self.changes))} {where}"
        return (
            f"remove the rows {where}"
            if self.factor is None
            else f"weight the rows {where} by {self.factor:g}"
        )


class Plan(Result):
    steps: list[Step]
    weight_column: str | None
    """Multiplied by the factors. A table that lacks it gets it, starting from 1."""
    spec: TableSpec
    """How the columns that the steps name were read."""
