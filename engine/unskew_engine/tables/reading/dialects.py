"""Find how a text file separates its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from unskew_engine.tables.reading.limits import MAX_ROW_BYTES

SEPARATORS = ",;\t|"
# Enough rows to outnumber any titles and notes above the table.
SAMPLE_ROWS = 200

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))


class Row(NamedTuple):
    start: int
    """The number of its first line."""
    end: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]


class QuoteError(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


@dataclass(frozen=True)
class Dialect:
    separator: str
    skips_spaces: bool = True
    """At the start of a cell. With spaces as separators, a run of them is then one."""
    escape: str | None = None

    def rows(self, lines: Iterable[str], skipped: int = 0, strict: bool = False) -> Iterator[Row]:
        """Every row after the skipped lines, empty ones too."""
        reader = csv.reader(
            islice(lines, skipped, None),
            delimiter=self.separator,
            skipinitialspace=self.skips_spaces,
            escapechar=self.escape,
            strict=strict,
        )
        start = skipped + 1
        try:
            for cells in reader:
                yield Row(start, skipped + reader.line_num, cells)
                start = skipped + reader.line_num + 1
        except csv.Error as error:
            raise QuoteError(start) from error

    def sample(self, lines: list[str], skipped: int) -> list[Row]:
        """The first rows that hold anything."""
        rows = list(islice((row for row in self.rows(lines, skipped) if row.filled), SAMPLE_ROWS))
        if self.separator == " " and self.skips_spaces:
            return [r if r.cells[-1] else r._replace(cells=r.cells[:-1]) for r in rows]
        return rows


def dialect_of(lines: list[str], skipped: int, separator: str | None) -> tuple[Dialect, list[Row]]:
    """The dialect under which most rows have the same width, and the first rows read that way."""
    # R's write.table puts a backslash before a quote in a cell.
    escape = "\\" if re.search(r'\\"[^\s"]', "".join(lines)) else None
    spaces = [Dialect(" ", False, escape), Dialect(" ", True, escape)]
    marks = [Dialect(each) for each in separator or SEPARATORS]
    if separator != " ":
        dialect, rows = _most_regular(marks, lines, skipped)
        if separator or _has_names(rows):
            return dialect, rows
    return _most_regular(spaces if separator else marks + spaces, lines, skipped)


def usual_width(rows: list[Row]) -> int:
    """The commonest number of cells in a row.

    Lines of one cell are titles and notes, which can outnumber the rows of a short table.
    """
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _most_regular(
    dialects: list[Dialect], lines: list[str], skipped: int
) -> tuple[Dialect, list[Row]]:
    samples = {each: each.sample(lines, skipped) for each in dialects}

    def regularity(dialect: Dialect) -> tuple[int, bool, int]:
        width, is_mark = usual_width(samples[dialect]), dialect.separator != " "
        regular = sum(len(row.cells) == width > 1 for row in samples[dialect])
        # Some values in a single column have a space in them.
        is_table = is_mark or regular > len(samples[dialect]) / 2
        return regular * is_table, is_mark, width * is_mark

    best = max(samples, key=regularity)
    return best, samples[best]


def _has_names(rows: list[Row]) -> bool:
    """Whether a separator splits a header, and not just the decimals in a spaced table."""
    width = usual_width(rows)
    regular = [row.cells for row in rows if len(row.cells) == width > 1]
    return len(regular) > len(rows) / 2 and not re.search(r'"|\0\d', "\0".join(regular[0]))
