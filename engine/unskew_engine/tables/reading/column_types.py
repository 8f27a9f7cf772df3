"""Give a column its type. Libraries guess types too, but they silently misread ordinary files."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.errors import InputError, quoted
from unskew_engine.tables.reading.cells import MAX_STRAYS, AmbiguousError, Cells, Place
from unskew_engine.tables.reading.dates import date_column
from unskew_engine.tables.reading.limits import MAX_CATEGORIES
from unskew_engine.tables.reading.numbers import (
    MISSING_KEYS,
    SAMPLE_CELLS,
    Reading,
    has_codes,
    matches,
)
from unskew_engine.tables.reading.sentinels import Sentinels
from unskew_engine.tables.table import MAX_CODES, MISSING, Column, Table
from unskew_schemas.base import MAX_TEXT
from unskew_schemas.tables import ColumnType, DecimalMark

# In a very short table even categories are mostly unique, so text needs this many values.
MIN_TEXT_VALUES = 20
# Up to this many distinct numbers may be the steps of a scale, such as `1, 2, 3, 4+`.
MAX_SCALE_STEPS = 10
# The open end of a scale, such as `4+`, `<18` or `10 or more`, or a range such as `5-9`.
BAND = r"(?i)^([<>≤≥]=? ?\d+|\d+ ?(\+|(or|and) \w+|- ?\d+))$"
LETTERED_CODE = r"^\pL.*\d"


def typed_column(cells: Cells, declared: ColumnType | None, mark: DecimalMark | None) -> Column:
    """`mark` is the file's decimal mark, or None if nothing says which it is."""
    if declared in ("categorical", "text") or (declared is None and not _may_be_numbers(cells)):
        return _words(cells, declared)
    reading = _reading(cells, mark)
    has_numbers = np.isfinite(reading.numbers).any() or len(cells.spellings) == 0
    if reading.is_complete and (has_numbers or declared):
        _require_one_scale(cells, reading)
        return Column(cells.name, "numeric", np.append(reading.numbers, np.nan)[cells.codes])
    if declared or _is_numbers_with_strays(cells, reading):
        raise InputError(
            f"Column {quoted(cells.name)} should hold numbers, but has something else in "
            f"{cells.first_of(reading.unreadable)}. Correct it, list it in spec.missing, or "
            "declare the column categorical in spec.types."
        )
    return _words(cells, None)


def _may_be_numbers(cells: Cells) -> bool:
    """False for codes, and for free text, which would be slow to try."""
    if has_codes(
        cells.spellings.filter(~cells.is_typed) if cells.is_typed.any() else cells.spellings
    ):
        return False
    if len(cells.spellings) <= SAMPLE_CELLS:
        return True
    spread = np.linspace(0, len(cells.spellings) - 1, SAMPLE_CELLS).astype(int)
    sample = Cells.of("", cells.spellings.take(spread)).distinct
    if sample.with_point.is_complete:
        return True
    return bool(
        (sample.with_point.unreadable & sample.with_comma.unreadable).sum() < SAMPLE_CELLS / 2
    )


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
    """The column as it would be read if it were in the same file as the column `model`."""
    if column.type == model.type or not (column.is_numeric or model.is_numeric):
        return column
    if not model.is_numeric:
        spelt = column.to_arrow().cast(pa.string())
        # Among numbers, `NA` was read as missing. Restore it if the training data has it as a
        # category.
        words = [key for key in model.keys if key in MISSING_KEYS] if column.missing.any() else []
        if len(words) == 1 and not model.missing.any():
            spelt = spelt.fill_null(words[0])
        cells = Cells.of(column.name, spelt).distinct
        return _words(cells, "text" if len(cells.spellings) > MAX_CATEGORIES else "categorical")
    cells = Cells.of(column.name, column.to_coded())
    dates = model.type == "date" and date_column(cells, day_first=None, is_declared=True)[0]
    return dates or typed_column(cells, "numeric", None)


def with_missing(table: Table, words: list[str]) -> Table:
    """The table as it would be read with these words in `spec.missing`."""
    if not words:
        return table
    sentinels = Sentinels.of(words)
    return Table(_with_missing(column, sentinels) for column in table)


def _with_missing(column: Column, sentinels: Sentinels) -> Column:
    if column.is_numeric:
        return sentinels.blank_values(column)
    before = Cells.of(column.name, column.to_coded())
    if (after := sentinels.blank_spellings(before)) is before:
        return column
    # If the cells alone would not give this type, the user declared it, so keep it.
    if _inferred(before, column).type != column.type:
        return _words(after, column.type)
    retyped = _inferred(after, column)
    return sentinels.blank_values(retyped) if retyped.is_numeric else retyped


