"""What the body of a table holds in each column, to tell its rows from those around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.tables.reading.dates import DATE_AND_TIME
from unskew_engine.tables.reading.numbers import MISSING_KEYS, matches, read_numbers
from unskew_engine.tables.values import TYPED


@dataclass(frozen=True)
class Grid:
    """Some rows of equal width, as arrays of rows by columns."""

    text: np.ndarray
    """Trimmed and in lower case. A word such as `NA` is empty."""
    is_value: np.ndarray
    """Whether the cell is a number or a date."""

    @classmethod
    def of(cls, rows: Sequence[Sequence[str]]) -> "Grid":
        cells = pa.array([cell for row in rows for cell in row], pa.string())
        text = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_ltrim(cells, TYPED)))
        is_value = matches(text, DATE_AND_TIME) & matches(text, r"\d\d\D|^\d")
        for mark in (".", ","):
            is_value |= np.isfinite(read_numbers(text, mark).numbers)
        words = np.array(["" if w in MISSING_KEYS else w for w in text.to_pylist()], dtype=object)
        return cls(words.reshape(len(rows), -1), is_value.reshape(len(rows), -1))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: slice) -> "Grid":
        return Grid(self.text[rows], self.is_value[rows])

    @property
    def is_filled(self) -> np.ndarray:
        return np.asarray(self.text != "")

    @property
    def holds_values(self) -> np.ndarray:
        """For each column, whether it is mostly numbers or dates."""
        return np.asarray(self.is_value.sum(axis=0) > self.is_filled.sum(axis=0) / 2)

    @property
    def holds_categories(self) -> np.ndarray:
        """For each column, whether it is words that repeat."""
        kinds = np.array([len(set(column) - {""}) for column in self.text.T])
        return np.asarray(~self.holds_values & (kinds > 0) & (kinds <= self.is_filled.sum(0) / 3))

    def has(self, row: np.ndarray) -> np.ndarray:
        """For each cell of another row, whether its column has the same text."""
        return np.asarray(((self.text == row) & (row != "")).any(axis=0))
