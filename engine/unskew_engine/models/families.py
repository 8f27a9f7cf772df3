"""Make a model of the family that a recipe names."""

from collections.abc import Callable

import torch

from unskew_engine.errors import InputError
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.models.base import Model, State
from unskew_engine.models.linear import LinearModel
from unskew_engine.models.network import Network
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet
from unskew_schemas.base import Device
from unskew_schemas.models import FitResult


def _tree_ensemble(training: TrainingSet, device: torch.device, state: State | None) -> Model:
    # scikit-learn takes seconds to import, which other families need not wait for.
    from unskew_engine.models.ensembles import tree_ensemble

    return tree_ensemble(training, device, state)


FAMILIES: dict[str, Callable[[TrainingSet, torch.device, State | None], Model]] = {
    "logistic": LinearModel,
    "svm": LinearModel,
    "mlp": Network,
    "gradient_boosting": _tree_ensemble,
    "random_forest": _tree_ensemble,
}
# Below this many cells, starting kernels on a GPU costs more than they save.
FEWEST_CELLS_FOR_GPU = 2_000_000
ROWS_PER_CHUNK = 1 << 17


def make_model(training: TrainingSet, device: torch.device, state: State | None = None) -> Model:
    """Fit the model, or restore it from the state of an earlier fit."""
    return FAMILIES[training.recipe.kind](training, device, state)


def describe(model: Model) -> FitResult:
    training = model.training
    rows = training.distinct
    parts = (slice(at, at + ROWS_PER_CHUNK) for at in range(0, rows.table.rows, ROWS_PER_CHUNK))
    scored = in_parallel(lambda part: model.view(rows.table.take(part)).scores, parts)
    scores = torch.cat(scored).cpu().numpy()[:, 0]
    correct = (scores > cutoff_of(training.recipe.threshold)) == rows.favorable
    return FitResult(
        features=training.features,
        estimator=model.description,
        reproduction=model.reproduction,
        parameters=model.parameter_count,
        train_accuracy=rows.weights[correct].sum() / rows.weights.sum(),
        warnings=model.notices() + training.notices,
        provenance={"device": model.device.type},
    )


def choose_device(device: Device, table: Table) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError('This worker has no GPU. Set device to "auto" or "cpu".', "device")
    if device == "auto":
        is_large = table.rows * len(table.names) >= FEWEST_CELLS_FOR_GPU
        device = "cuda" if is_large and torch.cuda.is_available() else "cpu"
    return torch.device(device)
