"""Read a user's CSV or Parquet file into a typed table."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unskew_engine.errors import InputError, blaming, listing, quoted, suggestion
from unskew_engine.options import ColumnType, DecimalMark, TableSpec
from unskew_engine.tables.column_types import Cells, numeric_column, typed_column
from unskew_engine.tables.dates import iso_dates
from unskew_engine.tables.delimited import split_cells
from unskew_engine.tables.table import Column, Table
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
        table = _typed_table(raw, names, spec, comma_separated)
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


def _typed_table(raw: pa.Table, header: list[str], spec: TableSpec, comma_separated: bool) -> Table:
    names = [name.strip() or f"unnamed_{place + 1}" for place, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The header repeats {listing(repeated)}. Give each column its own name or, if the "
            "file has no header, list the names in spec.columns."
        )
    declared = _declared_types(names, spec)
    stored = [
        _stored_column(name, cells.combine_chunks(), declared.get(name), spec)
        for name, cells in zip(names, raw.columns, strict=True)
    ]
    cells = [column for column in stored if isinstance(column, Cells)]
    mark = spec.decimal or _decimal_mark(cells, comma_separated)
    columns = [
        typed_column(column, declared.get(column.name), mark)
        if isinstance(column, Cells)
        else column
        for column in stored
    ]
    # A separator at the end of each line leaves a column with no name and no values.
    kept = [
        c for c, name in zip(columns, header, strict=True) if name.strip() or not c.missing.all()
    ]
    if not kept:
        raise InputError("The file has no columns.")
    return Table(kept)


def _declared_types(names: list[str], spec: TableSpec) -> dict[str, ColumnType]:
    declared = {}
    for wanted, kind in spec.types.items():
        alike = (name for name in names if key_of(name) == key_of(wanted))
        if not (name := wanted if wanted in names else next(alike, None)):
            message = f"There is no column {quoted(wanted)}. {suggestion(wanted, names)}"
            raise InputError(message, "spec.types")
        declared[name] = kind
    return declared


def _stored_column(
    name: str, cells: pa.Array, declared: ColumnType | None, spec: TableSpec
) -> Column | Cells:
    """Numbers that the file stores as numbers are done. Everything else is typed from its text."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    # Text keeps 0.1 in a 32-bit float as 0.1, and a 64-bit id exact.
    is_exact = pa.types.is_float64(cells.type) or (
        pa.types.is_integer(cells.type)
        and all(abs(bound or 0) < 2**53 for bound in pc.min_max(cells).as_py().values())
    )
    if is_exact and declared in (None, "numeric") and not spec.missing:
        return numeric_column(name, cells)
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException as error:
        raise InputError(
            f"Column {quoted(name)} holds {cells.type}, not single numbers or words. Remove it."
        ) from error
    written = Cells.of(name, text, spec.missing)
    if declared:
        return written
    return replace(written, spellings=iso_dates(name, written.spellings, spec.day_first))


def _decimal_mark(columns: list[Cells], comma_separated: bool) -> DecimalMark | None:
    """`1.234` reads both ways, so let the file's other numbers decide, or else its separator."""
    proven = {column.proven_mark for column in columns} - {None}
    if len(proven) == 1:
        return proven.pop()
    return "." if comma_separated else None


def _refuse_totals(table: Table) -> None:
    """A last row of sums would be fitted as one very odd person."""
    numbers = [column for column in table if column.is_numeric and not column.missing[-1]]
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
    if column.is_numeric:
        return Cells.of("", pa.array([column.name]), []).with_point.is_complete
    return key_of(column.name) in column.keys
