"""The readable pattern whose rows are most like a given set of rows."""

import numpy as np

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.search.neighbours import added_or_swapped, moved, shortened
from unskew_engine.search.row_sets import RowSets, similarity, to_bits
from unskew_engine.search.space import PatternSpace, lengths
from unskew_engine.tables.predicates import Pattern
from unskew_engine.tables.table import Table

MOST_CONDITIONS = 4
QUANTILES = 16
WORDS_PER_CHUNK = 1 << 22
# A condition has to raise the match by this share.
WORTH_A_CONDITION = 0.02


class Describer:
    def __init__(self, table: Table, columns: list[str]) -> None:
        self._space = PatternSpace(table, table, columns, 1, MOST_CONDITIONS)
        self._rows = RowSets(self._space, table)
        self._conditions = self._space.conditions(QUANTILES)

    def nearest(self, rows: Mask) -> tuple[Pattern, float]:
        """The pattern and its Jaccard similarity, by climbing from the empty pattern."""
        space, target = self._space, to_bits(rows[None])[0]

        def matches(patterns: Ints) -> Floats:
            chunks = np.array_split(patterns, len(patterns) * len(target) // WORDS_PER_CHUNK + 1)
            return np.concatenate([similarity(self._rows.of(chunk), target) for chunk in chunks])

        conditions = self._conditions[matches(self._conditions[:, None]) > 0]
        best, best_value, best_match = np.zeros(space.width, dtype=np.int32), 0.0, 0.0
        edits = space.padded(conditions[:, None])
        while len(edits):
            match = matches(edits)
            value = match * (1 - WORTH_A_CONDITION) ** lengths(edits)
            if value.max() <= best_value:
                break
            best, best_value, best_match = edits[value.argmax()], value.max(), match[value.argmax()]
            edits = np.concatenate(
                [shortened(space, best), moved(space, best), added_or_swapped(best, conditions)]
            )
        return space.predicates(best), float(best_match)
