"""The `mlp` model. Its curvature is Gauss-Newton with damping, and is applied matrix-free."""

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.models.base import PLACEBOS, Model, State, nest, nested, placebo_removals
from unskew_engine.models.encoding import identity
from unskew_engine.models.estimators import EstimatingView, Expansion
from unskew_engine.models.layers import Jacobian, linearise, scores_of
from unskew_engine.models.linear import logistic_stand_in
from unskew_engine.models.network_training import Trainer
from unskew_engine.numerics.curvature import MOST_STORED_PARAMETERS, ROWS_PER_CHUNK, IterativeSolver
from unskew_engine.numerics.matrix import Matrix, Precisions
from unskew_engine.numerics.newton import MarginLoss
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet
from unskew_schemas.base import Notice
from unskew_schemas.explain import Estimator

# Per unit of row weight. Training stops short of the optimum in flat directions, and so must we.
DAMPING = 1e-3
MOST_SOLVER_STEPS = 30
# In parameters times steps, and in parameters times distinct rows.
AFFORDABLE_TRAINING = 1e9
MOST_STEERING_WORK = 2e6


class Network:
    description = "mlp"
    reproduction = twin = None
    retrains_in_batches = takes_weights = True

    def __init__(
        self, training: TrainingSet, device: torch.device, state: State | None = None
    ) -> None:
        self.training = training
        self.device = device
        self.trainer = trainer = Trainer(training, device, encoder=None)
        self.parameter_count = size = trainer.parameter_count
        self.affordable_retrains = int(np.clip(AFFORDABLE_TRAINING / size / trainer.steps, 16, 56))
        if state:
            flat = torch.tensor(state["parameters"], device=device)
        else:
            flat = trainer.train(training.weights[None], [trainer.seed])
        self._layers = trainer.layers(flat)

        rows = training.distinct
        scores, jacobian = linearise(self._layers, trainer.activation, trainer.inputs)
        loss = MarginLoss(torch.tensor(rows.favorable, device=device), margin=0)
        slopes, curvatures = loss.derivatives(scores)
        weights = scores.new_tensor(rows.weights[:, None])
        self._damping = DAMPING * float(rows.weights.sum())
        strength = trainer.convention.strength * trainer.penalised().double().T + self._damping
        stored = torch.arange(size, device=device)[-MOST_STORED_PARAMETERS:]
        if state:
            hessian = torch.tensor(state["hessian"], device=device)
        else:
            hessian = _gauss_newton(jacobian, weights * curvatures, strength[stored, 0])
        self._stand_in = logistic_stand_in(training, device, nested("stand_in", state))
        self.state = {"parameters": flat.cpu().numpy(), "hessian": hessian.cpu().numpy()}
        self.state |= nest("stand_in", self._stand_in.state)

        unchanged = Matrix(identity(size), device)
        self.expansion = Expansion(
            rows=rows,
            jacobian=jacobian,
            weights=Precisions(weights),
            slopes=Precisions(slopes),
            curvatures=Precisions(curvatures),
            penalised=unchanged,
            unpenalised=unchanged,
            strength=strength,
            per_row=trainer.convention.per_row,
            penalty_direction=flat.double().T,
            solver=IterativeSolver(jacobian, unchanged, hessian, stored, MOST_SOLVER_STEPS),
            margin=0,
            linearise=self._linearise,
        )

    def view(self, table: Table) -> "NetworkView":
        return NetworkView(self, table)

    def steered_by(self, estimator: Estimator) -> Model:
        work = self.parameter_count * self.training.distinct.table.rows
        return (
            self
            if estimator != "auto" and work <= MOST_STEERING_WORK
            else self._stand_in.steered_by(estimator)
        )

    def notices(self) -> list[Notice]:
        message = (
            f"Estimates and row influence use Gauss-Newton curvature with damping of "
            f"{self._damping:.2g}. Reported effects are real retrains."
        )
        return [Notice(code="damping", message=message)]

    def _linearise(self, table: Table) -> tuple[Tensor, Jacobian]:
        return linearise(self._layers, self.trainer.activation, self.trainer.encode(table))


class NetworkView(EstimatingView):
    def __init__(self, model: Network, table: Table) -> None:
        super().__init__(model.expansion, table)
        self._model = model
        self._table = table
        self._inputs = model.trainer.encode(table)

    def retrain(self, removed: Mask) -> Tensor:
        return self._retrain(removed, [self._model.trainer.seed] * len(removed))

    def reweight(self, factors: Floats) -> Tensor:
        trainings = map(self._model.training.reweighted, factors)
        return torch.cat(list(map(self.retrain_on, trainings)), dim=1)

    def retrain_on(self, training: TrainingSet) -> Tensor:
        original = self._model.trainer
        encoder = None if original.convention.refits_encoding else original.encoder
        trainer = Trainer(training, self._model.device, encoder)
        trained = trainer.train(training.weights[None], [trainer.seed])
        return scores_of(trainer.layers(trained), trainer.activation, trainer.encode(self._table))

    def placebos(self) -> Tensor:
        """Other first weights, and a few random rows removed."""
        seed = self._model.trainer.seed
        removed = placebo_removals(self._model.training, seed)
        seeds = list(range(seed + 1, seed + 1 + PLACEBOS))
        parts = in_parallel(
            lambda part: self._retrain(removed[part], seeds[part]), batches(PLACEBOS, 4)
        )
        return torch.cat(parts, dim=1)

    def _retrain(self, removed: Mask, seeds: list[int]) -> Tensor:
        trainer = self._model.trainer
        trained = trainer.train(self._model.training.weights * ~removed, seeds)
        return scores_of(trainer.layers(trained), trainer.activation, self._inputs)


def _gauss_newton(jacobian: Jacobian, curvatures: Tensor, penalties: Tensor) -> Tensor:
    """Over as many of the last parameters as there are penalties."""
    hessian = penalties.diag()
    for start in range(0, len(curvatures), ROWS_PER_CHUNK):
        rows = slice(start, start + ROWS_PER_CHUNK)
        chunk = jacobian.columns(rows, len(penalties))
        hessian += chunk.T @ (curvatures[rows].float() * chunk)
    return hessian
