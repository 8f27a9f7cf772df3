"""Solve `H x = b` for a batch of Hessians `H = Zᵀ diag(c) Z + Uᵀ diag(p) U`.

`Z` maps parameters to row scores and `U` maps them to the penalised weights. Each column of
`c` (row curvatures) and `p` (penalties) makes one Hessian. Changing them removes rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from unskew_engine.numerics.matrix import LinearMap, Matrix, Precisions

# Past these sizes, forming and factorising each Hessian costs more than iterating.
MAX_DIRECT_PARAMETERS = 256
MAX_DIRECT_PAIRS = 4_000_000
# The stored Hessian is dense over this many of the most used parameters.
MAX_STORED_PARAMETERS = 512
# More rows than this make the stored Hessian slower to form, and hardly more useful.
MAX_STORED_ROWS = 200_000
ROWS_PER_DENSE_CHUNK = 8192
# Keeps a zero on the diagonal from being divided by.
TINY = 1e-30


Operator = Callable[[Tensor], Tensor]


class Solver(Protocol):
    def inverse(self, curvatures: Tensor, penalties: Tensor) -> Operator:
        """Multiplies by each inverse Hessian. A single Hessian serves any number of vectors."""


def is_small(design: Matrix) -> bool:
    return design.columns <= MAX_DIRECT_PARAMETERS and design.pair_count <= MAX_DIRECT_PAIRS


def stored_parameters(design: Matrix) -> Tensor:
    if design.columns <= MAX_STORED_PARAMETERS:
        return torch.arange(design.columns, device=design.device)
    uses = np.bincount(design.entries.indices, minlength=design.columns)
    most_used = np.argsort(-uses, kind="stable")[:MAX_STORED_PARAMETERS]
    return torch.from_numpy(np.sort(most_used)).to(design.device)


def stored_hessian(
    design: Matrix, penalised: Matrix, curvatures: Tensor, penalties: Tensor
) -> Tensor:
    """One Hessian, over the `stored_parameters`."""
    stored = stored_parameters(design).cpu().numpy()
    hessian = curvatures.new_zeros(len(stored), len(stored))
    # This Hessian only preconditions an iteration, so a sample of a long table is enough.
    parts = ((design, curvatures, design.rows // MAX_STORED_ROWS + 1), (penalised, penalties, 1))
    for matrix, weights, stride in parts:
        for start in range(0, matrix.rows, ROWS_PER_DENSE_CHUNK * stride):
            rows = slice(start, start + ROWS_PER_DENSE_CHUNK * stride, stride)
            chunk = torch.from_numpy(matrix.entries[rows][:, stored].toarray()).to(design.device)
            hessian.addmm_(chunk.T, weights[rows] * chunk, alpha=stride)
    return hessian


class DirectSolver:
    """Forms every Hessian and factorises it."""

    def __init__(self, design: Matrix, penalised: Matrix) -> None:
        self._size = design.columns
        self._design_pairs = design.pair_products
        self._penalty_pairs = penalised.pair_products

    def inverse(self, curvatures: Tensor, penalties: Tensor) -> Operator:
        flat = (self._design_pairs @ curvatures).add_(self._penalty_pairs @ penalties)
        factor = _cholesky(flat.T.contiguous().view(-1, self._size, self._size))

        def solve(targets: Tensor) -> Tensor:
            halfway = torch.linalg.solve_triangular(factor, targets.T[:, :, None], upper=False)
            solution: Tensor = torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
            return solution[:, :, 0].T

        return solve


class IterativeSolver:
    """Solves by conjugate gradients, without forming each Hessian.

    One stored Hessian that is close to all of them is the preconditioner.
    """

    def __init__(
        self,
        design: LinearMap,
        penalised: Matrix,
        hessian: Tensor,
        stored: Tensor,
        max_steps: int = 200,
    ) -> None:
        """`hessian` covers the `stored` parameters."""
        self._design = design
        self._penalised = penalised
        self._stored = stored
        self._max_steps = max_steps
        scale = hessian.diagonal().clamp(min=TINY).rsqrt()
        correlation = hessian * scale * scale[:, None]
        correlation.diagonal().fill_(1 + 1e-5)
        self._inverse = Precisions(torch.cholesky_inverse(_cholesky(correlation[None])[0]))

    def inverse(self, curvatures: Tensor, penalties: Tensor) -> Operator:
        design, penalised = self._design, self._penalised
        diagonal = design.transposed_squares @ curvatures + penalised.transposed_squares @ penalties
        scale = diagonal.clamp(min=TINY).rsqrt()

        def multiply(vectors: Tensor) -> Tensor:
            from_rows = design.transposed @ (design @ vectors).mul_(curvatures)
            return from_rows + penalised.transposed @ (penalties * (penalised @ vectors))

        def precondition(vectors: Tensor) -> Tensor:
            scaled = vectors * scale
            scaled[self._stored] = self._inverse[vectors.dtype] @ scaled[self._stored]
            return scaled * scale

        return partial(_conjugate_gradients, multiply, precondition, self._max_steps)


def _conjugate_gradients(
    multiply: Operator, precondition: Operator, max_steps: int, targets: Tensor
) -> Tensor:
    tolerance = 1e-2 if targets.dtype == torch.float32 else 1e-6
    solution = torch.zeros_like(targets)
    residual = targets.clone()
    direction = precondition(residual)
    size = (residual * direction).sum(dim=0)
    goal = size * tolerance**2
    for _ in range(max_steps):
        active = size > goal
        if not active.any():
            break
        product = multiply(direction)
        length = active * size / (direction * product).sum(dim=0).clamp(min=TINY)
        solution.addcmul_(direction, length)
        residual.addcmul_(product, length, value=-1)
        preconditioned = precondition(residual)
        previous, size = size, (residual * preconditioned).sum(dim=0)
        direction = preconditioned.addcmul(direction, active * size / previous.clamp(min=TINY))
    return solution


def _cholesky(lower_triangles: Tensor) -> Tensor:
    """Rounding can make a nearly singular Hessian indefinite, so lift its diagonal until it works.

    This only slows Newton's method down. It does not move the optimum.
    Factorising the transposes from the top reads memory in order, and takes a third less time.
    """
    diagonal = lower_triangles.diagonal(dim1=1, dim2=2)
    lift = 8 * torch.finfo(diagonal.dtype).eps
    diagonal.mul_(1 + lift).add_(TINY)
    factor: Tensor
    factor, failed = torch.linalg.cholesky_ex(lower_triangles.mT, upper=True)
    while failed.any() and (lift := lift * 30) < 1e3:
        diagonal[failed > 0] *= 1 + lift
        factor, failed = torch.linalg.cholesky_ex(lower_triangles.mT, upper=True)
    return factor.mT
