"""A column as a file spells it, before it has a type."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Ints, Mask
from unskew_engine.tables.numbers import Reading, read_numbers
from unskew_engine.tables.table import MISSING
from unskew_schemas.tables import DecimalMark

Place = Callable[[int], str]
"""Where a row is in its file. Messages give that and never the value, which may be personal."""


def data_row(row: int) -> str:
    return f"data row {row + 1}"


@dataclass(frozen=True)
class Cells:
    """A column as written: its distinct trimmed spellings, and each row's code among them."""

    name: str
    codes: Ints
    spellings: pa.Array
    place: Place

    @classmethod
    def of(
        cls,
        name: str,
        cells: pa.Array | pa.ChunkedArray,
        missing_words: list[str],
        place: Place = data_row,
    ) -> "Cells":
        raw = pc.dictionary_encode(cells)
        raw = raw.combine_chunks() if isinstance(raw, pa.ChunkedArray) else raw
        # A stored dictionary can list values that no row has.
        is_used = np.bincount(raw.indices.drop_null(), minlength=len(raw.dictionary)) > 0
        trimmed = pc.utf8_trim_whitespace(pc.if_else(is_used, raw.dictionary.cast(pa.string()), ""))
        blanks = pa.array(["", *(word.strip().lower() for word in missing_words)])
        blank = pc.is_in(pc.utf8_lower(trimmed), value_set=blanks)
        coded = pc.dictionary_encode(pc.if_else(blank, None, trimmed))
        codes = coded.indices.take(raw.indices).fill_null(MISSING).to_numpy()
        return cls(name, codes, coded.dictionary, place)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]

    @cached_property
    def with_point(self) -> Reading:
        return read_numbers(self.spellings, ".")

    @cached_property
    def with_comma(self) -> Reading:
        if pc.any(pc.match_substring_regex(self.spellings, "[.,]")).as_py():
            return read_numbers(self.spellings, ",")
        return self.with_point

    @property
    def proven_mark(self) -> DecimalMark | None:
        """The decimal mark, if the column is numbers under one mark only."""
        if self.with_point.is_complete == self.with_comma.is_complete:
            return None
        return "." if self.with_point.is_complete else ","

    def first_of(self, spellings: Mask) -> str:
        """The place of the first row that has one of these spellings."""
        return self.place(int(np.argmax(np.append(spellings, False)[self.codes])))
