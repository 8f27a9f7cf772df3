"""Give a table to a scikit-learn estimator in the form that it was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unskew_engine.tables.reading.numbers import MISSING_KEYS
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import as_days, as_number, key_of

# pandas reads these as missing by default, so a model is never given them as words.
PANDAS_MISSING_KEYS = {"na", "n/a", "#n/a", "<na>", "nan", "null", "none"}


@dataclass(frozen=True)
class Input:
    name: str | None
    """The estimator's own name for it. None if it was trained on an array."""
    trained: Column | None
    """None if the estimator takes the input and drops it."""
    categories: list[Any] | None = None
    """As the estimator spells them, if it knows."""
    keeps_unseen: bool = False
    """Whether a new category is passed on to the estimator's encoder.

    If not, it becomes missing.
    """
    blank: Any = np.nan
    """What the estimator was given for a missing cell, such as None, "?" or -999."""
    holds_objects: bool = False
    """Whether its encoder was fitted on Python objects. If so, it fails on an array of numbers."""
    is_ordered: bool = False
    """LightGBM splits ordered categories as it splits numbers."""
    is_float32: bool = False
    """Whether it was fitted on 32-bit floats, whose rounding can move a value across a split."""

    def values(self, table: Table) -> Any:
        if self.trained is None:
            return np.full(table.rows, np.nan)
        column = table[self.trained.name]
        if self.categories or holds_words(self.trained):
            return self._as_categories(column)
        numbers = column.values
        if not column.is_numeric:
            numbers = np.array([*map(as_number, column.keys), None], dtype=np.float64)[numbers]
        if self.is_float32:
            numbers = numbers.astype(np.float32)
        if is_nan(self.blank):
            return numbers
        filled = np.where(np.isnan(numbers), np.array(self.blank, dtype=object), numbers)
        return pd.Series(filled, dtype=float if isinstance(self.blank, int | float) else object)

    @cached_property
    def _known(self) -> list[Any]:
        assert self.trained
        known = self.categories or sorted(self.trained.categories.to_pylist())
        known = [each for each in known if not pd.isna(each)]
        return known if pd.isna(self.blank) or self.blank in known else [*known, self.blank]

    @cached_property
    def _missing_keys(self) -> set[str]:
        """Words that stand for a missing cell, unless the estimator knows them."""
        assert self.trained
        return PANDAS_MISSING_KEYS | MISSING_KEYS.intersection(self.trained.keys)

    def _as_categories(self, column: Column) -> Any:
        spellings, codes = column.categories.to_pylist(), column.values
        if column.is_numeric:
            spellings = column.distinct_values()
            codes = np.searchsorted(column.distinct_numbers, column.values)
        known = list(self._known)
        code_of = {identity(each, column): code for code, each in enumerate(known)}
        blank = -1 if pd.isna(self.blank) else known.index(self.blank)
        are_numbers = bool(known) and isinstance(known[0], int | float)
        ours = []
        for spelling in spellings:
            code = code_of.get(identity(spelling, column))
            if code is None and key_of(spelling) in self._missing_keys:
                code = blank
            elif code is None:
                unseen = self._unseen(spelling, are_numbers)
                if unseen is not None and unseen not in known:
                    known.append(unseen)
                code = -1 if unseen is None else known.index(unseen)
            ours.append(code)
        codes = np.array([*ours, blank])[codes]
        # Categories would turn None into NaN, and an encoder tells the two apart.
        if self.blank is None or (self.holds_objects and are_numbers):
            return pd.Series(np.array([*known, self.blank], dtype=object)[codes], dtype=object)
        # Encoders read Python strings several times faster than pandas's own.
        is_words = self.keeps_unseen and not are_numbers
        categories = pd.Index(known, dtype=object if is_words else None)
        return pd.Categorical.from_codes(codes, categories, self.is_ordered)

    def _unseen(self, spelling: Any, are_numbers: bool) -> Any:
        """A new category for the encoder, or None to pass it as missing."""
        if not self.keeps_unseen:
            return None
        return as_number(spelling) if are_numbers else str(spelling)


def frame_of(inputs: list[Input], table: Table) -> pd.DataFrame:
    """scikit-learn treats columns that are numbered as it treats an array."""
    return pd.DataFrame(
        {each.name or place: each.values(table) for place, each in enumerate(inputs)}, copy=False
    )


def identity(value: Any, column: Column) -> str | float:
    """A key that is equal for all spellings of what the column takes as one value."""
    number = None
    if column.type == "date":
        number = as_days(value)
    elif column.is_numeric:
        number = as_number(value)
    elif isinstance(value, bool | int | float) and column.keys[:1] in (["false"], ["true"]):
        # Booleans with gaps reach an encoder as 0 and 1.
        value = bool(value)
    return key_of(value) if number is None or np.isnan(number) else number


def is_nan(value: Any) -> bool:
    return isinstance(value, float) and value != value


def holds_words(column: Column) -> bool:
    """Whether the column holds real words.

    Booleans and declared codes do not: they are categories in a table, but numbers to an estimator.
    """
    return not column.is_numeric and None in map(as_number, column.keys)
