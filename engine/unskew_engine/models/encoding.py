"""Turn columns into features: numbers standardised, categories one-hot.

The recipe's features `X` are mostly non-zero, and a Hessian costs the square of that. So we fit
on `Z`, which measures a number from its median and a category from the commonest one, and is
mostly zero. With the recipe's weights `θ = U φ`, both give the same scores: `X θ = Z φ`.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from unskew_engine.arrays import Floats, Ints
from unskew_engine.tables.table import MISSING, Column, Table

INTERCEPT = 0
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

    def entries(self, column: Column) -> list[Entries]:
        codes = column.codes_in(self.trained)
        if self.size > len(self.trained.categories):
            codes = np.where(codes == MISSING, self.size - 1, codes)
        # The intercept holds the commonest category's weight, so an unseen one takes it back out.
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
        entries: list[Entries] = [(INTERCEPT, np.ones(table.rows))]
        for feature in self.features:
            entries += feature.entries(table[feature.name])
        slots = np.empty((len(entries), table.rows), dtype=np.int32)
        values = np.empty((len(entries), table.rows))
        for place, entry in enumerate(entries):
            slots[place], values[place] = entry
        filled = values.T != 0
        starts = np.append(0, np.cumsum(filled.sum(axis=1))).astype(np.int32)
        return scipy.sparse.csr_array(
            (values.T[filled], slots.T[filled], starts), shape=(table.rows, self.size)
        )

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