def _inferred(cells: Cells, column: Column) -> Column:
    """Infer the column's type, and leave it as words if that fails.

    If a model later needs the column as numbers or dates, `with_type_of` reports why it is not.
    """
    with suppress(InputError):
        return date_column(cells, None)[0] or typed_column(cells, None, ".")
    return _words(cells, column.type)


def _reading(cells: Cells, mark: DecimalMark | None) -> Reading:
    if cells.proven_mark:
        return cells.with_point if cells.proven_mark == "." else cells.with_comma
    point, comma = cells.with_point, cells.with_comma
    if not point.is_complete:
        return min(point, comma, key=lambda reading: int(reading.unreadable.sum()))
    differs = np.abs(point.numbers - comma.numbers) > 0
    if mark is None and differs.any():
        raise AmbiguousError(
            f"In {cells.first_of(differs)} of column {quoted(cells.name)}, a mark could set off "
            'either decimals or thousands. Set spec.decimal to "." or ",".'
        )
    return comma if mark == "," else point


def _require_one_scale(cells: Cells, reading: Reading) -> None:
    """Refuse a column that mixes percentages with larger plain numbers.

    Beside `12%`, a plain 0.15 is a share, but a plain 15 has probably lost its percent sign.
    """
    if not pc.any(pc.ends_with(cells.spellings, "%")).as_py():
        return
    bare = ~matches(cells.spellings, "%") & ~cells.is_typed & (np.abs(reading.numbers) > 1)
    if bare.any():
        raise InputError(
            f"Column {quoted(cells.name)} holds percentages, but the number in "
            f"{cells.first_of(bare)} has no percent sign. Add it, or list the number in "
            "spec.missing."
        )


def _is_numbers_with_strays(cells: Cells, reading: Reading) -> bool:
    """Whether the column is a measurement with some stray words, such as typos or remarks.

    Such a column is refused, since it would otherwise become hundreds of categories unnoticed.
    """
    numbers = len(np.unique(reading.numbers[np.isfinite(reading.numbers)]))
    if numbers <= MAX_SCALE_STEPS:
        return False
    strays = pc.unique(cells.spellings.filter(reading.unreadable))
    is_rare = cells.counts[reading.unreadable].sum() <= cells.counts.sum() / 4
    if len(strays) > MAX_STRAYS:
        # Diagnoses and ticket numbers mix digits alone with codes such as `V57`.
        return bool(is_rare and matches(strays, LETTERED_CODE).mean() < 0.5)
    return bool(numbers > MAX_CODES or (is_rare and not matches(strays, BAND).all()))


def _words(cells: Cells, declared: ColumnType | None) -> Column:
    cells = cells.distinct
    as_written = Column(cells.name, "text", cells.codes, cells.spellings)
    # Merging spellings cannot bring this many values under the limit, so skip that work.
    if declared == "text" or (not declared and len(cells.spellings) > 4 * MAX_CATEGORIES):
        return as_written
    is_long = pc.utf8_length(cells.spellings).to_numpy() > MAX_TEXT
    # No pattern could name such a value.
    if (unnameable := is_long | pc.match_substring(cells.spellings, "\0").to_numpy(False)).any():
        if not declared:
            return as_written
        raise InputError(
            f"In {cells.first_of(unnameable)}, column {quoted(cells.name)} has a NUL or over "
            f"{MAX_TEXT:,} characters, which a category cannot. Declare it as text."
        )
    keys = pa.array(as_written.keys, pa.string())
    distinct = pc.count_distinct(keys).as_py()
    if declared and distinct > MAX_CATEGORIES:
        raise InputError(
            f"Column {quoted(cells.name)} has {distinct:,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}. Group the rare ones, or declare it as text in spec.types."
        )
    mostly_unique = distinct >= MIN_TEXT_VALUES and distinct > cells.counts.sum() / 2
    if not declared and (mostly_unique or distinct > MAX_CATEGORIES):
        return as_written
    # Sorted by key, so that row order cannot change a result. The commonest spelling is kept.
    category = pc.rank(keys, tiebreaker="dense").to_numpy().astype(np.int32) - 1
    order = np.lexsort((-cells.counts, category))
    commonest = order[np.unique(category[order], return_index=True)[1]]
    codes = np.append(category, np.int32(MISSING))[cells.codes]
    return replace(
        as_written, type="categorical", values=codes, categories=cells.spellings.take(commonest)
    )
