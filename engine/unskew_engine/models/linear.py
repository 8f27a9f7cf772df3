"""The linear models: `logistic`, and `svm` with a smooth hinge."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.errors import InputError
from unskew_engine.models.base import State, nest, nested, remaining_weights
from unskew_engine.models.conventions import Convention, LinearPenalties
from unskew_engine.models.encoding import INTERCEPT, Encoder
from unskew_engine.models.estimators import EstimatingView, Expansion
from unskew_engine.numerics.curvature import (
    DirectSolver,
    IterativeSolver,
    Solver,
    is_small,
    stored_hessian,
    stored_parameters,
)
from unskew_engine.numerics.matrix import Matrix, Precisions
from unskew_engine.numerics.newton import MarginLoss, Objective
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet
from unskew_schemas.base import Notice
from unskew_schemas.explain import Estimator

MARGINS = {"logistic": 0.0, "svm": 1.0}
AFFORDABLE_ROWS = 6_000_000
# Past twice these sizes, a sample steers the search, and a larger one does its retrains.
GUIDE_ROWS, TWIN_ROWS = 30_000, 120_000


class LinearModel:
    reproduction = None
    retrains_in_batches = takes_weights = True

    def __init__(
        self,
        training: TrainingSet,
        device: torch.device,
        state: State | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.training = training
        self.device = device
        self.description = training.recipe.kind
        rows = training.distinct
        self.encoder = encoder or Encoder(rows.table, training.features, rows.weights)
        self.parameter_count = self.encoder.size
        self.affordable_retrains = int(np.clip(AFFORDABLE_ROWS // rows.table.rows, 30, 200))
        self.convention = Convention(training.recipe.params, float(rows.weights.sum()))
        self._design = Matrix(self.encoder.design(rows.table), device)
        self._penalised = Matrix(self.encoder.recipe_weights, device)
        self.penalties = LinearPenalties(self.convention, rows.table, self.encoder, self._design)
        margin = MARGINS[training.recipe.kind]
        self._loss = MarginLoss(torch.tensor(rows.favorable, device=device), margin)
        self._weights = torch.tensor(rows.weights[:, None], device=device)
        self._penalty = self.penalties.penalty(self._weights)

        self._saved = state or self._fit()
        self.parameters, slopes, curvatures, hessian = (
            torch.as_tensor(self._saved[name], device=device)
            for name in ("parameters", "slopes", "curvatures", "hessian")
        )
        self.objective = self._objective(hessian)
        self.expansion = Expansion(
            rows=rows,
            jacobian=self._design,
            weights=Precisions(self._weights),
            slopes=Precisions(slopes),
            curvatures=Precisions(curvatures),
            penalised=self._penalised,
            unpenalised=Matrix(self.encoder.from_recipe_weights, device),
            strength=self._penalty.strength,
            per_row=self.convention.per_row,
            penalty_direction=self._penalised.transposed @ (self._penalised @ self.parameters),
            solver=self.objective.solver,
            margin=margin,
            linearise=partial(_linearise, self.encoder, self.parameters),
        )

    def view(self, table: Table) -> "LinearView":
        return LinearView(self, table)

    @cached_property
    def state(self) -> State:
        samples = {"twin": self.twin, "guide": self._guide}
        parts = (nest(name, model.state) for name, model in samples.items() if model)
        return {key: values for part in (self._saved, *parts) for key, values in part.items()}

    @cached_property
    def twin(self) -> "LinearModel | None":
        is_large = self.training.distinct.table.rows > 2 * TWIN_ROWS
        return self._on_sample("twin", TWIN_ROWS) if is_large else None

    def steered_by(self, estimator: Estimator) -> "LinearModel":
        return self.twin.steered_by(estimator) if self.twin else self._guide or self

    def notices(self) -> list[Notice]:
        return self.convention.notices()

    @cached_property
    def _guide(self) -> "LinearModel | None":
        is_needed = self.training.table.rows > 2 * GUIDE_ROWS and not self.twin
        return self._on_sample("guide", GUIDE_ROWS) if is_needed else None

    def _on_sample(self, name: str, rows: int) -> "LinearModel":
        return LinearModel(
            self.training.sample(rows, seed=0), self.device, nested(name, self._saved)
        )

    def _fit(self) -> State:
        rows = self.training.distinct
        start = self._weights.new_zeros(self.encoder.size, 1)
        odds = rows.weights[rows.favorable].sum() / rows.weights[~rows.favorable].sum()
        start[INTERCEPT] = float(np.log(odds))
        objective = self._objective(self._hessian(torch.full_like(self._weights, 0.25)))
        parameters = objective.minimise(start, self._weights, self._penalty)
        if parameters.isnan().any():
            raise InputError("The fit did not converge. Strengthen the penalty.", "params")
        slopes, curvatures = self._loss.derivatives(self._design @ parameters)
        state = {
            "parameters": parameters,
            "slopes": slopes,
            "curvatures": curvatures,
            "hessian": self._hessian(curvatures),
        }
        return {name: tensor.cpu().numpy() for name, tensor in state.items()}

    def _hessian(self, curvatures: Tensor) -> Tensor:
        weighted = self._weights * curvatures
        return stored_hessian(self._design, self._penalised, weighted, self._penalty.strength)

    def _objective(self, hessian: Tensor) -> Objective:
        design, penalised = self._design, self._penalised
        solver: Solver = (
            DirectSolver(design, penalised)
            if is_small(design)
            else IterativeSolver(design, penalised, hessian, stored_parameters(design))
        )
        return Objective(design, penalised, self._loss, solver)


class LinearView(EstimatingView):
    def __init__(self, model: LinearModel, table: Table) -> None:
        super().__init__(model.expansion, table)
        self._model = model
        self._table = table
        # Numbers that are missing only here have no indicator to absorb a retrain's new median.
        self._imputed = [
            feature
            for feature in model.encoder.numbers
            if feature.indicator_scale is None and table[feature.name].missing.any()
        ]
        gaps = np.array([table[feature.name].missing for feature in self._imputed])
        self._gaps = self.scores.new_tensor(gaps.reshape(-1, table.rows).T)

    def retrain(self, removed: Mask) -> Tensor:
        return self.reweight(~removed)

    def reweight(self, factors: Floats | Mask) -> Tensor:
        """One retrain for each row of `factors`, which multiply the training rows' weights."""
        model = self._model
        weights = remaining_weights(model.training, factors, model.device)
        penalty = model.penalties.penalty(weights)
        parameters = model.objective.minimise(model.parameters, weights, penalty)
        shifts = model.penalties.median_shifts(self._imputed, weights)
        imputed_weights = parameters[[feature.slot for feature in self._imputed]]
        return (self._jacobian @ parameters).addmm_(self._gaps, shifts * imputed_weights)

    def retrain_on(self, training: TrainingSet) -> Tensor:
        model = self._model
        encoder = None if model.convention.refits_encoding else model.encoder
        return LinearModel(training, model.device, encoder=encoder).view(self._table).scores

    def placebos(self) -> None:
        return None


def logistic_stand_in(
    training: TrainingSet, device: torch.device, state: State | None = None
) -> LinearModel:
    """A logistic model of the same data. It sees the same causes, and estimates them cheaply."""
    recipe = training.recipe.model_copy(update={"kind": "logistic"})
    return LinearModel(replace(training, recipe=recipe), device, state)


def _linearise(encoder: Encoder, parameters: Tensor, table: Table) -> tuple[Tensor, Matrix]:
    design = Matrix(encoder.design(table), parameters.device)
    return design @ parameters, design
