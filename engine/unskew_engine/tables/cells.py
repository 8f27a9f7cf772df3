"""A column as a file spells it, before it has a type."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Ints
from unskew_engine.errors import quoted
from unskew_engine.options import DecimalMark
from unskew_engine.tables.numbers import Reading, read_numbers
from unskew_engine.tables.table import MISSING


@dataclass(frozen=True)
class Cells:
    """A column as written: its distinct trimmed spellings, and each row's code among them."""

    name: str
    codes: Ints
    spellings: pa.Array

    @classmethod
    def of(cls, name: str, text: pa.Array, missing_words: list[str]) -> "Cells":
        raw = pc.dictionary_encode(text)
        trimmed = pc.utf8_trim_whitespace(raw.dictionary)
        blanks = pa.array(["", *(word.strip().lower() for word in missing_words)])
        blank = pc.is_in(pc.utf8_lower(trimmed), value_set=blanks)
        coded = pc.dictionary_encode(pc.if_else(blank, None, trimmed))
        codes = coded.indices.take(raw.indices).fill_null(MISSING).to_numpy()
        return cls(name, codes, coded.dictionary)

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

    def example(self, spelling: int) -> str:
        row = np.argmax(self.codes == spelling) + 1
        return f"{quoted(self.spellings[spelling].as_py())} in data row {row}"
