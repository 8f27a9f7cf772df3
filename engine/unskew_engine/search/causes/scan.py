"""Search for the subgroup whose labels lie furthest from what an additive model expects."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numba
import numpy as np
import torch

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.search.causes.additive import AdditiveModel, Test
from unskew_engine.search.causes.subgroups import (
    MAX_CONDITIONS,
    SubgroupSpace,
    range_costs,
    set_costs,
)
from unskew_engine.search.climb import climb

MIN_SUPPORT, MAX_SUPPORT = 0.01, 0.35
# Added to `V`. It keeps a subgroup that the model has absorbed whole from looking certain.
MIN_VARIANCE = 0.5
# Rare labels have heavier tails than the normal, which this share of `U` in `V` allows for.
SKEW = 0.1
MAX_PAIRED_CONDITIONS = 200
SCORED_PAIRS, STARTS_PER_ROOT = 12, 4
MAX_EXACT_COLUMNS = 16
MAX_CLIMB_STEPS = 6
# Two subgroups are the same one from this Jaccard similarity of their rows.
SAME_SUBGROUP = 0.5


@dataclass(frozen=True)
class Scan:
    """One test of every subgroup."""

    space: SubgroupSpace
    model: AdditiveModel
    test: Test
    widening: Floats
    """Summed over a subgroup, its sign is that of the `U` which would widen the gap, or else 0."""
    dispersion: float
    """How many times more the residuals vary than those of independent rows would."""
    counted: Mask
    """The rows that support is measured on."""
    is_signed: bool
    """Whether only a positive `U` counts, in a subgroup whose `widening` is not negative."""
    _extensions: dict[bytes, list[Mask]] = field(default_factory=dict)

    def z_scores(self, rows: Mask) -> Floats:
        u, v = self.model.statistics(self.test, rows)
        return self._z(
            u,
            v,
            np.array([self.widening[each].sum() for each in rows]),
            np.count_nonzero(rows & self.counted, axis=1),
        )

    def scores(self, subgroups: Mask) -> Floats:
        """The evidence, as a log-likelihood ratio, less the cost of naming the subgroup."""
        z = self.z_scores(np.array([self.space.rows_of(each) for each in subgroups]))
        costs = np.array([self.space.cost(each) for each in subgroups])
        is_part = np.array([self.space.is_part(each) for each in subgroups])
        return np.where((z > 0) & is_part, z**2 / 2 - costs, -np.inf)

    def climbed(
        self, start: Mask, steps: int = MAX_CLIMB_STEPS, keeps_group: bool = False
    ) -> tuple[Mask, float]:
        value, neighbours = (
            float(self.scores(start[None])[0]),
            partial(self._neighbours, keeps_group),
        )
        *_, best = climb(start, value, neighbours, self.scores, 1e-4 * np.sign(value), steps)
        return best

    def extensions(self, parent: Mask, count: int) -> list[Mask]:
        """The best further condition on each free column, for the best `count` columns."""
        if (key := parent.tobytes()) not in self._extensions:
            self._extensions[key] = self._extend(parent)
        return self._extensions[key][:count]

    def _extend(self, parent: Mask) -> list[Mask]:
        space, rows = self.space, np.flatnonzero(self.space.rows_of(parent))
        free = np.flatnonzero(parent.all(axis=1))
        if len(free) > MAX_EXACT_COLUMNS:
            # Leaving out what the model absorbs makes this pass a hundred times quicker.
            rough = self._best_conditions(rows, free, self.model.design[:, :0])[0]
            rough[-1] += 1e9 * (free[-1] == space.group_column)
            free = free[np.argsort(-rough, kind="stable")[:MAX_EXACT_COLUMNS]]
        values, allowed = self._best_conditions(rows, free, self.model.design)
        best = [
            at
            for at in np.argsort(-values, kind="stable")[:STARTS_PER_ROOT]
            if values[at] > -np.inf
        ]
        return [space.with_condition(parent, free[at], allowed[at]) for at in best]

    def _neighbours(self, keeps_group: bool, subgroup: Mask) -> Mask:
        """Without each condition, with the best other in its place, and with the best one more."""
        space, columns = self.space, self.space.columns_of(subgroup)
        free = [each for each in columns if not (keeps_group and each == space.group_column)]
        parents = [space.with_condition(subgroup, each, slice(None)) for each in free]
        extended = parents + [subgroup] * (len(columns) < MAX_CONDITIONS)
        shorter = parents if len(columns) > 1 else []
        return np.array(shorter + [each for p in extended for each in self.extensions(p, 1)])

    @cached_property
    def _per_row(self) -> Floats:
        return np.column_stack(
            [self.test.residuals, self.test.variances, self.widening, self.counted]
        )

    def _z(self, u: Floats, v: Floats, widening: Floats, sizes: Ints | Floats) -> Floats:
        rows = np.count_nonzero(self.counted)
        is_allowed = (sizes >= MIN_SUPPORT * rows) & (sizes <= MAX_SUPPORT * rows)
        if self.is_signed:
            is_allowed &= widening >= 0
        else:
            u = np.where(widening == 0, np.abs(u), np.sign(widening) * u)
        return np.where(
            is_allowed,
            u / np.sqrt(self.dispersion * (v.clip(min=0) + MIN_VARIANCE + SKEW * np.abs(u))),
            0,
        )

    def _best_conditions(self, rows: Ints, columns: Ints, design: Floats) -> tuple[Floats, Mask]:
        space, test, width = self.space, self.test, self.space.everyone.shape[1]
        sizes = space.value_bins[columns] + 2
        starts = np.append(0, sizes.cumsum())
        sums, coupled = _histograms(
            space.bins, columns, starts, rows, self._per_row, test.couplings, design
        )
        absorbed = self.model.whitened(coupled) if design.shape[1] else coupled
        values, allowed = (
            np.full(len(columns), -np.inf),
            np.zeros((len(columns), width), dtype=bool),
        )
        total = np.count_nonzero(self.counted)
        limits = (MIN_SUPPORT * total, MAX_SUPPORT * total, float(self.dispersion), self.is_signed)
        for at, column in enumerate(columns.tolist()):
            own, count = slice(starts[at], starts[at + 1] - 1), int(space.value_bins[column])
            if space.is_numeric[column]:
                value = _best_range(
                    sums[own], absorbed[own], range_costs(count), limits, allowed[at]
                )
            elif column == space.group_column:
                value = (
                    _best_set(sums[own], absorbed[own], np.zeros(1), limits, allowed[at])
                    + space.column_cost
                    - 0.7
                )
            else:
                value = _best_set(sums[own], absorbed[own], set_costs(count), limits, allowed[at])
            values[at] = value
        return values, allowed


def best_subgroups(
    scans: list[Scan], pairs: "Pairs | None", climbs: int, min_start: float
) -> list[tuple[Mask, float, int]]:
    """Climb from the best starts that differ. Gives each end, its score and its scan's position."""
    space, likeliest = scans[0].space, pairs.likeliest(scans[0].model) if pairs else []
    roots = [
        space.everyone,
        *(space.in_group(space.everyone, s) for s in (0, 1) if space.can_name(s)),
    ]

    def starts_of(place: int) -> list[tuple[Mask, float, int]]:
        found = likeliest + [
            e for root in roots for e in scans[place].extensions(root, STARTS_PER_ROOT)
        ]
        scores = scans[place].scores(np.array(found)).tolist() if found else []
        return [
            (each, score, place)
            for each, score in zip(found, scores, strict=True)
            if score > min_start
        ]

    def distinct(found: list[tuple[Mask, float, int]]) -> list[tuple[Mask, float, int]]:
        kept: list[tuple[tuple[Mask, float, int], Mask]] = []
        for each in sorted(found, key=lambda each: -each[1]):
            rows = space.rows_of(each[0])
            if len(kept) < climbs and all(
                jaccard(rows, other) <= SAME_SUBGROUP for _, other in kept
            ):
                kept.append((each, rows))
        return [each for each, _ in kept]

    starts = distinct(
        [each for found in in_parallel(starts_of, range(len(scans))) for each in found]
    )
    return distinct(in_parallel(lambda each: (*scans[each[2]].climbed(each[0]), each[2]), starts))


