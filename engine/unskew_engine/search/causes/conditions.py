"""Compiled loops that find the best condition on one column, from the sums over its bins."""

import numba
import numpy as np

from unskew_engine.arrays import Floats, Ints, Mask

# Added to `V`. It keeps a subgroup that the model has absorbed whole from looking certain.
MIN_VARIANCE = 0.5
# Rare labels have heavier tails than the normal, which this share of `U` in `V` allows for.
SKEW = 0.1


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def histograms(
    bins: Ints,
    columns: Ints,
    starts: Ints,
    rows: Ints,
    per_row: Floats,
    couplings: Floats,
    design: Floats,
) -> tuple[Floats, Floats]:
    """For each bin of each column: the sums of `per_row` and the rows' count, and `tᵀWX`."""
    sums = np.zeros((starts[-1], 4))
    coupled = np.zeros((starts[-1], design.shape[1]), dtype=np.float32)
    for row in rows:
        line, coupling = design[row], np.float32(couplings[row])
        for at in range(len(columns)):
            cell = starts[at] + bins[columns[at], row]
            for place in range(4):
                sums[cell, place] += per_row[row, place]
            target = coupled[cell]
            for place in range(len(line) if coupling else 0):
                target[place] += coupling * line[place]
    return sums, coupled


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _evidence(total: Floats, absorbed: Floats, limits: tuple[float, float, float, bool]) -> float:
    fewest, most, dispersion, is_signed = limits
    u, v, widening, size = total
    is_widening = (widening >= 0 and u > 0) if is_signed else u * widening >= 0
    if not (fewest <= size <= most and is_widening):
        return -1e9
    for each in absorbed:
        v -= each * each
    return float(u * u / (2 * dispersion * (max(v, 0) + MIN_VARIANCE + SKEW * abs(u))))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def best_range(
    sums: Floats,
    absorbed: Floats,
    costs: tuple[float, float],
    limits: tuple[float, float, float, bool],
    allowed: Mask,
) -> float:
    """Marks its bins in `allowed`. The last bin, for missing values, can only stand alone."""
    missing, best = len(sums) - 1, (-1e8, 0, -1)
    for first in range(missing + 1):
        total, line = np.zeros(4), np.zeros_like(absorbed[0])
        for last in range(first, max(missing, first + 1)):
            total += sums[last]
            line += absorbed[last]
            is_open = first == 0 or last >= missing - 1
            value = _evidence(total, line, limits) - (costs[0] if is_open else costs[1])
            if value > best[0] and last - first < missing - 1:
                best = (value, first, last)
    allowed[best[1] : best[2] + 1] = True
    return best[0] if best[2] >= 0 else -np.inf


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def best_set(
    sums: Floats,
    absorbed: Floats,
    costs: Floats,
    limits: tuple[float, float, float, bool],
    allowed: Mask,
) -> float:
    """The same for categories: each alone, and the prefixes of both orders of their shifts."""
    missing, best = len(sums) - 1, -1e8
    left = sums[:missing, 1] - (absorbed[:missing] ** 2).sum(axis=1)
    ranked = np.argsort(sums[:missing, 0] / (np.maximum(left, 0) + 4))
    largest = min(len(costs), missing - 1)
    orders = [np.array([place]) for place in range(missing + 1)]
    orders.append(ranked[:largest].copy())
    orders.append(ranked[::-1][:largest].copy())
    for order in orders:
        total, line = np.zeros(4), np.zeros_like(absorbed[0])
        for size in range(len(order)):
            total += sums[order[size]]
            line += absorbed[order[size]]
            value = _evidence(total, line, limits) - costs[size]
            if value > best:
                best = value
                allowed[:] = False
                allowed[order[: size + 1]] = True
    return best if allowed.any() else -np.inf
