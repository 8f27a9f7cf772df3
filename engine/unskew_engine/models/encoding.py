"""Turn columns into features: numbers standardised, categories one-hot.

The recipe's features `X` are mostly non-zero, and a Hessian costs the square of that. So we fit
on `Z`, which measures a number from its median and a category from the commonest one, and is
mostly zero. With the recipe's weights `θ = U φ`, both give the same scores: `X θ = Z φ`.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from unskew_engine.arrays import Floats, Ints
from unskew_engine.tables.table import MISSING, Column, Table

INTERCEPT = 0
CELLS_PER_CHUNK = 1 << 17
Entries = tuple[Ints | int, Floats]
"""For each row, a parameter and the value that multiplies it."""


@dataclass(frozen=True)
class NumberFeature:
    """A missing number becomes the median, and gets an indicator if training had any."""

    name: str
    slot: int
    median: float
    scale: float
    indicator_scale: float | None

    @classmethod
    def fit(cls, column: Column, weights: Floats, slot: int) -> "NumberFeature":
        present = ~column.missing
        median = float(weighted_medians(column.values[present], weights[present, None], 0.0)[0])
        scale = _spread(np.where(present, column.values - median, 0), weights)
        has_gaps = weights[column.missing].any()
        indicator_scale = _spread(column.missing * 1.0, weights) if has_gaps else None
        return cls(column.name, slot, median, scale, indicator_scale)

    @property
    def size(self) -> int:
        return 1 if self.indicator_scale is None else 2

    def recoded(self, column: Column) -> Column:
        return column

    def entries(self, column: Column) -> list[Entries]:
        centred = np.where(column.missing, 0, column.values - self.median)
        entries: list[Entries] = [(self.slot, centred / self.scale)]
        if self.indicator_scale:
            entries.append((self.slot + 1, column.missing / self.indicator_scale))
        return entries


@dataclass(frozen=True)
class CategoryFeature:
    """Missing is a category of its own, in the last slot. An unseen category has no weight."""

    trained: Column
    slot: int
    size: int
    commonest: int

    @classmethod
    def fit(cls, column: Column, weights: Floats, slot: int) -> "CategoryFeature":
        size = len(column.categories) + int(column.missing.any())
        commonest = int(np.bincount(column.values % size, weights).argmax())
        return cls(column, slot, size, commonest)

    @property
    def name(self) -> str:
        return self.trained.name

    def recoded(self, column: Column) -> Column:
        return replace(self.trained, values=column.codes_in(self.trained))

    def entries(self, column: Column) -> list[Entries]:
        """Of a recoded column."""
        codes = column.values
        if self.size > len(self.trained.categories):
            codes = np.where(codes == MISSING, self.size - 1, codes)
        # The intercept includes the commonest category's weight. An unseen category must have no
        # weight, so that weight is subtracted again.
        values = np.where(codes < 0, -1.0, codes != self.commonest)
        return [(self.slot + np.where(codes < 0, self.commonest, codes), values)]


class Encoder:
    def __init__(self, table: Table, features: list[str], weights: Floats) -> None:
        self.features: list[NumberFeature | CategoryFeature] = []
        self.size = 1
        for column in (table[name] for name in features):
            kind = NumberFeature if column.is_numeric else CategoryFeature
            self.features.append(kind.fit(column, weights, self.size))
            self.size += self.features[-1].size
        self.numbers = [f for f in self.features if isinstance(f, NumberFeature)]
        self.scaled_slots = np.array(
            [f.slot + i for f in self.numbers for i in range(f.size)], dtype=np.int64
        )
        means = np.zeros(self.size)
        for feature in self.numbers:
            for slot, values in feature.entries(table[feature.name]):
                means[slot] = np.average(values, weights=weights)
        self.recipe_weights = self._recipe_weights(means)
        """`U`."""
        self.from_recipe_weights = 2 * identity(self.size) - self.recipe_weights
        """The inverse of `U`."""

    def recipe_features(self, table: Table) -> scipy.sparse.csr_array:
        """`X`. Its first column is all ones."""
        return self.design(table) @ self.from_recipe_weights

    def design(self, table: Table) -> scipy.sparse.csr_array:
        """`Z`."""
        width = 1 + sum(f.size if isinstance(f, NumberFeature) else 1 for f in self.features)
        # Pages of these that are never written take no memory.
        values, slots = np.empty(table.rows * width), np.empty(table.rows * width, dtype=np.int32)
        starts = np.zeros(table.rows + 1, dtype=np.int32)
        columns = [feature.recoded(table[feature.name]) for feature in self.features]
        step = max(CELLS_PER_CHUNK // width, 8192)
        for first in range(0, table.rows, step):
            rows = slice(first, min(first + step, table.rows))
            entries: list[Entries] = [(INTERCEPT, np.ones(rows.stop - first))]
            for feature, column in zip(self.features, columns, strict=True):
                entries += feature.entries(column.take(rows))
            own_slots = np.empty((width, rows.stop - first), dtype=np.int32)
            own_values = np.empty(own_slots.shape)
            for place, entry in enumerate(entries):
                own_slots[place], own_values[place] = entry
            filled = own_values.T != 0
            starts[first + 1 : rows.stop + 1] = starts[first] + np.cumsum(filled.sum(axis=1))
            cells = slice(starts[first], starts[rows.stop])
            values[cells], slots[cells] = own_values.T[filled], own_slots.T[filled]
        used = slice(starts[-1])
        return scipy.sparse.csr_array((values[used], slots[used], starts), (table.rows, self.size))

    def _recipe_weights(self, design_means: Floats) -> scipy.sparse.csr_array:
        rows, columns = [np.full_like(self.scaled_slots, INTERCEPT)], [self.scaled_slots]
        values = [design_means[self.scaled_slots]]
        for feature in self.features:
            if isinstance(feature, CategoryFeature):
                others = feature.slot + np.delete(np.arange(feature.size), feature.commonest)
                rows.append(np.append(others, INTERCEPT))
                columns.append(np.full(feature.size, feature.slot + feature.commonest))
                values.append(np.append(np.ones(feature.size - 1), -1))
        cells = np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32)
        shifts = scipy.sparse.csr_array((np.concatenate(values), cells), (self.size, self.size))
        return shifts + identity(self.size)


def identity(size: int) -> scipy.sparse.csr_array:
    return scipy.sparse.eye_array(size, format="csr")


def weighted_medians(values: Floats, weights: Floats, if_empty: float) -> Floats:
    """One per column of weights. A weight of 2 acts as a repeated value."""
    if len(values) == 0:
        return np.full(weights.shape[1], if_empty)
    if weights.shape[1] == 1 and weights.min() == weights.max() > 0:
        return np.median(values, keepdims=True)
    order = np.argsort(values)
    running = np.cumsum(weights[order], axis=0)
    half = running[-1] / 2
    lower = np.argmax(running >= half * (1 - 1e-12), axis=0)
    upper = np.argmax(running > half * (1 + 1e-12), axis=0)
    return np.where(half > 0, (values[order[lower]] + values[order[upper]]) / 2, if_empty)


def _spread(values: Floats, weights: Floats) -> float:
    """The standard deviation, or 1 for a constant, as in scikit-learn's scaler."""
    deviations = values - np.average(values, weights=weights)
    return float(np.sqrt(np.average(deviations**2, weights=weights))) or 1.0
