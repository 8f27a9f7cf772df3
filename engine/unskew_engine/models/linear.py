"""Linear models: the built-in `logistic`."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.errors import InputError
from unskew_engine.models.base import State
from unskew_engine.models.conventions import Convention
from unskew_engine.models.encoding import INTERCEPT, Encoder
from unskew_engine.numerics.curvature import (
    DirectSolver,
    IterativeSolver,
    Solver,
    is_small,
    stored_hessian,
)
from unskew_engine.numerics.matrix import Matrix, Precisions
from unskew_engine.numerics.newton import MarginLoss, Objective
from unskew_engine.results import Notice
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet


class LinearModel:
    """Row `i` has the gradient `slopes[i] · zᵢ` and the Hessian `curvatures[i] · zᵢzᵢᵀ`."""

    def __init__(
        self, training: TrainingSet, device: torch.device, state: State | None = None
    ) -> None:
        self.training = training
        self.device = device
        rows = training.distinct
        self.encoder = Encoder(rows.table, training.features, rows.weights)
        self.parameter_count = self.encoder.size
        self.design = Matrix(self.encoder.design(rows.table), device)
        means = self.design.transposed.entries @ rows.weights / rows.weights.sum()
        self.penalised = Matrix(self.encoder.recipe_weights(means), device)
        self.convention = Convention(training.recipe.params, rows, self.encoder, self.design)
        self.loss = MarginLoss(torch.tensor(rows.favorable, device=device), margin=0)
        self.weights = Precisions(torch.tensor(rows.weights[:, None], device=device))
        self.penalty = self.convention.penalty(self.weights[torch.float64])

        self.state = state or self._fit()
        self.parameters, slopes, curvatures, self._hessian = (
            torch.tensor(self.state[name], device=device)
            for name in ("parameters", "slopes", "curvatures", "hessian")
        )
        self.slopes, self.curvatures = Precisions(slopes), Precisions(curvatures)
        self.objective = self._objective(self._hessian)

    def view(self, table: Table) -> "LinearView":
        return LinearView(self, table)

    def notices(self) -> list[Notice]:
        return self.convention.notices()

    def newton_step(self, removed: Tensor) -> Tensor:
        """`(H - H_S)⁻¹ g_S`."""
        dtype = removed.dtype
        leaving_penalty = self.convention.per_row * removed.sum(dim=0)
        gradient = self.design.transposed @ (removed * self.slopes[dtype])
        gradient += self.penalty_direction.to(dtype) * leaving_penalty
        curvatures = (self.weights[dtype] - removed).mul_(self.curvatures[dtype])
        penalties = self.penalty.strength.to(dtype) - leaving_penalty
        return self.objective.solver.solve(curvatures, penalties, gradient)

    def inverse_hessian_times(self, vectors: Tensor) -> Tensor:
        curvatures = self.weights[torch.float64] * self.curvatures[torch.float64]
        solver = IterativeSolver(self.design, self.penalised, self._hessian)
        return solver.solve(curvatures, self.penalty.strength, vectors)

    @cached_property
    def penalty_direction(self) -> Tensor:
        return self.penalised.transposed @ (self.penalised @ self.parameters)

    def _fit(self) -> State:
        weights = self.weights[torch.float64]
        rows = self.training.distinct
        start = weights.new_zeros(self.encoder.size, 1)
        odds = rows.weights[rows.favorable].sum() / rows.weights[~rows.favorable].sum()
        start[INTERCEPT] = float(np.log(odds))
        first_hessian = self._stored_hessian(torch.full_like(weights, 0.25))
        parameters = self._objective(first_hessian).minimise(start, weights, self.penalty)
        if parameters.isnan().any():
            raise InputError("The fit did not converge. Strengthen the penalty.", "params")
        slopes, curvatures = self.loss.derivatives(self.design @ parameters)
        state = {
            "parameters": parameters,
            "slopes": slopes,
            "curvatures": curvatures,
            "hessian": self._stored_hessian(curvatures),
        }
        return {name: tensor.cpu().numpy() for name, tensor in state.items()}

    def _stored_hessian(self, curvatures: Tensor) -> Tensor:
        weighted = self.weights[torch.float64] * curvatures
        return stored_hessian(self.design, self.penalised, weighted, self.penalty.strength)

    def _objective(self, hessian: Tensor) -> Objective:
        solver: Solver = (
            DirectSolver(self.design, self.penalised)
            if is_small(self.design)
            else IterativeSolver(self.design, self.penalised, hessian)
        )
        return Objective(self.design, self.penalised, self.loss, solver)


class LinearView:
    def __init__(self, model: LinearModel, table: Table) -> None:
        self._model = model
        self._design = Matrix(model.encoder.design(table), model.device)
        self.scores = self._design @ model.parameters
        # Numbers that are missing only here have no indicator to absorb a retrain's new median.
        self._imputed = [
            feature
            for feature in model.encoder.numbers
            if feature.indicator_scale is None and table[feature.name].missing.any()
        ]
        gaps = np.array([table[feature.name].missing for feature in self._imputed])
        self._gaps = self.scores.new_tensor(gaps.reshape(-1, table.rows).T)

    def retrain(self, removed: Mask) -> Tensor:
        model = self._model
        remaining = model.training.remaining_weights(removed)
        weights = torch.from_numpy(remaining).to(model.device)
        penalty = model.convention.penalty(weights)
        parameters = model.objective.minimise(model.parameters, weights, penalty)
        shifts = model.convention.median_shifts(self._imputed, weights)
        imputed_weights = parameters[[feature.slot for feature in self._imputed]]
        return (self._design @ parameters).addmm_(self._gaps, shifts * imputed_weights)

    def estimate(self, removed: Tensor) -> Tensor:
        step = self._model.newton_step(removed)
        return self._design @ (self._model.parameters.to(step.dtype) + step)

    def row_influence(self, score_gradient: Tensor) -> Floats:
        model = self._model
        direction = model.inverse_hessian_times(self._design.transposed @ score_gradient)
        per_weight = (model.design @ direction) * model.slopes[torch.float64]
        per_weight += model.convention.per_row * (model.penalty_direction * direction).sum()
        training = model.training
        influence: Floats = per_weight.cpu().numpy()[training.distinct.index, 0] * training.weights
        return influence
