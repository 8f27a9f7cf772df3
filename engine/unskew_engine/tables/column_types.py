"""Give each column of a file its type. Readers' own guesses misread ordinary files silently."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.errors import InputError, quoted
from unskew_engine.tables.cells import Cells, Place
from unskew_engine.tables.dates import date_column
from unskew_engine.tables.numbers import MISSING_KEYS, Reading, has_codes
from unskew_engine.tables.predicates import is_in
from unskew_engine.tables.table import MISSING, Column, Table
from unskew_engine.tables.values import as_number
from unskew_schemas.base import LONGEST_TEXT
from unskew_schemas.tables import ColumnType, DecimalMark

MOST_CATEGORIES = 20_000
FEWEST_TEXT_VALUES = 20


def typed_column(cells: Cells, declared: ColumnType | None, mark: DecimalMark | None) -> Column:
    """`mark` is the file's decimal mark, or None if nothing says which it is."""
    if declared in ("categorical", "text") or (declared is None and has_codes(cells.spellings)):
        return _words(cells, declared)
    reading = _reading(cells, mark)
    has_numbers = np.isfinite(reading.numbers).any() or len(cells.spellings) == 0
    if reading.is_complete and (has_numbers or declared):
        return Column(cells.name, "numeric", np.append(reading.numbers, np.nan)[cells.codes])
    if declared or _is_numbers_with_strays(cells, reading):
        raise InputError(
            f"Column {quoted(cells.name)} should hold numbers, but has something else in "
            f"{cells.first_of(reading.unreadable)}. Correct it, list it in spec.missing, or "
            "declare the column categorical in spec.types."
        )
    return _words(cells, None)


def numeric_column(name: str, numbers: pa.ChunkedArray, place: Place) -> Column:
    """From a file that stores numbers as numbers."""
    values = numbers.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if (infinite := np.isinf(values)).any():
        raise InputError(
            f"Column {quoted(name)} is infinite in {place(int(np.argmax(infinite)))}. "
            "Replace it with a number or leave the cell empty."
        )
    return Column(name, "numeric", values)


def with_type_of(column: Column, model: Column) -> Column:
    """The column as it would be read in the file that `model` comes from."""
    if column.type == model.type or not (column.is_numeric or model.is_numeric):
        return column
    cells = Cells.of(column.name, column.to_arrow().cast(pa.string()), [])
    if not model.is_numeric:
        # Among numbers `NA` was read as missing. If training has it as a category, it is that.
        words = [key for key in model.keys if key in MISSING_KEYS] if column.missing.any() else []
        if len(words) == 1 and not model.missing.any():
            cells = Cells.of(
                column.name, column.to_arrow().cast(pa.string()).fill_null(words[0]), []
            )
        return _words(cells, "text" if len(cells.spellings) > MOST_CATEGORIES else "categorical")
    dates = model.type == "date" and date_column(cells, day_first=None, is_declared=True)[0]
    return dates or typed_column(cells, "numeric", None)


def with_missing(table: Table, words: list[str]) -> Table:
    """The table as it would be read with these words in `spec.missing`."""
    return Table(_with_missing(column, words) for column in table)


def _with_missing(column: Column, words: list[str]) -> Column:
    usable = [w for w in words if as_number(w) is not None] if column.is_numeric else words
    if not usable or column.type == "date":
        return column
    blank = np.nan if column.is_numeric else MISSING
    return replace(column, values=np.where(is_in(column, usable), blank, column.values))


def _reading(cells: Cells, mark: DecimalMark | None) -> Reading:
    point, comma = cells.with_point, cells.with_comma
    if not (point.is_complete and comma.is_complete):
        return min(point, comma, key=lambda reading: int(reading.unreadable.sum()))
    differs = np.abs(point.numbers - comma.numbers) > 0
    if mark is None and differs.any():
        raise InputError(
            f"In {cells.first_of(differs)} of column {quoted(cells.name)}, a mark could set off "
            'either decimals or thousands. Set spec.decimal to "." or ",".'
        )
    return comma if mark == "," else point


def _is_numbers_with_strays(cells: Cells, reading: Reading) -> bool:
    """A typo must not turn a measurement into hundreds of categories unnoticed."""
    strays = reading.unreadable
    return bool(
        strays.sum() <= 3
        and np.isfinite(reading.numbers).sum() > 10
        and cells.counts[strays].sum() <= 0.1 * cells.counts.sum()
    )


def _words(cells: Cells, declared: ColumnType | None) -> Column:
    as_written = Column(cells.name, "text", cells.codes, cells.spellings)
    # No respelling brings this many values under the limit, so do not spend time comparing them.
    if declared == "text" or (not declared and len(cells.spellings) > 4 * MOST_CATEGORIES):
        return as_written
    is_long = pc.utf8_length(cells.spellings).to_numpy() > LONGEST_TEXT
    # No pattern could name such a value.
    if (unnameable := is_long | pc.match_substring(cells.spellings, "\0").to_numpy(False)).any():
        if not declared:
            return as_written
        raise InputError(
            f"In {cells.first_of(unnameable)}, column {quoted(cells.name)} has a NUL or over "
            f"{LONGEST_TEXT:,} characters, which a category cannot. Declare it as text."
        )
    keys = pa.array(as_written.keys, pa.string())
    distinct = pc.count_distinct(keys).as_py()
    if declared and distinct > MOST_CATEGORIES:
        raise InputError(
            f"Column {quoted(cells.name)} has {distinct:,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Group the rare ones, or declare it as text in spec.types."
        )
    mostly_unique = distinct >= FEWEST_TEXT_VALUES and distinct > cells.counts.sum() / 2
    if not declared and (mostly_unique or distinct > MOST_CATEGORIES):
        return as_written
    # Sorted by key, so that row order cannot change a result. The commonest spelling is kept.
    category = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    order = np.lexsort((-cells.counts, category))
    commonest = order[np.unique(category[order], return_index=True)[1]]
    codes = np.append(category, np.int32(MISSING))[cells.codes]
    return replace(
        as_written, type="categorical", values=codes, categories=cells.spellings.take(commonest)
    )
