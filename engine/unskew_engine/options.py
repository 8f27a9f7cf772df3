"""What a user can ask for. The API's request bodies are these same classes."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

ColumnType = Literal["numeric", "date", "categorical", "text"]
FileFormat = Literal["csv", "xlsx", "parquet", "jsonl"]
DecimalMark = Literal[".", ","]
Metric = Literal[
    "statistical_parity",
    "equal_opportunity",
    "predictive_parity",
    "predictive_equality",
    "equalized_odds",
]
Basis = Literal["decision", "probability"]
Estimator = Literal["auto", "first_order", "second_order", "gradient_step", "newton"]
Device = Literal["auto", "cpu", "cuda"]
Operator = Literal["=", "!=", "<", "<=", ">", ">=", "in", "missing", "present"]
LONGEST_TEXT = 1000
# Postgres cannot store a NUL character in text.
Text = Annotated[str, Field(max_length=LONGEST_TEXT, pattern=r"^[^\x00]*$")]
Scalar = bool | int | float | Text
Seed = Annotated[int, Field(ge=0, lt=2**32)]
LayerSize = Annotated[int, Field(ge=1, le=4096)]
BuiltInKind = Literal["logistic", "svm", "mlp", "gradient_boosting", "random_forest"]
PENALTIES = {"C", "weight_decay"}
TREE_PARAMS = {"n_estimators", "max_depth", "min_samples_leaf", "seed"}
PARAMS_OF_KIND: dict[BuiltInKind, set[str]] = {
    "logistic": PENALTIES,
    "svm": PENALTIES,
    "mlp": PENALTIES | {"hidden", "activation", "steps", "seed"},
    "gradient_boosting": TREE_PARAMS | {"learning_rate"},
    "random_forest": TREE_PARAMS,
}


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class TableSpec(Options):
    """How to read a file, where what is detected is not what you want."""

    types: dict[Text, ColumnType] = {}
    """Column types, for example `categorical` for integer codes."""
    missing: list[Text] = []
    """Cell values that mean missing in every column, besides the empty cell."""
    format: FileFormat | None = None
    encoding: Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,30}$")] | None = None
    """Such as `cp1250`."""
    sheet: Text | None = None
    separator: Annotated[str, Field(pattern=r"^[\t -!#-~]$")] | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    """Whether 01/02/2027 is the first of February."""
    skip_rows: Annotated[int, Field(ge=0, le=1000)] | None = None
    """Lines above the header."""
    columns: Annotated[list[Text], Field(min_length=2)] | None = None
    """Column names, for a CSV file that has no header."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, UnicodeError) as error:
            raise ValueError("there is no such text encoding") from error
        return name


class Predicate(Options):
    """A test on one column. A comparison never matches a missing value."""

    column: Text
    op: Operator
    value: Scalar | Annotated[tuple[Scalar, ...], Field(max_length=1000)] | None = None

    @model_validator(mode="after")
    def _value_suits_operator(self) -> Self:
        if self.op in ("missing", "present"):
            if self.value is not None:
                raise ValueError(f"'{self.op}' takes no value")
        elif self.op == "in":
            if not isinstance(self.value, tuple) or not self.value:
                raise ValueError("'in' takes a list of one or more values")
        elif self.value is None or isinstance(self.value, tuple):
            raise ValueError(f"'{self.op}' takes one value")
        return self

    @property
    def values(self) -> tuple[Scalar, ...]:
        if self.value is None:
            return ()
        return self.value if isinstance(self.value, tuple) else (self.value,)

    def __str__(self) -> str:
        if self.value is None:
            return f"{self.column} is {self.op}"
        values = ", ".join(map(str, self.values))
        return f"{self.column} {self.op} " + (f"({values})" if self.op == "in" else values)


Predicates = Annotated[list[Predicate], Field(min_length=1, max_length=32)]


