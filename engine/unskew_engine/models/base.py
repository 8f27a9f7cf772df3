"""The interface of a model family. Searches never ask which family they have."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet
from unskew_schemas.base import Notice
from unskew_schemas.explain import Estimator
from unskew_schemas.models import Reproduction

# What a fit precomputes: parameters, per-row gradients and the Hessian.
State = Mapping[str, NDArray[Any]]
# Takes rows, which need not be training rows, and whether each has a favourable label.
RowScorer = Callable[[Table, Mask], Floats]
PLACEBOS = 8
PLACEBO_SHARE = 0.05


class View(Protocol):
    """A model's scores on fixed rows, now and after its training data changes.

    Scores are log-odds of the favourable outcome, shaped [rows, batch].
    """

    @property
    def scores(self) -> Tensor: ...

    @property
    def baseline(self) -> Tensor:
        """After a retrain with nothing changed. Only an uploaded model's can differ."""

    @property
    def estimated(self) -> Tensor:
        """What `estimate` and `influence` start from: `scores`, or a stand-in's."""

    def retrain(self, removed: Mask) -> Tensor:
        """Run the recipe again, once per row of `removed`. NaN where a fit fails."""

    def reweight(self, factors: Floats) -> Tensor:
        """The same, with each training row's weight multiplied. A factor of 0 removes it."""

    def retrain_on(self, training: TrainingSet) -> Tensor:
        """Run the recipe again on changed rows."""

    def placebos(self) -> Tensor | None:
        """Retrains after changes that should not matter. None where training is exact."""

    def estimate(self, removed: Tensor, estimator: Estimator) -> Tensor:
        """Like `retrain`, but approximate. `removed` holds weights of distinct training rows."""

    def influence(self, score_gradient: Tensor) -> RowScorer:
        """To first order, how removing a row of weight 1 moves a function of the scores."""


class Model(Protocol):
    @property
    def training(self) -> TrainingSet: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def state(self) -> State: ...

    @property
    def description(self) -> str: ...

    @property
    def parameter_count(self) -> int | None: ...

    @property
    def reproduction(self) -> Reproduction | None:
        """Of an uploaded model, by a retrain."""

    @property
    def twin(self) -> "Model | None":
        """The same model with far cheaper retrains, perhaps on a sample. A search runs on it."""

    @property
    def retrains_in_batches(self) -> bool: ...

    @property
    def takes_weights(self) -> bool: ...

    @property
    def affordable_retrains(self) -> int:
        """How many retrains a search may spend."""

    def steered_by(self, estimator: Estimator) -> "Model":
        """Itself if thousands of its estimates are affordable, or else a sample or a stand-in."""

    def view(self, table: Table) -> View: ...

    def notices(self) -> list[Notice]: ...


def placebo_removals(training: TrainingSet, seed: int) -> Mask:
    """A few random rows for each placebo."""
    draws = np.random.default_rng([seed, 2]).random((PLACEBOS, training.table.rows))
    return draws < PLACEBO_SHARE


def nest(name: str, state: State) -> dict[str, NDArray[Any]]:
    """A helper model's state, to keep inside another's."""
    return {f"{name}.{key}": values for key, values in state.items()}


def nested(name: str, state: State | None) -> State:
    keys = (key for key in state or {} if key.startswith(f"{name}."))
    return {key.removeprefix(f"{name}."): state[key] for key in keys if state}


def remaining_weights(
    training: TrainingSet, factors: Floats | Mask, device: torch.device
) -> Tensor:
    """For each row of `factors`, a column of the distinct rows' weights. It travels as a batch."""
    weights = (
        torch.as_tensor(factors, device=device).T
        * torch.tensor(training.weights, device=device)[:, None]
    )
    if (distinct := training.distinct.table.rows) == training.table.rows:
        return weights.contiguous()
    index = torch.as_tensor(training.distinct.index, device=device)
    return weights.new_zeros(len(factors), distinct).index_add_(1, index, weights.T).T.contiguous()
