"""Refuse a first or last line that is not what it seems."""

import numpy as np
import pyarrow as pa

from unskew_engine.errors import InputError
from unskew_engine.tables.cells import Cells
from unskew_engine.tables.dates import date_column
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import key_of


def refuse_totals(table: Table) -> None:
    """A last row of sums would be fitted as one very odd person."""
    numbers = [column for column in table if column.type == "numeric" and not column.missing[-1]]
    sums = [
        column.values[-1] >= np.nanmax(column.values[-1000:])
        and np.count_nonzero(column.values > 0) > 5
        and not (column.values < 0).any()
        and np.isclose(np.nansum(column.values[:-1]), column.values[-1], rtol=1e-4)
        for column in numbers
    ]
    if any(sums) and sum(sums) >= len(numbers) / 2:
        raise InputError("The last row holds the totals of the rows above it. Remove it.")


def refuse_data_as_header(table: Table) -> None:
    """Refuse a first line that is really data: names of number columns would be numbers too."""
    strangers = (column for column in table if not _is_value_of(column))
    if all(c.identifies_rows for c in strangers) and not all(c.identifies_rows for c in table):
        raise InputError(
            "The first line looks like data. Add a header, or list "
            "the column names in spec.columns."
        )


def _is_value_of(column: Column) -> bool:
    if column.type == "date":
        return bool(date_column(Cells.of("", pa.array([column.name]), []), day_first=True)[0])
    if column.is_numeric:
        return Cells.of("", pa.array([column.name]), []).with_point.is_complete
    return column.type != "text" and key_of(column.name) in column.keys
