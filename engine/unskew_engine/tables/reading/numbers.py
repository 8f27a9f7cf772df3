"""Numbers as people write them: decimal commas, thousands marks, currency and percent signs."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Floats, Mask
from unskew_schemas.tables import DecimalMark

# Missing only in a column that is otherwise numbers. Among words, `NA` may be Namibia.
MISSING_WORDS = pa.array(
    [
        *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "unknown"),
        *("?", "-", "--", ".", "..", "\N{EN DASH}", "\N{EM DASH}", "<na>", "\\n", "(null)"),
        *("#n/a", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
    ]
)
MISSING_KEYS = set(MISSING_WORDS.to_pylist())
# This many cells are tested first, to choose how a long column is read.
SAMPLE_CELLS = 2000
PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# These digits are codes and not numbers: those with a leading zero, and those with 16 or more
# digits, which a float cannot hold exactly.
CODE = r"^(0\d+|\d{16,})$"
CURRENCY_OR_PERCENT = r"[\pZ ]*[\p{Sc}%][\pZ ]*"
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
    """The one place where text becomes numbers."""
    numbers = _floats(spellings, mark)
    unreadable = ~np.isfinite(numbers)
    if unreadable.any():
        unreadable[unreadable] = ~is_missing_word(spellings.filter(unreadable))
    return Reading(numbers, unreadable)


def is_missing_word(spellings: pa.Array) -> Mask:
    return np.asarray(pc.is_in(pc.utf8_lower(spellings), value_set=MISSING_WORDS))


def matches(spellings: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(spellings, pattern), dtype=bool)


def has_codes(spellings: pa.Array) -> bool:
    digits = spellings.filter(pc.ascii_is_decimal(spellings))
    is_long = pc.greater(pc.binary_length(digits), 15)
    return bool(matches(digits.filter(pc.or_(pc.starts_with(digits, "0"), is_long)), CODE).any())


def _floats(spellings: pa.Array, mark: DecimalMark) -> Floats:
    """Parse the spellings with Arrow.

    Only those that are not plain numbers are rewritten first, because that is slow.
    """
    if mark == "." and matches(spellings[:SAMPLE_CELLS], PLAIN).all():
        with suppress(pa.ArrowInvalid):
            return np.asarray(spellings.cast(pa.float64()))
    is_odd = ~matches(spellings, PLAIN if mark == "." else r"^[+-]?\d+$")
    if is_odd.any():
        respelt = _plain_spellings(spellings.filter(is_odd), mark)
        spellings = pc.replace_with_mask(spellings, is_odd, respelt)
    return np.asarray(spellings.cast(pa.float64()))


def _plain_spellings(spellings: pa.Array, mark: DecimalMark) -> pa.Array:
    """`-1234.5` for each well-formed number, and null for the rest."""
    other = "," if mark == "." else "."
    thousands = f"[{other}{GROUPING}]"
    text = pc.replace_substring(spellings, "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, CURRENCY_OR_PERCENT, "", max_replacements=1)
    # Accountants write a negative number in brackets, or with the sign last.
    text = pc.replace_substring_regex(text, r"^(?:\((.+)\)|(.*[.,]\d+)-)$", r"-\1\2")
    whole = rf"(\d*|[1-9]\d{{0,2}}({thousands}\d{{2}})*({thousands}\d{{3}})+)"
    well_formed = matches(text, rf"^[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?$")
    text = pc.replace_substring(pc.replace_substring_regex(text, thousands, ""), mark, ".")
    # Writing 12.3% as `12.3e-2` gives exactly the 0.123 that a workbook stores. Dividing by 100
    # does not.
    hundredths = pc.binary_join_element_wise(text, "e-2", "")
    text = pc.if_else(pc.match_substring(spellings, "%"), hundredths, text)
    return pc.if_else(well_formed & matches(text, PLAIN), text, None)
