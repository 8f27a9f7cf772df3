"""Score every coarse pattern by its first-order effect, which is a sum over its rows.

One pass over the rows fills a histogram over a set of columns. With running sums along each axis,
every pattern on those columns then costs a subtraction.
"""

from dataclasses import dataclass
from itertools import combinations
from math import comb

import numba
import numpy as np

from unskew_engine.arrays import Floats, Ints
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.search.space import COARSE_QUANTILES, PatternSpace, unpack

# Per number of conditions, in rows read plus patterns that could be scored.
WORK_BUDGET = 3e8
MAX_COLUMN_SETS = 100_000
MAX_HISTOGRAM_CELLS = 1 << 21


@dataclass(frozen=True)
class Sweep:
    """The best pattern on each set of columns, best first."""

    patterns: Ints
    interestingness: Floats
    scored: int
    """How many patterns were within the support range."""
    complete: bool


def sweep(
    space: PatternSpace, bins: Ints, counts: Ints, effects: Floats, row_range: tuple[int, int]
) -> Sweep:
    """`effects` are the rows' first-order changes in the gap, as shares of the gap.

    When the budget does not cover all sets of columns, the best smaller sets are extended.
    """
    grid = _Grid(space, bins, counts, row_range[0])
    totals = np.column_stack([counts, effects])
    patterns: list[Ints] = [np.zeros((0, space.width), np.int32)]
    values: list[Floats] = [np.zeros(0)]
    scored, complete = 0, True
    ranked: Ints = np.zeros((1, 0), dtype=np.int64)
    for depth in range(1, min(space.width, len(grid.columns)) + 1):
        sets = grid.column_sets(ranked)
        complete &= len(sets) == comb(len(grid.columns), depth)
        if len(sets) == 0:
            break
        best, value, count = grid.best_patterns(sets, totals, row_range)
        found = np.isfinite(value)
        patterns.append(space.padded(best[found]))
        values.append(value[found])
        scored += count
        ranked = sets[np.argsort(-value, kind="stable")]
    order = np.argsort(-np.concatenate(values), kind="stable")
    return Sweep(np.concatenate(patterns)[order], np.concatenate(values)[order], scored, complete)


