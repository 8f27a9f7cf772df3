"""When two spellings are the same value: `1`, `1.0` and `"1"`; `yes` and `Yes `."""

import pyarrow as pa
import pyarrow.compute as pc

Value = bool | int | float | str


def keys_of(spellings: pa.Array) -> pa.Array:
    """One key per spelling, equal for spellings of the same value."""
    keys = pc.utf8_lower(pc.utf8_normalize(spellings, "NFC"))
    keys = pc.utf8_trim_whitespace(pc.replace_substring_regex(keys, r"[\s\pZ]+", " "))
    return pc.replace_substring_regex(keys, r"^(-?\d+)\.0+$", r"\1")


def key_of(value: Value) -> str:
    return str(keys_of(pa.array([str(value)]))[0])


def as_number(value: Value) -> float | None:
    try:
        return float({"true": 1, "false": 0}.get(str(value).strip().lower(), value))
    except (ValueError, OverflowError):
        return None


def plain_number(number: float) -> int | float:
    """13.0 as 13, the way a file spells it."""
    number = float(number)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