class ModelParams(Options):
    """`C` and `weight_decay` select different conventions for a linear model or a network."""

    C: Annotated[float, Field(ge=1e-12, le=1e18)] | None = None
    """scikit-learn's: summed loss + |w|²/2C, scaling fitted again on a retrain. The default, 1."""
    weight_decay: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """PyTorch's: mean loss + λ|θ|²/2 over all parameters, encoding fixed on a retrain."""
    hidden: Annotated[list[LayerSize], Field(min_length=1, max_length=16)] | LayerSize | None = None
    """`mlp` only: the sizes of the hidden layers. By default one layer of 10."""
    activation: Literal["tanh", "sigmoid", "relu"] | None = None
    """`mlp` only. By default tanh."""
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """`mlp` only: steps of Adam on 512 rows each. By default 400, or one pass if that is more."""
    seed: Seed | None = None
    """For networks and trees. By default 0."""
    n_estimators: Annotated[int, Field(ge=1, le=5000)] | None = None
    """How many trees. By default 100."""
    max_depth: Annotated[int, Field(ge=1, le=100)] | None = None
    """Of a tree. By default no limit."""
    min_samples_leaf: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """By default 20 for `gradient_boosting` and 5 for `random_forest`."""
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    """`gradient_boosting` only. By default 0.1."""

    @model_validator(mode="after")
    def _one_convention(self) -> Self:
        if self.C is not None and self.weight_decay is not None:
            raise ValueError("give either C or weight_decay, not both")
        return self


class Target(Options):
    """What a model predicts, and from which columns."""

    label: Text
    favorable: Annotated[list[Scalar], Field(min_length=1, max_length=1000)]
    """The label values that are the good outcome."""
    features: Annotated[list[Text], Field(min_length=1, max_length=2000)] | None = None
    """By default every column but the label, the weights, ids and free text."""
    weight_column: Text | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The decision is favourable when the predicted probability is above this."""


class Recipe(Target):
    """How a built-in model is made from its training table."""

    kind: BuiltInKind = "logistic"
    params: ModelParams = ModelParams()

    @model_validator(mode="after")
    def _params_suit_kind(self) -> Self:
        for name in self.params.model_dump(exclude_none=True, exclude=PARAMS_OF_KIND[self.kind]):
            kinds = [repr(kind) for kind, names in PARAMS_OF_KIND.items() if name in names]
            raise ValueError(f"params.{name} applies only to the kind {' or '.join(kinds)}")
        return self


class ImportRecipe(Target):
    """What an uploaded model's file does not say about it."""

    kind: Literal["imported"] = "imported"
    params: dict[Text, JsonValue] = {}
    """Training parameters of a native XGBoost or LightGBM file, or a torch network's recipe."""
    favorable_class: Scalar | None = None
    """The model's own class for the good outcome. By default the training data shows which."""

    def of_stand_in(self, **changes: Any) -> Recipe:
        return Recipe(**self.model_dump(include=set(Target.model_fields)) | changes)


class GapOptions(Options):
    """Which gap to look at, and how to check what is found."""

    privileged: Predicates
    protected: Predicates | None = None
    """By default every other row whose group is known."""
    metric: Metric = "statistical_parity"
    basis: Basis = "decision"
    holdout: Annotated[float, Field(ge=0, le=0.9)] = 0.5
    """The share of evaluation rows that the search never sees and that effects are measured on."""
    seed: Seed = 0


class Change(Options):
    """The same change to every row of a pattern. Give `set` or `shift`."""

    column: Text
    set: Scalar | None = None
    shift: int | float | None = None
    """Added to a number, which stops at the ends of the column's range."""

    @model_validator(mode="after")
    def _one_action(self) -> Self:
        if (self.set is None) == (self.shift is None):
            raise ValueError("give either 'set' or 'shift'")
        return self

    @model_serializer(mode="wrap")
    def _without_the_unused_action(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {name: value for name, value in dump(self).items() if value is not None}

    def __str__(self) -> str:
        if self.shift is None:
            return f"set {self.column} to {self.set}"
        return f"shift {self.column} by {self.shift:+}"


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


class SuspectsOptions(GapOptions):
    k: Annotated[int, Field(ge=1, le=50)] = 6
    """How many clusters to report."""
    method: Literal["kmeans", "gaussian_mixture"] = "kmeans"
    clusters: Annotated[int, Field(ge=2, le=2000)] | None = None
    """How many to form. By default twice the square root of the rows, and 500 at most."""
