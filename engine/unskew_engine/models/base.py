"""The interface of a model family. Searches never ask which family they have."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.options import Estimator
from unskew_engine.results import Notice
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet

# What a fit precomputes: parameters, per-row gradients and the Hessian.
State = Mapping[str, NDArray[Any]]
# Takes rows, which need not be training rows, and whether each has a favourable label.
RowScorer = Callable[[Table, Mask], Floats]


class View(Protocol):
    """A model's scores on fixed rows, now and after its training data changes.

    Scores are log-odds of the favourable outcome, shaped [rows, batch].
    """

    @property
    def scores(self) -> Tensor: ...

    def retrain(self, removed: Mask) -> Tensor:
        """Run the recipe again, once per row of `removed`. NaN where a fit fails."""

    def retrain_on(self, training: TrainingSet) -> Tensor:
        """Run the recipe again on the same rows with changed values."""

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
    def parameter_count(self) -> int: ...

    @property
    def affordable_retrains(self) -> int:
        """How many retrains a search may spend."""

    def can_steer_with(self, estimator: Estimator) -> bool:
        """Whether thousands of its estimates are affordable. If not, a stand-in steers."""

    def view(self, table: Table) -> View: ...

    def notices(self) -> list[Notice]: ...
