"""The values of `spec.missing`, in whichever way a column spells them."""

from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Floats
from unskew_engine.tables.reading.cells import Cells
from unskew_engine.tables.reading.dates import DATE_AND_TIME, read_dates
from unskew_engine.tables.reading.numbers import CODE, matches, read_numbers
from unskew_engine.tables.table import Column
from unskew_engine.tables.values import key_of
from unskew_schemas.tables import DecimalMark

# Comparing the spellings of more values than this is slow, and such a column is free text.
MAX_RESPELLED_VALUES = 100_000


@dataclass(frozen=True)
class Sentinels:
    words: list[str]
    numbers: Floats
    days: Floats

    @classmethod
    def of(
        cls, words: list[str], mark: DecimalMark | None = None, day_first: bool | None = None
    ) -> "Sentinels":
        spellings = pa.array([word.strip() for word in words], pa.string())
        # `0000` is a code, and does not make each 0 missing.
        plain = spellings.filter(~matches(spellings, CODE))
        usual = read_numbers(plain, mark or ".").numbers
        other = read_numbers(plain, "." if mark == "," else ",").numbers
        days = _days(spellings, day_first)
        return cls(words, np.where(np.isnan(usual), other, usual), days[~np.isnan(days)])

    def blank_values(self, column: Column) -> Column:
        """For a column of numbers or dates."""
        found = np.isin(column.values, self.days if column.type == "date" else self.numbers)
        if not found.any():
            return column
        return replace(column, values=np.where(found, np.nan, column.values))

    def blank_spellings(self, cells: Cells) -> Cells:
        """Mark missing cells before the column is typed, since a marker can hide its type."""
        if not self.words:
            return cells
        lower = pa.array([word.strip().lower() for word in self.words])
        found = np.array(pc.is_in(pc.utf8_lower(cells.spellings), value_set=lower), dtype=bool)
        if len(cells.spellings) <= MAX_RESPELLED_VALUES:
            keys = set(map(key_of, self.words))
            found |= np.array([key_of(each) in keys for each in cells.spellings.to_pylist()], bool)
        if len(self.days) and (dated := matches(cells.spellings, DATE_AND_TIME)).any():
            # A date whose day and month could be swapped is matched later, once their order is
            # known.
            readings = _days(cells.spellings.filter(dated), None)
            is_sentinel = np.isin(readings, self.days)
            found[dated] |= is_sentinel.any(axis=0) & (is_sentinel | np.isnan(readings)).all(axis=0)
        return cells.keeping(~found)


def _days(spellings: pa.Array, day_first: bool | None) -> Floats:
    """A row for each way to read the spellings."""
    orders = [True, False] if day_first is None else [day_first]
    return np.array([read_dates(spellings, each, date.today().year, True) for each in orders])
