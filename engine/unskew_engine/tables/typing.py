"""Give every column of a file its name and its type."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.errors import InputError, listing, quoted, suggestion
from unskew_engine.options import ColumnType, DecimalMark, TableSpec
from unskew_engine.tables.cells import Cells
from unskew_engine.tables.column_types import numeric_column, typed_column
from unskew_engine.tables.dates import date_column
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import key_of


def typed_table(raw: pa.Table, spec: TableSpec, comma_separated: bool = True) -> Table:
    header = raw.column_names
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
    dates = declared in (None, "date") and date_column(written, spec.day_first, bool(declared))
    return dates or written


def _decimal_mark(columns: list[Cells], comma_separated: bool) -> DecimalMark | None:
    """`1.234` reads both ways, so let the file's other numbers decide, or else its separator."""
    proven = {column.proven_mark for column in columns} - {None}
    if len(proven) == 1:
        return proven.pop()
    return "." if comma_separated else None
