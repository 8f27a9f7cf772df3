"""Give every column of a file its name and its type."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.errors import InputError, quoted, suggestion
from unskew_engine.tables.cells import Cells, Place, data_row
from unskew_engine.tables.column_types import numeric_column, typed_column
from unskew_engine.tables.dates import date_column
from unskew_engine.tables.numbers import plain_numbers
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import key_of
from unskew_schemas.base import LONGEST_TEXT
from unskew_schemas.tables import ColumnType, DecimalMark, Detected, TableSpec

GLIMPSE = 1000


@dataclass(frozen=True)
class Started:
    """A column that is typed, or that waits for the file's decimal mark, and what it proves."""

    column: Column | Cells
    mark: DecimalMark | None = None
    day_first: bool | None = None


def typed_table(
    raw: pa.Table, spec: TableSpec, detected: Detected | None = None, place: Place = data_row
) -> Table:
    """Notes the decimal mark and the order of dates in `detected`."""
    names = _names(raw.column_names)
    declared = _declared_types(names, spec)
    detected = detected or Detected(format="parquet")

    def start(name: str, cells: pa.ChunkedArray) -> Started:
        return _start(name, cells, declared.get(name), spec, place)

    def finish(column: Column | Cells) -> Column:
        if isinstance(column, Column):
            return column
        return typed_column(column, declared.get(column.name), detected.decimal)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        started = list(pool.map(start, names, raw.columns))
        # `1.234` reads both ways, so the file's other numbers decide, or else its separator.
        marks = {
            each.mark for each in started if detected.separator or isinstance(each.column, Cells)
        } - {None}
        usual: DecimalMark | None = "." if detected.separator in (",", None) else None
        detected.decimal = spec.decimal or (marks.pop() if len(marks) == 1 else usual)
        detected.day_first = next((e.day_first for e in started if e.day_first is not None), None)
        columns = list(pool.map(finish, [each.column for each in started]))
    # A separator at the end of each line leaves a column with no name and no values.
    pairs = zip(columns, raw.column_names, strict=True)
    if not (kept := [column for column, name in pairs if name.strip() or not column.missing.all()]):
        raise InputError("The file has no columns.")
    return Table(kept)


def _names(header: list[str]) -> list[str]:
    names = [name.strip() or f"unnamed_{place + 1}" for place, name in enumerate(header)]
    first: dict[str, int] = {}
    for place, name in enumerate(names, start=1):
        if first.setdefault(name, place) != place:
            raise InputError(
                f"Columns {first[name]} and {place} have the same name. Give each its own or, if "
                "the file has no header, list the names in spec.columns."
            )
    if any("\0" in name or len(name) > LONGEST_TEXT for name in names):
        raise InputError(f"A column's name has a NUL or over {LONGEST_TEXT:,} characters. Fix it.")
    return names


def _declared_types(names: list[str], spec: TableSpec) -> dict[str, ColumnType]:
    declared = {}
    for wanted, kind in spec.types.items():
        alike = (name for name in names if key_of(name) == key_of(wanted))
        if not (name := wanted if wanted in names else next(alike, None)):
            message = f"There is no column {quoted(wanted)}. {suggestion(wanted, names)}"
            raise InputError(message, "spec.types")
        declared[name] = kind
    return declared


def _start(
    name: str, cells: pa.ChunkedArray, declared: ColumnType | None, spec: TableSpec, place: Place
) -> Started:
    may_be_numbers = declared in (None, "numeric") and not spec.missing
    # Text keeps 0.1 in a 32-bit float as 0.1, and a 64-bit id exact.
    is_exact = pa.types.is_float64(cells.type) or (
        pa.types.is_integer(cells.type)
        and all(abs(bound or 0) < 2**53 for bound in pc.min_max(cells).as_py().values())
    )
    if is_exact and may_be_numbers:
        return Started(
            numeric_column(name, cells, place), "." if pa.types.is_floating(cells.type) else None
        )
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        if may_be_numbers and pa.types.is_string(cells.type):
            mark = Cells.of(name, cells[:GLIMPSE], []).proven_mark
            if (numbers := plain_numbers(cells, has_point=mark == ".")) is not None:
                return Started(Column(name, "numeric", numbers), mark)
        written = Cells.of(name, cells, spec.missing, place)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"Column {quoted(name)} holds {cells.type}, not single numbers or words. Remove it."
        ) from error
    if declared in (None, "date"):
        dates, day_first = date_column(written, spec.day_first, bool(declared))
        if dates:
            return Started(dates, day_first=day_first)
    return Started(written, written.proven_mark if declared in (None, "numeric") else None)
