"""The readable pattern whose rows are most like a given set of rows."""

import numpy as np

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.search.climb import WORTH_A_CONDITION, climb
from unskew_engine.search.neighbours import neighbours
from unskew_engine.search.row_sets import RowSets, similarity, to_bits
from unskew_engine.search.space import FINE_QUANTILES, PatternSpace, lengths
from unskew_engine.tables.predicates import Pattern
from unskew_engine.tables.table import Table

MAX_CONDITIONS = 4
WORDS_PER_CHUNK = 1 << 22


class Describer:
    def __init__(self, table: Table, columns: list[str]) -> None:
        self._space = PatternSpace(table, table, columns, 1, MAX_CONDITIONS)
        self._rows = RowSets(self._space, table)
        self._conditions = self._space.conditions(FINE_QUANTILES)

    def nearest(self, rows: Mask) -> tuple[Pattern, float]:
        """The pattern and its Jaccard similarity, by climbing from the empty pattern."""
        space, target = self._space, to_bits(rows[None])[0]

        def matches(patterns: Ints) -> Floats:
            chunks = np.array_split(patterns, len(patterns) * len(target) // WORDS_PER_CHUNK + 1)
            return np.concatenate([similarity(self._rows.of(chunk), target) for chunk in chunks])

        conditions = self._conditions[matches(self._conditions[:, None]) > 0]
        empty: Ints = np.zeros(space.width, dtype=np.int32)
        *_, (best, _) = climb(
            empty,
            0,
            lambda pattern: neighbours(space, pattern, conditions),
            lambda patterns: matches(patterns) * (1 - WORTH_A_CONDITION) ** lengths(patterns),
        )
        return space.predicates(best), float(matches(best[None])[0]) * bool(best.any())
