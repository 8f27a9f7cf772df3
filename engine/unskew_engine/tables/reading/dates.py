"""Dates and times in their usual spellings."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Floats, Mask
from unskew_engine.errors import InputError, quoted
from unskew_engine.tables.reading.cells import MAX_STRAYS, AmbiguousError, Cells
from unskew_engine.tables.reading.numbers import is_missing_word, matches
from unskew_engine.tables.table import Column
from unskew_engine.tables.values import EPOCH, MILLISECONDS_PER_DAY

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH_NUMBERS = {
    name[:letters]: number for number, name in enumerate(MONTHS, 1) for letters in (3, 4, 9)
}
DATE_AND_TIME = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<day>\w{1,9}[-/. ] ?\w{1,9},?[-/. ] ?\d{1,4}|\d\d?[a-z]{3}\d\d(?:\d\d)?|\d{8})"
    r"(?:[T ,:] *(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"\pZ*(?P<half>[ap]m)? *(?:Z|UTC|GMT)?(?:(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
# Parsing dates is slow, so this many spellings decide whether a column is worth trying.
SAMPLE_DATES = 100
# If more than this share of the cells are dates, the others are mistakes and not categories.
MOSTLY = 0.9
# By default a two-digit year lies between 1969, as in POSIX, and a few years from now. Any other
# could be a past birth or a future due date, so the user has to say which.
EARLIEST_SHORT_YEAR = 1969
YEARS_AHEAD = 5


def date_column(
    cells: Cells, day_first: bool | None, is_declared: bool = False, latest_year: int | None = None
) -> tuple[Column | None, bool | None]:
    """The column as dates, or None if it holds something else; and whether the day comes first."""
    sample = pc.unique(cells.spellings[: 20 * SAMPLE_DATES])[:SAMPLE_DATES]
    if not (is_declared or matches(sample, DATE_AND_TIME).sum() > 0.39 * len(sample)):
        return None, None
    cells = cells.distinct
    latest = latest_year or date.today().year + YEARS_AHEAD
    orders = [True, False] if day_first is None else [day_first]
    readings = [read_dates(cells.spellings, each, latest, is_declared) for each in orders]
    best = int(np.isnan(readings).sum(axis=1).argmin())
    blank = is_missing_word(cells.spellings)
    if not (is_declared or _holds_dates(cells, np.any(~np.isnan(readings), axis=0), blank)):
        return None, None

    name, first, last = quoted(cells.name), readings[best], readings[-1 - best]
    if (strays := np.isnan(first) & ~blank).any():
        raise InputError(
            f"Column {name} should hold dates, but has something else in {cells.first_of(strays)}. "
            "Correct it, list it in spec.missing, or declare the column categorical in spec.types."
        )
    # Where dates are written with points, the day comes first.
    differs = (np.abs(first - last) > 0) & ~matches(cells.spellings, r"^\d+\.")
    if differs.any() and np.array_equal(np.isnan(first), np.isnan(last)):
        raise AmbiguousError(
            f"The date in {cells.first_of(differs)} of column {name} is ambiguous: its day or its "
            "month could come first. Set spec.day_first to true or false."
        )
    if not latest_year:
        _require_century(cells, first, orders[best])
    column = Column(cells.name, "date", np.append(first, np.nan)[cells.codes])
    return column, day_first if np.array_equal(first, last, equal_nan=True) else best == 0


def read_dates(spellings: pa.Array, day_first: bool, latest_year: int, compact: bool) -> Floats:
    """Days since 1970, and NaN for what is no date. `compact` allows 20270131."""
    parts = pc.extract_regex(spellings, DATE_AND_TIME)
    coded = pc.dictionary_encode(pc.struct_field(parts, "day"))
    days, failures = np.full(len(coded.dictionary) + 1, np.nan), 0
    for place, spelling in enumerate(coded.dictionary):
        try:
            day = _day(spelling.as_py(), day_first, latest_year, compact)
            days[place] = (day - EPOCH.date()).days
        except (ValueError, KeyError):
            # Ids can look like dates, and trying millions of them takes long.
            if (failures := failures + 1) > max(SAMPLE_DATES, place / 2):
                break
    ticks = days[np.asarray(coded.indices.fill_null(-1))] * MILLISECONDS_PER_DAY
    dates: Floats = (ticks + np.rint(1000 * _seconds(parts))) / MILLISECONDS_PER_DAY
    return dates


def _day(spelling: str, day_first: bool, latest_year: int, compact: bool) -> date:
    if compact and spelling.isdigit():
        return date.fromisoformat(spelling)
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", spelling.lower())
    day, month, year = re.findall(r"\d+|[a-z]+", words)
    marks = set(re.findall(r"\W", words))
    is_all_digits = (day + month + year).isdigit()
    if is_all_digits and (len(marks - {" "}) != 1):
        raise ValueError("Groups of digits, as in a phone number.")
    if len(day) == 4 and day.isdigit():
        day, year = year, day
    elif day.isalpha() or (is_all_digits and not day_first):
        day, month = month, day
    if len(year) not in (2, 4) or len(day) > 2 or (month.isdigit() and len(month) > 2):
        raise ValueError("Not the digits of a date.")
    full_year = int(year) if len(year) == 4 else latest_year - (latest_year - int(year)) % 100
    return date(full_year, int(month) if month.isdigit() else MONTH_NUMBERS[month], int(day))


def _holds_dates(cells: Cells, is_date: Mask, blank: Mask) -> bool:
    is_mostly = cells.counts[is_date].sum() > MOSTLY * cells.counts[~blank].sum()
    return bool(is_mostly or (~is_date & ~blank).sum() <= MAX_STRAYS < is_date.sum())


def _require_century(cells: Cells, dates: Floats, day_first: bool) -> None:
    early = dates < (date(EARLIEST_SHORT_YEAR, 1, 1) - EPOCH.date()).days
    if not early.any():
        return
    as_posix = read_dates(cells.spellings, day_first, EARLIEST_SHORT_YEAR + 99, compact=True)
    if (doubtful := early & (as_posix != dates)).any():
        raise InputError(
            f"The year in {cells.first_of(doubtful)} of column {quoted(cells.name)} has two "
            "digits, and its century is in doubt. Set spec.latest_year to the latest year that "
            f"two digits can mean, such as {date.today().year} for dates of birth."
        )


def _seconds(parts: pa.StructArray) -> Floats:
    """The time of day as seconds from midnight in UTC."""

    def starts_with(name: str, letter: str) -> Floats:
        found = pc.starts_with(pc.struct_field(parts, name), letter, ignore_case=True)
        return np.asarray(found.fill_null(False), dtype=np.float64)

    def number(name: str) -> Floats:
        text = pc.utf8_ltrim(pc.struct_field(parts, name).fill_null(""), "+-")
        return np.asarray(pc.utf8_lpad(text, 1, "0").cast(pa.float64()))

    afternoon, hour = starts_with("half", "p"), number("hour")
    hour = np.where(starts_with("half", "a") + afternoon, hour % 12 + 12 * afternoon, hour)
    zone = (1 - 2 * starts_with("zone", "-")) * (60 * number("zone") + number("zone_minute"))
    return 60 * (60 * hour + number("minute") - zone) + number("second")