class _Grid:
    """The coarse bins, and the conditions on them that cover enough rows to matter."""

    def __init__(self, space: PatternSpace, bins: Ints, counts: Ints, min_rows: int) -> None:
        conditions = space.conditions()
        column, first, last = unpack(conditions)
        self.bins = np.empty_like(bins)
        runs = np.empty((len(conditions), 2), dtype=np.int64)
        useful = np.empty(len(conditions), dtype=bool)
        for place, fine in enumerate(space.bins):
            starts = fine.coarse_starts(COARSE_QUANTILES)
            coarse = np.searchsorted(starts, np.arange(256), "right") - 1
            self.bins[place] = coarse.astype(np.uint8)[bins[place]]
            own = column == place
            runs[own] = np.column_stack([coarse[first[own]], coarse[last[own]]])
            below = np.append(0, np.bincount(bins[place], counts, minlength=256).cumsum())
            rows = below[last[own] + 1] - below[first[own]]
            useful[own] = (rows >= min_rows) & ((rows < below[-1]) | (space.width == 1))
            # Bins past the last useful one are all alike to the sweep.
            rest = int(runs[own & useful].max(initial=0)) + 1
            self.bins[place] = np.minimum(self.bins[place], rest)
        self.conditions, self.runs = conditions[useful], runs[useful]
        self.sizes = self.bins.max(axis=1).astype(np.int64) + 1
        self.offsets = np.searchsorted(column[useful], np.arange(len(bins) + 1))
        self.columns = np.unique(column[useful]).astype(np.int64)

    def column_sets(self, ranked_smaller: Ints) -> Ints:
        depth = ranked_smaller.shape[1] + 1
        if comb(len(self.columns), depth) <= MAX_COLUMN_SETS:
            every = np.array(list(combinations(self.columns.tolist(), depth)))
            if len(self._affordable(every)) == len(every):
                return every
        parents = ranked_smaller[: MAX_COLUMN_SETS // len(self.columns)]
        extended = np.column_stack(
            [np.repeat(parents, len(self.columns), axis=0), np.tile(self.columns, len(parents))]
        )
        extended.sort(axis=1)
        extended = self._affordable(extended[np.diff(extended, axis=1).all(axis=1)])
        return np.unique(extended, axis=0)

    def best_patterns(
        self, sets: Ints, totals: Floats, row_range: tuple[int, int]
    ) -> tuple[Ints, Floats, int]:
        best, value = np.zeros_like(sets), np.full(len(sets), -np.inf)

        def score(part: slice) -> int:
            grid = (self.bins, self.sizes, self.offsets, self.runs)
            return int(_score_sets(sets[part], *grid, totals, *row_range, best[part], value[part]))

        scored = sum(in_parallel(score, batches(len(sets), max(len(sets) // 16, 8))))
        return self.conditions[best], value * totals[:, 0].sum(), scored

    def _affordable(self, sets: Ints) -> Ints:
        cells = self.sizes[sets].prod(axis=1, dtype=np.float64)
        patterns = np.diff(self.offsets)[sets].prod(axis=1, dtype=np.float64)
        work = self.bins.shape[1] + cells * sets.shape[1] + patterns
        fits = cells <= MAX_HISTOGRAM_CELLS
        affordable: Ints = sets[fits & (np.cumsum(work * fits) <= WORK_BUDGET)]
        return affordable


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _score_sets(
    sets: Ints,
    bins: Ints,
    sizes: Ints,
    offsets: Ints,
    runs: Ints,
    totals: Floats,
    min_rows: int,
    max_rows: int,
    best: Ints,
    value: Floats,
) -> int:
    """Fill `best` and `value` for each set. A cell is two numbers: its rows and their effect."""
    depth, rows = sets.shape[1], bins.shape[1]
    cell = np.empty(rows, np.uint32)
    chosen = np.empty(depth, np.int64)
    # Level `j` of the cube is what remains once conditions on the first `j` columns are applied.
    extent = np.empty(depth + 1, np.int64)
    start = np.empty(depth + 2, np.int64)
    scored = 0
    for index in range(len(sets)):
        columns = sets[index]
        extent[depth] = 2
        for level in range(depth - 1, -1, -1):
            extent[level] = extent[level + 1] * sizes[columns[level]]
        start[0] = 0
        for level in range(depth + 1):
            start[level + 1] = start[level] + extent[level]
        cube = np.zeros(start[depth + 1])

        for row in range(rows):
            cell[row] = 0
        for level in range(depth):
            column, stride = bins[columns[level]], np.uint32(extent[level + 1])
            for row in range(rows):
                cell[row] += column[row] * stride
        for row in range(rows):
            cube[cell[row]] += totals[row, 0]
            cube[cell[row] + np.uint32(1)] += totals[row, 1]
        for level in range(depth):
            for block in range(0, extent[0], extent[level]):
                for place in range(block + extent[level + 1], block + extent[level]):
                    cube[place] += cube[place - extent[level + 1]]

        level, chosen[0] = 0, offsets[columns[0]] - 1
        while level >= 0:
            chosen[level] += 1
            if chosen[level] == offsets[columns[level] + 1]:
                level -= 1
                continue
            first, last = runs[chosen[level], 0], runs[chosen[level], 1]
            size = extent[level + 1]
            upper = start[level] + last * size
            lower, has_lower = start[level] + max(first - 1, 0) * size, first > 0
            count = cube[upper + size - 2] - has_lower * cube[lower + size - 2]
            if count < min_rows:
                continue
            if level < depth - 1:
                level += 1
                for place in range(size):
                    remaining = cube[upper + place] - has_lower * cube[lower + place]
                    cube[start[level] + place] = remaining
                chosen[level] = offsets[columns[level]] - 1
            elif count <= max_rows:
                scored += 1
                effect = cube[upper + 1] - has_lower * cube[lower + 1]
                interestingness = (1 - abs(1 + effect)) / count
                if interestingness > value[index]:
                    value[index] = interestingness
                    for place in range(depth):
                        best[index, place] = chosen[place]
    return scored