def jaccard(first: Mask, second: Mask) -> float:
    return float(np.count_nonzero(first & second) / (np.count_nonzero(first | second) or 1))


class Pairs:
    """Screens every pair of coarse conditions, with and without a group, by matrix products."""

    def __init__(self, space: SubgroupSpace, favorable: Mask, is_training: Mask) -> None:
        conditions = space.coarse_conditions()
        masks = np.array(
            [(space.bins[c] >= b.start) & (space.bins[c] < b.stop) for c, b in conditions]
        )
        shares = masks.mean(axis=1)
        kept = np.flatnonzero((shares >= MIN_SUPPORT) & (shares <= 0.9))
        # Of too many conditions, keep those whose labels differ most from the rest.
        excess = np.abs((masks & favorable).mean(axis=1) - shares * favorable.mean())[kept]
        strength = excess / np.sqrt(shares[kept] * (1 - shares[kept]))
        kept = kept[np.argsort(-strength, kind="stable")[:MAX_PAIRED_CONDITIONS]]
        self._space, self._conditions = space, [conditions[at] for at in kept]
        columns = np.array([column for column, _ in self._conditions])
        self._pairs = np.nonzero(columns[:, None] < columns)
        side = np.minimum(space.bins[-1], 2)
        self._rows = [np.flatnonzero((side == each) & is_training) for each in range(3)]
        self._marks = [torch.from_numpy(masks[kept][:, rows]).float() for rows in self._rows]
        self._sizes = self._sums(np.ones(len(side)))
        self._min_rows = MIN_SUPPORT * np.count_nonzero(is_training)

    def likeliest(self, model: AdditiveModel) -> list[Mask]:
        space, found, (first, second) = self._space, [], self._pairs
        residuals = self._sums(model.weights * (model.favorable - model.chances))[:, first, second]
        variances = self._sums(model.curvatures)
        both, margins = variances.sum(axis=0)[first, second], variances.sum(axis=0).diagonal()
        # Without a group, the variance is that of an interaction in a table of two by two cells.
        cells = [both, margins[first] - both, margins[second] - both]
        cells.append(sum(model.curvatures[rows].sum() for rows in self._rows) - sum(cells))
        tests = [(space.everyone, slice(None), 1 / sum(1 / each.clip(min=1e-6) for each in cells))]
        for side in filter(space.can_name, (0, 1)):
            # With a group, the model has absorbed part of what that group dominates.
            own = variances[side, first, second]
            left = own * (1 - 0.7 * own / both.clip(min=1e-6))
            tests.append((space.in_group(space.everyone, side), slice(side, side + 1), left))
        for root, sides, variance in tests:
            u = np.abs(residuals[sides].sum(axis=0))
            z = u / np.sqrt(variance + 1 + SKEW * u)
            z[self._sizes[sides, first, second].sum(axis=0) < self._min_rows] = 0
            for at in np.argsort(-z, kind="stable")[: min(SCORED_PAIRS, np.count_nonzero(z))]:
                subgroup = space.with_condition(root, *self._conditions[first[at]])
                found.append(space.with_condition(subgroup, *self._conditions[second[at]]))
        return found

    def _sums(self, values: Floats) -> Floats:
        """Over the training rows of each pair, shaped [group, condition, condition]."""
        parts = (torch.from_numpy(values[rows]).float() for rows in self._rows)
        return np.array([((m * p) @ m.T).numpy() for m, p in zip(self._marks, parts, strict=True)])


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _histograms(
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
def _best_range(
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
def _best_set(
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
