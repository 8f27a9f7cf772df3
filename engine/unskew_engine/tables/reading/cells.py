"""A column as a file spells it, before it has a type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Ints, Mask
from unskew_engine.errors import InputError
from unskew_engine.tables.reading.numbers import SAMPLE_CELLS, Reading, read_numbers
from unskew_engine.tables.table import MISSING
from unskew_engine.tables.values import TYPED
from unskew_schemas.tables import DecimalMark

# Up to this many different words, among many different numbers or dates, are typos or remarks.
MAX_STRAYS = 10

Place = Callable[[int], str]
"""Where a row is in its file. Messages give that and never the value, which may be personal."""


class AmbiguousError(InputError):
    """A column can be read in two ways. The file's other columns may show which is right."""


def data_row(row: int) -> str:
    return f"data row {row + 1}"


@dataclass(frozen=True)
class Cells:
    """A column as written: its trimmed spellings, and each row's code among them.

    Where most cells differ, as measurements do, a spelling can be listed more than once.
    """

    name: str
    codes: Ints
    spellings: pa.Array
    is_typed: Mask
    """For each spelling, whether the file stores it as a number."""
    place: Place

    @classmethod
    def of(cls, name: str, cells: pa.Array | pa.ChunkedArray, place: Place = data_row) -> "Cells":
        codes, text = _coded(cells)
        is_number = pa.types.is_floating(text.type) or pa.types.is_decimal(text.type)
        text = text.cast(pa.string()).fill_null("")
        is_typed = np.asarray(pc.starts_with(text, TYPED), dtype=bool)
        text = pc.utf8_trim_whitespace(pc.utf8_ltrim(text, TYPED) if is_typed.any() else text)
        # A stored dictionary can list values that no row has.
        is_used = np.zeros(len(text) + 1, dtype=bool)
        is_used[codes] = True
        is_kept = is_used[:-1] & (np.asarray(pc.binary_length(text)) > 0)
        return cls(name, codes, text, is_typed | is_number, place).keeping(is_kept)

    def keeping(self, spellings: Mask) -> "Cells":
        """A copy in which rows with any other spelling are missing."""
        if spellings.all():
            return self
        codes = np.append(np.where(spellings, np.cumsum(spellings) - 1, MISSING), MISSING)
        kept, is_typed = self.spellings.filter(spellings), self.is_typed[spellings]
        return Cells(self.name, codes.astype(np.int32)[self.codes], kept, is_typed, self.place)

    @cached_property
    def distinct(self) -> "Cells":
        """A copy that lists each spelling once, as reading words or dates requires."""
        coded = pc.dictionary_encode(self.spellings)
        codes = np.append(np.asarray(coded.indices), np.int32(MISSING))[self.codes]
        is_typed = np.zeros(len(coded.dictionary), dtype=bool)
        return Cells(self.name, codes, coded.dictionary, is_typed, self.place)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]

    @cached_property
    def with_point(self) -> Reading:
        return read_numbers(self.spellings, ".")

    @cached_property
    def with_comma(self) -> Reading:
        point, comma = self.with_point, read_numbers(self.spellings, ",")
        numbers = np.where(self.is_typed, point.numbers, comma.numbers)
        return Reading(numbers, np.where(self.is_typed, point.unreadable, comma.unreadable))

    @cached_property
    def proven_mark(self) -> DecimalMark | None:
        """The decimal mark, if only one of the two marks makes every cell a number."""
        if not self.with_point.is_complete:
            return "," if self.with_comma.is_complete else None
        # The first cells usually rule out the comma, which saves reading the column twice.
        start = self.spellings[:SAMPLE_CELLS].filter(~self.is_typed[:SAMPLE_CELLS])
        return None if read_numbers(start, ",").is_complete and self.with_comma.is_complete else "."

    def first_of(self, spellings: Mask) -> str:
        """The place of the first row that has one of these spellings."""
        return self.place(int(np.argmax(np.append(spellings, False)[self.codes])))


def _repeats(cells: pa.Array | pa.ChunkedArray) -> bool:
    """Whether listing each value once is likely to be worth its time."""
    start = cells[:SAMPLE_CELLS].drop_null()
    return bool(len(pc.unique(start)) <= len(start) / 2)


def _coded(cells: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    if pa.types.is_dictionary(cells.type) or _repeats(cells):
        cells = pc.dictionary_encode(cells)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if pa.types.is_dictionary(cells.type):
        return np.asarray(cells.indices.cast(pa.int32()).fill_null(MISSING)), cells.dictionary
    return np.arange(len(cells), dtype=np.int32), cells
