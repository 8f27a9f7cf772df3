"""The Newton step, and the paper's estimators, for the change in parameters after a removal."""

from collections.abc import Callable

from torch import Tensor

from unskew_engine.influence.expansion import Expansion
from unskew_engine.numerics.curvature import TINY
from unskew_schemas.explain import Estimator


def parameter_step(expansion: Expansion, removed: Tensor, method: Estimator) -> Tensor:
    """A column for each column of removed row weights."""
    return ESTIMATORS[method](Removal(expansion, removed))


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
