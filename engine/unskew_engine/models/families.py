"""Make a model of the family that a recipe names."""

from collections.abc import Callable
from dataclasses import replace

import torch

from unskew_engine.errors import InputError
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.models.base import Model, State
from unskew_engine.models.linear import LinearModel
from unskew_engine.models.network import Network
from unskew_engine.options import Device
from unskew_engine.results import FitResult
from unskew_engine.training import TrainingSet

FAMILIES: dict[str, Callable[[TrainingSet, torch.device, State | None], Model]] = {
    "logistic": LinearModel,
    "svm": LinearModel,
    "mlp": Network,
}
# Below this many cells, starting kernels on a GPU costs more than they save.
FEWEST_CELLS_FOR_GPU = 2_000_000


def make_model(training: TrainingSet, device: torch.device, state: State | None = None) -> Model:
    """Fit the model, or restore it from the state of an earlier fit."""
    return FAMILIES[training.recipe.kind](training, device, state)


def stand_in(training: TrainingSet, device: torch.device) -> Model:
    """A logistic model of the same data. It sees the same causes, and estimates them cheaply."""
    recipe = training.recipe.model_copy(update={"kind": "logistic"})
    return LinearModel(replace(training, recipe=recipe), device)


def describe(model: Model) -> FitResult:
    training = model.training
    rows = training.distinct
    scores = model.view(rows.table).scores.cpu().numpy()[:, 0]
    correct = (scores > cutoff_of(training.recipe.threshold)) == rows.favorable
    return FitResult(
        features=training.features,
        parameters=model.parameter_count,
        train_accuracy=rows.weights[correct].sum() / rows.weights.sum(),
        warnings=training.notices + model.notices(),
        provenance={"device": model.device.type},
    )


def choose_device(device: Device, training: TrainingSet) -> torch.device:
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError('This worker has no GPU. Set device to "auto" or "cpu".', "device")
    if device == "auto":
        is_large = training.table.rows * len(training.features) >= FEWEST_CELLS_FOR_GPU
        device = "cuda" if is_large and torch.cuda.is_available() else "cpu"
    return torch.device(device)
