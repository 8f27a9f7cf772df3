"""Dates and times in their usual spellings."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from unskew_engine.arrays import Floats
from unskew_engine.errors import InputError, quoted
from unskew_engine.tables.cells import Cells
from unskew_engine.tables.numbers import MISSING_WORDS
from unskew_engine.tables.table import Column
from unskew_engine.tables.values import EPOCH, MILLISECONDS_PER_DAY

DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y")
MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y")
UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
# These look like numbers, so only a column that is declared a date is read this way.
COMPACT = "%Y%m%d"
DATE_AND_TIME = (
    r"(?i)^(?P<day>\w{1,9}[-/. ]\w{1,9},?[-/. ]\d{1,4}|\d{8})"
    r"(?:[T ] *(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" *(?P<half>[ap]m)? *(?:Z|UTC|(?P<zone>[+-]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
GLIMPSE = 100
# With this share of dates, the other cells are mistakes and not categories.
MOSTLY = 0.9


def date_column(
    cells: Cells, day_first: bool | None, is_declared: bool = False
) -> tuple[Column | None, bool | None]:
    """The column, or None if it holds something else, and whether the day came first."""
    glimpse = pc.match_substring_regex(cells.spellings[:GLIMPSE], DATE_AND_TIME)
    if not (is_declared or (pc.mean(glimpse).as_py() or 0) >= 0.4):
        return None, None
    parts = pc.extract_regex(cells.spellings, DATE_AND_TIME)
    days = pc.dictionary_encode(pc.struct_field(parts, "day"))
    places = days.indices.fill_null(-1).to_numpy()
    orders = [DAY_FIRST] * (day_first is not False) + [MONTH_FIRST] * (day_first is not True)
    plain = (*UNAMBIGUOUS, COMPACT) if is_declared else UNAMBIGUOUS
    readings = [_days(days.dictionary.to_pylist(), plain + order)[places] for order in orders]
    best = int(np.isnan(readings).sum(axis=1).argmin())

    blank = pc.is_in(pc.utf8_lower(cells.spellings), value_set=MISSING_WORDS).to_numpy(False)
    is_date = np.any(~np.isnan(readings), axis=0)
    if not is_declared and cells.counts[is_date].sum() <= MOSTLY * cells.counts[~blank].sum():
        return None, None
    name, first, last = quoted(cells.name), readings[best], readings[-1 - best]
    if (strays := np.isnan(first) & ~blank).any():
        raise InputError(
            f"Column {name} should hold dates, but has something else in {cells.first_of(strays)}. "
            "Correct it, list it in spec.missing, or declare the column categorical in spec.types."
        )
    if (
        np.array_equal(np.isnan(first), np.isnan(last))
        and (differs := np.abs(first - last) > 0).any()
    ):
        raise InputError(
            f"The date in {cells.first_of(differs)} of column {name} is ambiguous: its day or its "
            "month could come first. Set spec.day_first to true or false."
        )
    ticks = first * MILLISECONDS_PER_DAY + np.rint(1000 * _seconds(parts))
    column = Column(
        cells.name, "date", np.append(ticks / MILLISECONDS_PER_DAY, np.nan)[cells.codes]
    )
    return column, day_first if np.array_equal(first, last, equal_nan=True) else best == 0


def _days(spellings: list[str], layouts: tuple[str, ...]) -> Floats:
    """Since 1970, and NaN for what is no date. One more NaN comes last."""
    days, likeliest = np.full(len(spellings) + 1, np.nan), list(layouts)
    failures = 0
    for place, spelling in enumerate(spellings):
        for layout in likeliest:
            try:
                days[place] = (datetime.strptime(spelling, layout).date() - EPOCH.date()).days
            except ValueError:
                continue
            likeliest.sort(key=layout.__ne__)
            break
        else:
            # Ids can look like dates, and trying every layout on millions of them takes minutes.
            if (failures := failures + 1) > GLIMPSE:
                break
    return days


def _seconds(parts: pa.StructArray) -> Floats:
    """From midnight, in UTC."""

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
