"""Cut a column into bins. A condition on the column is a run of neighbouring bins."""

from dataclasses import dataclass

import numpy as np

from unskew_engine.arrays import Floats, Ints
from unskew_engine.tables.table import MISSING, Column
from unskew_schemas.patterns import Operator, Predicate

MAX_NUMBER_BINS = 64
MAX_CATEGORY_BINS = 250


@dataclass(frozen=True)
class Bins:
    """Bins `0..count-1` hold values. Then comes one for missing, and one that nothing matches."""

    column: Column
    count: int

    @property
    def missing(self) -> int:
        return self.count

    @property
    def unmatched(self) -> int:
        return self.count + 1

    def of(self, column: Column) -> Ints:
        raise NotImplementedError

    def coarse_starts(self, quantiles: int) -> Ints:
        """The first bin of each coarse bin, when neighbours are merged into about that many."""
        return np.arange(self.count + 2)

    def runs(self, coarse_bins: int) -> Ints:
        """The first and last coarse bin of each condition."""
        return np.repeat(np.arange(coarse_bins - 1), 2).reshape(-1, 2)

    def predicates(self, first: int, last: int) -> list[Predicate]:
        raise NotImplementedError


@dataclass(frozen=True)
class CategoryBins(Bins):
    """One bin for each category that is common enough to be in a pattern."""

    categories: Ints

    @classmethod
    def fit(cls, column: Column, min_rows: int) -> "CategoryBins":
        counts = np.bincount(column.values[~column.missing], minlength=1)
        commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORY_BINS]
        categories = commonest[counts[commonest] >= min_rows]
        return cls(column, len(categories), categories)

    def of(self, column: Column) -> Ints:
        # The two extra places are for the negative codes.
        bin_of_code = np.full(len(self.column.categories) + 2, self.unmatched, dtype=np.uint8)
        bin_of_code[self.categories] = np.arange(self.count)
        bin_of_code[MISSING] = self.missing
        return bin_of_code[column.codes_in(self.column)]

    def predicates(self, first: int, last: int) -> list[Predicate]:
        value = self.column.categories[self.categories[first]].as_py()
        return [Predicate(column=self.column.name, op="=", value=value)]


@dataclass(frozen=True)
class NumberBins(Bins):
    """Bin `i` holds the numbers above `edges[i-1]`, up to and including `edges[i]`."""

    edges: Floats
    shares: Floats
    """Of the rows at or below each edge."""
    whole_column: Column

    @classmethod
    def fit(cls, column: Column, whole_column: Column) -> "NumberBins":
        """`column` may be a sample of `whole_column`."""
        numbers = np.sort(column.values[~column.missing])
        edges = np.unique(numbers)
        if len(edges) > MAX_NUMBER_BINS:
            # Each edge may lie anywhere within half a bin of its quantile.
            borders = (np.arange(MAX_NUMBER_BINS) + 0.5) / MAX_NUMBER_BINS
            windows = numbers[(borders * len(numbers)).astype(int)]
            edges = np.unique(_roundest(windows[:-1], windows[1:]))
            # A value that fills several bins gets an edge just below it too.
            heavy = np.searchsorted(numbers, windows[:-1][windows[:-1] == windows[1:]])
            edges = np.union1d(edges, numbers[heavy[heavy > 0] - 1])
        below, first = np.unique(np.searchsorted(numbers, edges, "right"), return_index=True)
        splits = (below > 0) & (below < len(numbers))
        edges, shares = edges[first][splits], below[splits] / max(len(numbers), 1)
        return cls(column, len(edges) + 1, edges, shares, whole_column)

    def of(self, column: Column) -> Ints:
        bins = np.searchsorted(self.edges, column.values).astype(np.uint8)
        bins[column.missing] = self.missing
        return bins

    def coarse_starts(self, quantiles: int) -> Ints:
        kept: Ints = np.arange(len(self.edges))
        if self.count > quantiles:
            wanted = np.arange(1, quantiles)[:, None] / quantiles
            kept = np.unique(np.abs(self.shares - wanted).argmin(axis=1))
        return np.concatenate([[0], kept + 1, [self.missing, self.unmatched]])

    def runs(self, coarse_bins: int) -> Ints:
        value_bins = coarse_bins - 2
        runs = np.column_stack(np.triu_indices(value_bins))
        is_everything = runs[:, 1] - runs[:, 0] == value_bins - 1
        return np.vstack([runs[~is_everything], [value_bins, value_bins]])

    def predicates(self, first: int, last: int) -> list[Predicate]:
        low = self.edges[first - 1] if first > 0 else -np.inf
        high = self.edges[last] if last < self.count - 1 else np.inf
        numbers = self.whole_column.distinct_numbers
        inside = numbers[slice(*np.searchsorted(numbers, [low, high], "right"))]
        bounds: list[tuple[Operator, float]] = [(">", low), ("<=", high)]
        if len(inside) == 1:
            bounds = [("=", inside[0])]
        elif self.whole_column.is_whole and inside[0] == low + 1 and 0 < abs(low) < 100:
            bounds[0] = (">=", low + 1)
        return [
            Predicate(column=self.column.name, op=op, value=self.column.spell(value))
            for op, value in bounds
            if np.isfinite(value)
        ]


def _roundest(low: Floats, high: Floats) -> Floats:
    """In each interval, the number with the fewest digits: 40000 rather than 41237.5."""
    roundest = low.copy()
    unsettled = low < high
    digits = np.floor(np.log10(np.maximum(np.abs(low), np.abs(high)).clip(min=1e-200))) + 1
    for _ in range(15):
        # Dividing by a power of ten gives the float that prints as 0.3. Multiplying may not.
        up, down = 10.0 ** digits.clip(min=0), 10.0 ** (-digits).clip(min=0)
        candidate = np.ceil(low / up * down) * up / down + 0.0
        fits = unsettled & (low <= candidate) & (candidate < high)
        roundest[fits] = candidate[fits]
        unsettled &= ~fits
        digits -= 1
    return roundest
