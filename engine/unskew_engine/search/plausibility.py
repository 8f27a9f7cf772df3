"""Whether changed rows still look like people who occur in the training data."""

from functools import cache

import numpy as np

from unskew_engine.arrays import Ints, Mask
from unskew_engine.search.space import FINE_QUANTILES, PatternSpace
from unskew_engine.tables.table import Table

SAMPLED_ROWS = 30_000
# Two values go together too rarely if they meet this many times less often than chance would give.
RARER_THAN_CHANCE = 10
# A category with under this share of the rows is extreme, and so is a number in such a tail.
TAIL = 0.01
# The share of the changed rows that may become unusual.
MAX_UNUSUAL = 0.1


class Plausibility:
    def __init__(self, table: Table, columns: list[str]) -> None:
        self._sample = table.take(slice(None, None, table.rows // SAMPLED_ROWS + 1))
        self._columns = columns
        self._space = PatternSpace(self._sample, table, columns, 1, 1)
        self._bins = self._coarse_bins(self._sample)
        self._rare_cells = cache(self._find_rare_cells)

    def allows(self, before: Table, after: Table, changed: list[str]) -> bool:
        """The tables hold the same rows. A row that was unusual already does not count."""
        became = self._is_unusual(after, changed) & ~self._is_unusual(before, changed)
        return bool(became.mean() <= MAX_UNUSUAL)

    def _is_unusual(self, table: Table, changed: list[str]) -> Mask:
        """A changed value is extreme, or next to never occurs with another of the row's values."""
        bins, found = self._coarse_bins(table), np.zeros(table.rows, dtype=bool)
        for name in set(changed) & set(self._columns):
            place, values = self._columns.index(name), table[name].values
            for other, rare in enumerate(self._rare_cells(place)):
                found |= rare[bins[place], bins[other]] & (other != place)
            if table[name].is_numeric:
                low, high = np.nanquantile(self._sample[name].values, [TAIL, 1 - TAIL])
                found |= (values < low) | (values > high)
            else:
                shares = np.bincount(self._bins[place], minlength=256) / self._sample.rows
                found |= shares[bins[place]] < TAIL
        return found

    def _find_rare_cells(self, place: int) -> list[Mask]:
        found = []
        for other in self._bins:
            counts = np.bincount(self._bins[place] * 256 + other, minlength=256**2).reshape(
                256, 256
            )
            by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(other)
            found.append((counts + 0.5) * RARER_THAN_CHANCE < by_chance)
        return found

    def _coarse_bins(self, table: Table) -> Ints:
        pairs = zip(self._space.bins, self._space.bins_of(table), strict=True)
        return np.array(
            [np.searchsorted(b.coarse_starts(FINE_QUANTILES), own, "right") - 1 for b, own in pairs]
        )
