"""Numbers as people write them: decimal commas, thousands marks, currency and percent signs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Floats, Mask
from unskew_schemas.tables import DecimalMark

# Missing only in a column that is otherwise numbers. Among words, `NA` may be Namibia.
MISSING_WORDS = pa.array(
    [
        *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "missing", "unknown"),
        *("?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "<na>", "\\n"),
        *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!"),
    ]
)
MISSING_KEYS = set(MISSING_WORDS.to_pylist())
PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# A leading zero marks a code, and a float cannot hold every 16-digit integer.
CODE = r"^(0\d+|\d{16,})$"
UNITS = r"[\pZ ]*[\p{Sc}%][\pZ ]*"
GROUPING = r"'\x{2019}\pZ "


@dataclass(frozen=True)
class Reading:
    """Spellings read under one decimal mark. `numbers` is NaN where one is not a number."""

    numbers: Floats
    unreadable: Mask

    @property
    def is_complete(self) -> bool:
        return not self.unreadable.any()


def read_numbers(spellings: pa.Array, mark: DecimalMark) -> Reading:
    blank = pc.is_in(pc.utf8_lower(spellings), value_set=MISSING_WORDS)
    readable = pc.match_substring_regex(spellings, PLAIN)
    if mark == "," or not pc.all(pc.or_(readable, blank)).as_py():
        spellings = _plain_spellings(spellings, mark)
        readable = pc.match_substring_regex(spellings, PLAIN)
    numbers = pc.if_else(readable, spellings, None).cast(pa.float64())
    values = numbers.to_numpy(zero_copy_only=False)
    return Reading(values, ~np.isfinite(values) & ~blank.to_numpy(zero_copy_only=False))


def has_codes(spellings: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring_regex(spellings, CODE)).as_py())


def _plain_spellings(spellings: pa.Array, mark: DecimalMark) -> pa.Array:
    """`-1234.5` for each well-formed number, and an empty string for the rest."""
    other = "," if mark == "." else "."
    thousands = f"[{other}{GROUPING}]"
    text = pc.replace_substring(spellings, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, UNITS, "", max_replacements=1)
    text = pc.replace_substring_regex(text, r"^\((.+)\)$", r"-\1")
    whole = rf"(\d*|[1-9]\d{{0,2}}({thousands}\d{{2}})*({thousands}\d{{3}})+)"
    well_formed = pc.match_substring_regex(text, rf"^[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?$")
    text = pc.replace_substring(pc.replace_substring_regex(text, thousands, ""), mark, ".")
    return pc.if_else(well_formed, text, "")


def plain_numbers(cells: pa.ChunkedArray, *, has_point: bool) -> Floats | None:
    """The quick way, for a column of nothing but plain numbers and empty cells. Otherwise None.

    Unless the decimal mark is known to be a point, only whole numbers are plain.
    """
    numbers, done = np.empty(len(cells)), 0
    for chunk in cells.chunks:
        lengths = pc.binary_length(chunk).fill_null(0).to_numpy()
        text = chunk if lengths.all() else pc.if_else(lengths > 0, chunk, None)
        try:
            parsed = text.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        has_zero_first = pc.starts_with(chunk, "0").fill_null(False).to_numpy(zero_copy_only=False)
        may_be_code = has_zero_first & (lengths > 1) & ((parsed >= 1) | (not has_point))
        is_odd = may_be_code.any() or (np.abs(parsed) >= 1e15).any()
        if is_odd or (not has_point and b"." in chunk.buffers()[2].to_pybytes()):
            return None
        numbers[done : (done := done + len(parsed))] = parsed
    return None if np.isnan(numbers[:1000]).all() else numbers
