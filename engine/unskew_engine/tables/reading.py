"""Read a user's CSV or Parquet file into a typed table."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.errors import InputError, blaming, listing
from unskew_engine.options import TableSpec
from unskew_engine.tables.cells import Cells
from unskew_engine.tables.dates import date_column
from unskew_engine.tables.delimited import split_cells
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.typing import typed_table
from unskew_engine.tables.values import key_of

MOST_COLUMNS = 2_000
MOST_ROWS = 50_000_000
MOST_CELLS = 1_000_000_000


def read_table(path: Path, spec: TableSpec) -> Table:
    with blaming("file"):
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        if is_parquet:
            raw = _read_parquet(path)
            names, comma_separated = raw.column_names, True
        else:
            raw, layout = split_cells(path.read_bytes(), spec)
            names, comma_separated = layout.names, layout.separator == ","
            _check_size(raw.num_rows, raw.num_columns)
        table = typed_table(raw.rename_columns(names), spec, comma_separated)
        filled = ~np.logical_and.reduce([column.missing for column in table])
        if not filled.any():
            raise InputError("The file has no rows.")
        table = table if filled.all() else table.take(filled)
        if not is_parquet:
            _refuse_totals(table)
            if not spec.columns:
                _check_header(table)
        return table


def _read_parquet(path: Path) -> pa.Table:
    try:
        file = pq.ParquetFile(path)
        _check_size(file.metadata.num_rows, file.metadata.num_columns)
        # pandas saves an unnamed index under this name. It is not one of the user's columns.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        return file.read(names)
    except (pa.ArrowException, OSError) as error:
        raise InputError("The Parquet file is damaged or cut short. Export it again.") from error


def _check_size(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS or rows * columns > MOST_CELLS:
        raise InputError(
            f"The file has {rows:,} rows and {columns:,} columns. The limits are {MOST_ROWS:,} "
            f"rows, {MOST_COLUMNS:,} columns and {MOST_CELLS:,} cells."
        )


def _refuse_totals(table: Table) -> None:
    """A last row of sums would be fitted as one very odd person."""
    numbers = [column for column in table if column.type == "numeric" and not column.missing[-1]]
    sums = [
        np.count_nonzero(column.values > 0) > 5
        and not (column.values < 0).any()
        and np.isclose(np.nansum(column.values[:-1]), column.values[-1], rtol=1e-4)
        for column in numbers
    ]
    if any(sums) and sum(sums) >= len(numbers) / 2:
        raise InputError("The last row holds the totals of the rows above it. Remove it.")


def _check_header(table: Table) -> None:
    """Refuse a first line that is really data: names of number columns would be numbers too."""
    named = [column for column in table if not column.identifies_rows]
    if named and all(_is_value_of(column) for column in named):
        raise InputError(
            f"The first line ({listing(table.names)}) looks like data. Add a header, or list "
            "the column names in spec.columns."
        )


def _is_value_of(column: Column) -> bool:
    if column.type == "date":
        return bool(date_column(Cells.of("", pa.array([column.name]), []), day_first=True))
    if column.is_numeric:
        return Cells.of("", pa.array([column.name]), []).with_point.is_complete
    return key_of(column.name) in column.keys
