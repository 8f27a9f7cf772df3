"""Give a table to a scikit-learn estimator in the form that it was trained on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from unskew_engine.tables.numbers import MISSING_KEYS
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import as_number, key_of


@dataclass(frozen=True)
class Input:
    name: str | None
    """The estimator's own name for it. None if it was trained on an array."""
    trained: Column | None
    """None if the estimator takes the input and drops it."""
    categories: list[Any] | None = None
    """As the estimator spells them, if it knows."""
    keeps_unseen: bool = False
    """Whether its encoder decides about a new category. Otherwise that is missing."""

    def values(self, table: Table) -> Any:
        if self.trained is None:
            return np.full(table.rows, np.nan)
        column = table[self.trained.name]
        if self.categories or holds_words(self.trained):
            return self._as_categories(column)
        if column.is_numeric:
            return column.values
        return np.array([*map(as_number, column.keys), None], dtype=np.float64)[column.values]

    @cached_property
    def _known(self) -> list[Any]:
        assert self.trained
        if self.categories:
            return [each for each in self.categories if not pd.isna(each)]
        return sorted(self.trained.categories.to_pylist())

    def _as_categories(self, column: Column) -> pd.Categorical:
        spellings, codes = column.categories.to_pylist(), column.values
        if column.is_numeric:
            spellings = column.distinct_values()
            codes = np.searchsorted(column.distinct_numbers, column.values)
        known = list(self._known)
        code_of = {key_of(each): code for code, each in enumerate(known)}
        # An exact spelling wins where the estimator knows several of one value.
        code_of |= {each: code for code, each in enumerate(known) if isinstance(each, str)}
        has_words = any(isinstance(each, str) for each in known)
        ours = []
        for spelling in spellings:
            code = code_of.get(spelling, code_of.get(key_of(spelling), -1))
            # pandas reads `NA` and the like as missing, so a model may never have seen the word.
            if code < 0 and self.keeps_unseen and key_of(spelling) not in MISSING_KEYS:
                unseen = str(spelling) if has_words else as_number(spelling)
                if unseen is not None and unseen not in known:
                    known.append(unseen)
                code = -1 if unseen is None else known.index(unseen)
            ours.append(code)
        # Encoders read Python strings several times faster than pandas's own.
        categories = pd.Index(known, dtype=object if self.keeps_unseen and has_words else None)
        return pd.Categorical.from_codes(np.array([*ours, -1])[codes], categories)


def frame_of(inputs: list[Input], table: Table) -> pd.DataFrame:
    """scikit-learn treats columns that are numbered as it treats an array."""
    return pd.DataFrame(
        {each.name or place: each.values(table) for place, each in enumerate(inputs)}, copy=False
    )


def holds_words(column: Column) -> bool:
    """Booleans and declared codes are categories in a table, and numbers to an estimator."""
    return not column.is_numeric and None in map(as_number, column.keys)
