"""Find a table's names among the titles, group headings and units at the top of its file."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from unskew_engine.errors import InputError
from unskew_engine.tables.reading.cells import Cells
from unskew_engine.tables.reading.dates import DATE_AND_TIME
from unskew_engine.tables.reading.dialects import Row
from unskew_engine.tables.reading.margins import Grid
from unskew_engine.tables.reading.numbers import matches
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import TYPED, key_of
from unskew_schemas.tables import TableSpec

# Enough for group headings, names, descriptions and units.
MAX_HEADER_ROWS = 4
MAX_NOTES = 10
PLACEHOLDER = re.compile(r"(?i)(x|v|var|col|column|field|c|f)?[ _]?\d+")
UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|[%$€£]|(in )?(years?|yrs|months|days|hours|usd|eur|gbp|kg|cm|km)"
    r"|int(eger|64)?|float(64)?|str(ing)?|text|numeric|continuous|discrete|categorical"
)


@dataclass(frozen=True)
class Header:
    names: list[str]
    lines_above: int
    rows: int
    last_line: int


def header_of(sample: list[Row], width: int, spec: TableSpec) -> Header:
    rows = [row._replace(cells=fitted(row.cells, width)) for row in sample]
    start = 0 if spec.skip_rows is not None else _first_below_titles(rows, width)
    if spec.header_rows:
        block = rows[start : start + spec.header_rows]
    else:
        body = [row for row in rows[start + 1 :] if len(row.cells) == len(rows[start].cells)]
        block = [rows[start], *body[: _more_header_rows(body)]]
        # Only rows that follow each other are one header.
        block = block if block == rows[start : start + len(block)] else block[:1]
    is_settled = spec.skip_rows is not None or spec.header_rows or len(block) == 1
    at = 0 if is_settled else _row_of_names(block)
    cells = _joined(block) if at is None else block[at].cells
    names = [cell.removeprefix(TYPED) for cell in cells]
    return Header(names, block[at or 0].start - 1, len(block) - (at or 0), block[-1].end)


def fitted(cells: list[str], width: int) -> list[str]:
    """The row without the empty cells that separators at the end of a line add."""
    return cells[:width] if len(cells) > width and not "".join(cells[width:]).strip() else cells


def _first_below_titles(rows: list[Row], width: int) -> int:
    """A title fills few cells, even when a spreadsheet pads it to full width."""
    # Padding can also make every row wider than the table.
    used = sum(any(at < len(r.cells) and r.cells[at].strip() for r in rows) for at in range(width))

    def is_wide(row: Row) -> bool:
        is_unnamed_index = len(row.cells) == width and not row.cells[0].strip()
        filled = len(row.filled) + is_unnamed_index
        return filled > used / 2 or (len(row.filled) >= 3 and len(row.cells) == width)

    first, *others = [at for at, row in enumerate(rows) if is_wide(row)] or [0]
    # A title can have commas in it, and a note such as `Exported,2027-01-31` fills two cells.
    cells = rows[first].cells
    if len(cells) != width or cells[0].startswith("#") or Grid.of([cells]).is_value.any():
        for at in others[:MAX_NOTES]:
            if _are_names(rows[at], rows[at + 1 :]):
                return at
    return first


def _are_names(row: Row, below: list[Row]) -> bool:
    body = [each for each in below if len(each.cells) == len(row.cells)]
    if not body or len(set(row.filled)) < len(row.cells) or Grid.of([row.cells]).is_value.any():
        return False
    grid = Grid.of([each.cells for each in (row, *body)])
    return _is_above_data(grid[:1], grid[1:], min_signs=1)


def _more_header_rows(rows: list[Row]) -> int:
    if len(rows) < 2:
        return 0
    grid = Grid.of([row.cells for row in rows])
    for count in range(min(MAX_HEADER_ROWS, len(rows)) - 1, 0, -1):
        if all(_is_above_data(grid[at : at + 1], grid[count:]) for at in range(count)):
            return count
    return 0


def _is_above_data(row: Grid, body: Grid, min_signs: int = 2) -> bool:
    """Whether the row has words where the body has numbers, and nothing that the body has."""
    text, is_filled = row.text[0], row.is_filled[0]
    if row.is_value.any() or body.has(text).any():
        return False
    over_values = text[is_filled & body.holds_values]
    # One person may answer `refused` to every question.
    signs = len(set(over_values)) + int((is_filled & body.holds_categories).sum())
    if not len(over_values):
        return signs > 2
    only_units = all(UNIT.fullmatch(each) for each in over_values)
    return signs >= min_signs or only_units


def _row_of_names(block: list[Row]) -> int | None:
    """Which of the header's rows has the column names. None if no row names every column."""
    needed = sum(any(map(str.strip, each)) for each in zip(*(r.cells for r in block), strict=True))
    whole = [at for at, row in enumerate(block) if len(set(row.filled)) == needed]
    whole = [at for at in whole if _share(UNIT, block[at]) < 0.5]
    whole = [at for at in whole if _share(PLACEHOLDER, block[at]) <= 0.5] or whole
    if len(whole) <= 1:
        has_units = all(_share(UNIT, row) >= 0.5 for row in block[1:])
        return whole[0] if whole else 0 if has_units else None
    upper, lower = block[whole[0]], block[whole[1]]
    is_repeat = list(map(key_of, upper.filled)) == list(map(key_of, lower.filled))
    if is_repeat or any(UNIT.fullmatch(cell) for cell in lower.filled):
        return whole[0]
    # If one row has names and another descriptions, the names are the ones without spaces.
    if len(terse := [at for at in whole if " " not in "".join(block[at].filled)]) == 1:
        return terse[0]
    raise InputError(
        f"Lines {upper.start} and {lower.start} both look like the header. Set spec.skip_rows to "
        "the number of lines above the one that has the column names."
    )


def _share(kind: re.Pattern[str], row: Row) -> float:
    return float(np.mean([bool(kind.fullmatch(cell)) for cell in row.filled]))


def _joined(block: list[Row]) -> list[str]:
    """Name each column by its lowest header cell.

    Put its group's heading in front where that cell alone does not identify it.
    """
    columns = list(zip(*([cell.strip() for cell in row.cells] for row in block), strict=True))
    lowest = [next(filter(None, reversed(column)), "") for column in columns]
    groups = [""]
    for cell in block[0].cells:
        groups.append(cell.strip() or groups[-1])
    return [
        f"{group} {name}" if name and lowest.count(name) > 1 else name
        for group, name in zip(groups[1:], lowest, strict=True)
    ]


def refuse_data_as_header(table: Table) -> None:
    """Refuse a first line that is really data: names of number columns would be numbers too."""
    strangers = (column for column in table if not _is_value_of(column))
    if all(c.identifies_rows for c in strangers) and not all(c.identifies_rows for c in table):
        raise InputError(
            "The first line looks like data. Add a header, or list "
            "the column names in spec.columns."
        )


def _is_value_of(column: Column) -> bool:
    name = Cells.of("", pa.array([column.name]))
    if column.type == "date":
        return bool(matches(name.spellings, DATE_AND_TIME).all())
    if column.is_numeric:
        return name.with_point.is_complete or name.with_comma.is_complete
    return column.type != "text" and key_of(column.name) in column.keys
