"""When two spellings are the same value: `1`, `1.0` and `"1"`; `yes` and `Yes `."""

import re
import unicodedata
from datetime import UTC, datetime, timedelta

Value = bool | int | float | str
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECONDS_PER_DAY = 86_400_000
# Workbooks and JSON mix numbers and text in one column. Their readers put this noncharacter
# before a fraction that is stored as a number, so that its point is never taken for thousands.
TYPED = "\ufdd0"
WHOLE_WITH_ZEROS = re.compile(r"(-?\d+)\.0+")


def key_of(value: Value) -> str:
    """Equal for spellings of the same value."""
    key = " ".join(unicodedata.normalize("NFKC", str(value)).lower().split())
    whole = WHOLE_WITH_ZEROS.fullmatch(key)
    return whole[1] if whole else key


def as_number(value: Value) -> float | None:
    try:
        return float({"true": 1, "false": 0}.get(str(value).strip().lower(), value))
    except (ValueError, OverflowError):
        return None


def plain_number(number: float) -> int | float:
    """13.0 as 13, the way a file spells it."""
    number = float(number)
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def as_days(value: Value | datetime) -> float | None:
    """An ISO date or time as days since 1970. A time without a zone is taken as UTC."""
    try:
        time = datetime.fromisoformat(str(value).strip())
    except ValueError:
        return None
    elapsed = time.replace(tzinfo=time.tzinfo or UTC) - EPOCH
    return round(elapsed / timedelta(milliseconds=1)) / MILLISECONDS_PER_DAY


def iso_date(days: float) -> str:
    time = EPOCH + timedelta(milliseconds=round(days * MILLISECONDS_PER_DAY))
    return time.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
