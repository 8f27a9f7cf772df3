"""Give every column of a file its name and its type."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.errors import InputError, quoted, suggestion
from unskew_engine.tables.reading.cells import AmbiguousError, Cells, Place, data_row
from unskew_engine.tables.reading.column_types import numeric_column, typed_column
from unskew_engine.tables.reading.dates import date_column
from unskew_engine.tables.reading.sentinels import Sentinels
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import key_of
from unskew_schemas.base import MAX_TEXT
from unskew_schemas.tables import ColumnType, DecimalMark, Detected, TableSpec

Habit = TypeVar("Habit")


@dataclass(frozen=True)
class Typed:
    """A column, and what it proves about how the file writes numbers and dates."""

    column: Column
    mark: DecimalMark | None = None
    day_first: bool | None = None


def typed_table(
    raw: pa.Table, spec: TableSpec, detected: Detected | None = None, place: Place = data_row
) -> Table:
    """Notes the decimal mark and the order of dates in `detected`."""
    names = _names(raw.column_names)
    declared = _declared_types(names, spec)
    detected = detected or Detected(format="parquet")

    def typed(at: int, spec: TableSpec) -> Typed:
        return _typed(names[at], raw.column(at), declared.get(names[at]), spec, place)

    def typed_alone(at: int, spec: TableSpec) -> Typed | None:
        try:
            return typed(at, spec)
        except AmbiguousError:
            return None

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        first = list(pool.map(partial(typed_alone, spec=spec), range(len(names))))
    # `1.234` and `01/02/2027` read both ways, so the file's other columns decide.
    usual: DecimalMark | None = "." if detected.separator in (",", None) else None
    detected.decimal = spec.decimal or _agreed(each.mark for each in first if each) or usual
    detected.day_first = _agreed(each.day_first for each in first if each)
    day_first = detected.day_first if spec.day_first is None else spec.day_first
    settled = spec.model_copy(update={"decimal": detected.decimal, "day_first": day_first})
    columns = [(each or typed(at, settled)).column for at, each in enumerate(first)]
    if spec.missing:
        blank = Sentinels.of(spec.missing, detected.decimal, day_first).blank_values
        columns = [blank(column) if column.is_numeric else column for column in columns]

    is_named = [bool(name.strip()) for name in raw.column_names]
    kept = [
        column
        for at, column in enumerate(columns)
        if is_named[at] or column.name in declared or not _is_padding(column, any(is_named[:at]))
    ]
    if not kept:
        raise InputError("The file has no columns.")
    _require_equal_namesakes(columns)
    return Table(kept)


def _agreed(habits: Iterable[Habit | None]) -> Habit | None:
    shown = {habit for habit in habits if habit is not None}
    return shown.pop() if len(shown) == 1 else None


def _is_padding(nameless: Column, follows_a_name: bool) -> bool:
    """Whether the column comes from a separator at the end of each line, or holds the row numbers
    that pandas or R write.
    """
    is_index = not follows_a_name and nameless.type == "numeric" and nameless.is_whole
    return bool(nameless.missing.all() or (is_index and (nameless.values >= 0).all()))


def _names(header: list[str]) -> list[str]:
    # A byte-order mark stays in a name when files are pasted together.
    names = [name.replace("\ufeff", "").strip() for name in header]
    if any("\0" in name or len(name) > MAX_TEXT for name in names):
        raise InputError(f"A column's name has a NUL or over {MAX_TEXT:,} characters. Fix it.")
    return [name or f"unnamed_{at}" for at, name in enumerate(names, start=1)]


def _require_equal_namesakes(columns: list[Column]) -> None:
    """Refuse two columns of one name unless they are equal, as they are after a join."""
    first: dict[str, int] = {}
    for at, column in enumerate(columns):
        other = columns[first.setdefault(column.name, at)]
        if other is not column and not (
            (other.type, other.keys) == (column.type, column.keys)
            and np.array_equal(other.values, column.values, equal_nan=True)
        ):
            raise InputError(
                f"Columns {first[column.name] + 1} and {at + 1} have the same name and different "
                "values. Give each its own name or, if the file has no header, list the names in "
                "spec.columns."
            )


def _declared_types(names: list[str], spec: TableSpec) -> dict[str, ColumnType]:
    declared = {}
    for wanted, kind in spec.types.items():
        alike = (name for name in names if key_of(name) == key_of(wanted))
        if not (name := wanted if wanted in names else next(alike, None)):
            message = f"There is no column {quoted(wanted)}. {suggestion(wanted, names)}"
            raise InputError(message, "spec.types")
        declared[name] = kind
    return declared


def _typed(
    name: str, raw: pa.ChunkedArray, declared: ColumnType | None, spec: TableSpec, place: Place
) -> Typed:
    if declared in (None, "numeric") and _is_exact(raw, spec):
        return Typed(numeric_column(name, raw, place))
    if pa.types.is_floating(raw.type):
        raw = pc.if_else(pc.is_nan(raw), None, raw)
    try:
        cells = Cells.of(name, raw, place)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"Column {quoted(name)} holds {raw.type}, not single numbers or words. Remove it."
        ) from error
    if spec.missing:
        cells = Sentinels.of(spec.missing, spec.decimal, spec.day_first).blank_spellings(cells)
    if declared in (None, "date"):
        dates, day_first = date_column(cells, spec.day_first, bool(declared), spec.latest_year)
        if dates:
            return Typed(dates, day_first=day_first)
    column = typed_column(cells, declared, spec.decimal)
    return Typed(column, cells.proven_mark if column.is_numeric else None)


def _is_exact(raw: pa.ChunkedArray, spec: TableSpec) -> bool:
    """Whether the stored numbers can be used as they are.

    Others are converted through text, which keeps a 32-bit 0.1 as 0.1 and a 64-bit id exact.
    """
    if pa.types.is_integer(raw.type):
        return all(abs(bound or 0) < 2**53 for bound in pc.min_max(raw).as_py().values())
    # Infinity can be listed as missing only by its spelling.
    return bool(pa.types.is_float64(raw.type)) and not (
        spec.missing and pc.any(pc.is_inf(raw)).as_py()
    )
