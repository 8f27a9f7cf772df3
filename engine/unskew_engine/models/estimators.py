"""Estimate a removal without retraining, for any model whose loss has two derivatives."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.models.base import RowScorer
from unskew_engine.numerics.curvature import TINY, Operator, Solver
from unskew_engine.numerics.matrix import LinearMap, Matrix, Precisions
from unskew_engine.numerics.newton import MarginLoss
from unskew_engine.tables.table import Table
from unskew_engine.training import DistinctRows
from unskew_schemas.explain import Estimator

ROWS_PER_CHUNK = 1 << 16


@dataclass(frozen=True)
class Expansion:
    """The training loss around a fit.

    With `jᵢ` a row of the Jacobian, row `i` has the gradient `slopes[i]·jᵢ` and the Hessian
    `curvatures[i]·jᵢjᵢᵀ`. That is exact for a linear model, and Gauss-Newton for a network.
    """

    rows: DistinctRows
    jacobian: LinearMap
    weights: Precisions
    slopes: Precisions
    curvatures: Precisions
    penalised: Matrix
    """Maps parameters to the recipe's weights."""
    unpenalised: Matrix
    """Its inverse."""
    strength: Tensor
    per_row: float
    penalty_direction: Tensor
    solver: Solver
    margin: float
    linearise: Callable[[Table], tuple[Tensor, LinearMap]]
    """The scores and the Jacobian of any rows."""

    def step(self, removed: Tensor, estimator: Estimator) -> Tensor:
        """The change in parameters, for each column of removed row weights."""
        return ESTIMATORS[estimator](Removal(self, removed))

    def inverse_hessian(self, dtype: torch.dtype) -> Operator:
        curvatures = self.weights[dtype] * self.curvatures[dtype]
        return self.solver.inverse(curvatures, self.strength.to(dtype))


class Removal:
    """Sums over a set `S` of rows. Under `weight_decay` each row takes some penalty with it."""

    def __init__(self, expansion: Expansion, removed: Tensor) -> None:
        self.expansion = expansion
        self.dtype = dtype = removed.dtype
        self._removed = removed
        counted = removed if expansion.per_row else removed[:0]
        self._penalty = expansion.per_row * counted.sum(dim=0)
        self.gradient = expansion.jacobian.transposed @ (removed * expansion.slopes[dtype])
        self.gradient += expansion.penalty_direction.to(dtype) * self._penalty

    def share(self) -> Tensor:
        return self._removed.sum(dim=0) / self.expansion.weights[self.dtype].sum()

    def removed_hessian(self) -> tuple[Tensor, Tensor]:
        """`H_S`, as row curvatures and penalties."""
        return self._removed * self.expansion.curvatures[self.dtype], self._penalty

    def remaining_hessian(self) -> tuple[Tensor, Tensor]:
        """`H - H_S`."""
        remaining = self.expansion.weights[self.dtype] - self._removed
        penalties = self.expansion.strength.to(self.dtype) - self._penalty
        return remaining.mul_(self.expansion.curvatures[self.dtype]), penalties

    def times(self, hessian: tuple[Tensor, Tensor], vectors: Tensor) -> Tensor:
        jacobian, penalised = self.expansion.jacobian, self.expansion.penalised
        curvatures, penalties = hessian
        from_rows = jacobian.transposed @ (curvatures * (jacobian @ vectors))
        return from_rows + penalised.transposed @ (penalties * (penalised @ vectors))


def first_order(removal: Removal) -> Tensor:
    """`d = H⁻¹ g_S`."""
    return removal.expansion.inverse_hessian(removal.dtype)(removal.gradient)


def second_order(removal: Removal) -> Tensor:
    """`((1-2f) d + H⁻¹ H_S d) / (1-f)²`, after Basu, You and Feizi."""
    inverse, share = removal.expansion.inverse_hessian(removal.dtype), removal.share()
    first = inverse(removal.gradient)
    correction = inverse(removal.times(removal.removed_hessian(), first))
    return ((1 - 2 * share) * first + correction) / (1 - share) ** 2


def gradient_step(removal: Removal) -> Tensor:
    """`η g_S` in the recipe's weights, with `η` minimising the remaining loss's expansion."""
    unpenalised = removal.expansion.unpenalised
    direction = unpenalised @ (unpenalised.transposed @ removal.gradient)
    bend = (direction * removal.times(removal.remaining_hessian(), direction)).sum(dim=0)
    return direction * (direction * removal.gradient).sum(dim=0) / bend.clamp(min=TINY)


def newton(removal: Removal) -> Tensor:
    """`(H - H_S)⁻¹ g_S`."""
    return removal.expansion.solver.inverse(*removal.remaining_hessian())(removal.gradient)


ESTIMATORS: dict[Estimator, Callable[[Removal], Tensor]] = {
    "auto": newton,
    "newton": newton,
    "first_order": first_order,
    "second_order": second_order,
    "gradient_step": gradient_step,
}


class EstimatingView:
    """The part of a `View` that every model with an `Expansion` shares."""

    def __init__(self, expansion: Expansion, table: Table) -> None:
        self._expansion = expansion
        self.scores, self._jacobian = expansion.linearise(table)
        self.baseline = self.estimated = self.scores

    def estimate(self, removed: Tensor, estimator: Estimator) -> Tensor:
        step = self._expansion.step(removed, estimator)
        return (self._jacobian @ step).add_(self.scores.to(step.dtype))

    def influence(self, score_gradient: Tensor) -> RowScorer:
        expansion = self._expansion
        inverse = expansion.inverse_hessian(torch.float64)
        direction = inverse(self._jacobian.transposed @ score_gradient)
        from_penalty = expansion.per_row * (expansion.penalty_direction * direction).sum()

        def score_chunk(table: Table, favorable: Mask) -> Tensor:
            scores, jacobian = expansion.linearise(table)
            loss = MarginLoss(torch.tensor(favorable, device=scores.device), expansion.margin)
            return loss.derivatives(scores)[0] * (jacobian @ direction)

        def score_rows(table: Table, favorable: Mask) -> Floats:
            if table is expansion.rows.table and favorable is expansion.rows.favorable:
                scored = expansion.slopes[torch.float64] * (expansion.jacobian @ direction)
            else:
                starts = range(0, table.rows, ROWS_PER_CHUNK)
                chunks = (slice(start, start + ROWS_PER_CHUNK) for start in starts)
                scored = torch.cat([score_chunk(table.take(at), favorable[at]) for at in chunks])
            return (scored + from_penalty)[:, 0].cpu().numpy()

        return score_rows
