"""Respell dates as 2027-01-31, so that files agree however they were saved."""

from datetime import datetime
from itertools import product

import pyarrow as pa

from unskew_engine.errors import InputError, quoted

DAY_FIRST = ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d/%m/%y")
MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")
UNAMBIGUOUS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
)
MIDNIGHT = ("", " 00:00", " 00:00:00", " 00:00:00.%f", "T00:00:00")


def iso_dates(name: str, spellings: pa.Array, day_first: bool | None) -> pa.Array:
    """The spellings in ISO form if all of them are dates, and otherwise unchanged."""
    if len(spellings) == 0 or not any(character.isdigit() for character in spellings[0].as_py()):
        return spellings
    orders = {True: DAY_FIRST, False: MONTH_FIRST, None: DAY_FIRST + MONTH_FIRST}[day_first]
    layouts = map("".join, product(UNAMBIGUOUS + orders, MIDNIGHT))
    readings = [dates for layout in layouts if (dates := _read(spellings, layout))]
    if not readings:
        return spellings
    for written, first, last in zip(spellings, readings[0], readings[-1], strict=True):
        if first != last:
            raise InputError(
                f"Column {quoted(name)} has {quoted(written.as_py())}, which could be {first} or "
                f"{last}. Set spec.day_first to true or false."
            )
    return pa.array(readings[0])


def _read(spellings: pa.Array, layout: str) -> list[str] | None:
    try:
        return [datetime.strptime(each.as_py(), layout).date().isoformat() for each in spellings]
    except ValueError:
        return None
