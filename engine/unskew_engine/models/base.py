"""The interface of a model family. Searches never ask which family they have."""

from collections.abc import Mapping
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.results import Notice
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet

# What a fit precomputes: parameters, per-row gradients and the Hessian.
State = Mapping[str, NDArray[Any]]


class View(Protocol):
    """A model's scores on fixed rows, now and after its training data changes.

    Scores are log-odds of the favourable outcome, shaped [rows, batch].
    """

    @property
    def scores(self) -> Tensor: ...

    def retrain(self, removed: Mask) -> Tensor:
        """Run the recipe again, once per row of `removed`. NaN where a fit fails."""

    def estimate(self, removed: Tensor) -> Tensor:
        """Like `retrain`, but approximate. `removed` holds weights of distinct training rows."""

    def row_influence(self, score_gradient: Tensor) -> Floats:
        """To first order, how removing each training row moves a function of the scores."""


class Model(Protocol):
    @property
    def training(self) -> TrainingSet: ...

    @property
    def device(self) -> torch.device: ...

    @property
    def state(self) -> State: ...

    @property
    def parameter_count(self) -> int: ...

    def view(self, table: Table) -> View: ...

    def notices(self) -> list[Notice]: ...
