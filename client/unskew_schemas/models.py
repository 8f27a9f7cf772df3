"""How a model is made or imported, and what its registration found."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, model_validator

from unskew_schemas.base import Notice, Options, Result, Scalar, Seed, Text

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
