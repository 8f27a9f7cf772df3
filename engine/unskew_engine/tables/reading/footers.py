"""Tell the notes, totals and averages below a table from its last rows of data."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from unskew_engine.arrays import Floats
from unskew_engine.errors import InputError
from unskew_engine.tables.reading.cells import Cells, Place
from unskew_engine.tables.reading.dialects import SEPARATORS, Row
from unskew_engine.tables.reading.margins import Grid

# Only this many last rows are examined, since notes and totals are short.
MAX_FOOTER_ROWS = 30
# The end of the table, which shows what an ordinary row looks like.
BODY_ROWS = 200
NOTE = re.compile(
    r"(?i)[#*†]+ ?[a-z]|©|copyright\b|(data )?(sources?|notes?|quelle|fuente|fonte|bron) ?:"
    r"|(generated|exported|printed|downloaded|prepared|created) (on|at|by|from)\b"
)
SUMMARY = re.compile(
    r"(?i)((grand|overall|column) )?(totals?|sum|averages?|avg|means?|median|summe|gesamt"
    r"|insgesamt|mittelwert|durchschnitt|moyenne|promedio|totale|totaal)( ?\(.*\))?[.:]?"
)
# These words can also be names of people, so the row's numbers must match the statistic too.
STATISTICS: dict[str, Callable[[Floats], float]] = {
    "min": np.min,
    "max": np.max,
    "count": len,
    "std": lambda values: float(np.std(values, ddof=1)),
}
# A last row is taken for a row of means only if a real person would be that close to every column's
# mean with at most this probability. The looser limit is for a row that also looks unlike the
# others.
MAX_CHANCE = 1e-4
MAX_CHANCE_IF_UNLIKE_OTHERS = 0.05


def is_note(row: Row, width: int) -> bool:
    """Whether a row whose width differs from the header's could be a note or a line of totals."""
    first = row.filled[0]
    if len(row.cells) == 1:
        return not any(first.count(separator) == width - 1 > 1 for separator in SEPARATORS)
    return bool(NOTE.match(first) or SUMMARY.fullmatch(first.split()[0]) or first.endswith(":"))


def footer_rows(raw: pa.Table, place: Place) -> int:
    """How many of the last rows are not data. Empty rows have already been removed."""
    tail = raw.slice(max(0, raw.num_rows - BODY_ROWS))
    grid = Grid.of(list(zip(*(column.to_pylist() for column in tail.columns), strict=True)))
    # Averages below totals are computed from the rows above both, so try each place to cut.
    suspects = 0
    while suspects < min(MAX_FOOTER_ROWS, len(grid) - 2) and _is_suspect(grid, suspects + 1):
        suspects += 1
    for count in range(max(suspects, 1), 0, -1):
        body, above = grid[:-count], raw.slice(0, raw.num_rows - count)
        if len(body) and all(
            _is_footer(grid[at : at + 1], body, above, place) for at in range(len(body), len(grid))
        ):
            return count
    return 0


def _is_suspect(grid: Grid, from_end: int) -> bool:
    """Whether the row has no word that the rows above have, and lacks or adds one."""
    body, row = grid[:-from_end], grid[len(grid) - from_end :][:1]
    holds_words = ~body.holds_values
    if (body.has(row.text[0]) & holds_words).any():
        return False
    is_word = row.is_filled[0] & ~row.is_value[0]
    lacks_category = (body.holds_categories & ~is_word).any()
    return bool(is_word.any() or lacks_category or not row.is_filled.all())


def _is_footer(row: Grid, body: Grid, above: pa.Table, place: Place) -> bool:
    text, is_filled = row.text[0], row.is_filled[0]
    if not is_filled.any():
        return False
    is_figure, is_seen = row.is_value[0] & body.holds_values, body.has(text)
    is_word, first = is_filled & ~is_figure, int(np.argmax(is_filled))
    # A real person's row shares at least one category with a row above it.
    is_stranger = not (is_word & is_seen).any()
    if is_stranger and is_word[first] and _is_padded_note(text, first, body):
        return True
    if is_stranger and any(map(SUMMARY.fullmatch, text[is_word])):
        return True
    if not is_figure.any():
        return False

    is_unlike = is_stranger and bool(
        body.holds_categories.any()
        or (body.holds_values & is_word).any()
        or (body.is_filled.all(axis=0) & ~is_filled).any()
    )
    figures = _Figures(above, body, {int(at): text[at] for at in np.flatnonzero(is_figure)})
    if is_unlike and (label := "".join(text[is_word])) in STATISTICS:
        return figures.all_match(STATISTICS[label])
    # Means that were filled in for missing values are found in other rows too.
    may_be_means = is_unlike or not is_seen[is_figure].all()
    max_chance = MAX_CHANCE_IF_UNLIKE_OTHERS if is_unlike else MAX_CHANCE
    is_summary = figures.are_sums() or (
        may_be_means and figures.all_match(np.mean) and figures.chance() < max_chance
    )
    if is_summary and not is_stranger:
        raise InputError(
            f"The numbers in {place(above.num_rows)} are the totals or averages of the rows above "
            "it. Set spec.footer_rows to 1 to drop that row, or to 0 to keep it."
        )
    return is_summary


def _is_padded_note(text: np.ndarray, first: int, body: Grid) -> bool:
    column = body.text[:, first]
    if NOTE.match(text[first]):
        return not any(NOTE.match(cell) for cell in column[: max(1, len(column) // 2)])
    if (text != "").sum() > 1 or (body.is_filled.sum(axis=1) == 1).any():
        return False
    is_wordier = len(text[first].split()) > 1 + max(len(cell.split()) for cell in column)
    has_room = len(text) > 2 or " " in text[first]
    return is_wordier or bool(has_room and (body.holds_values | body.holds_categories)[first])


class _Figures:
    """A row's numbers, each beside the column above it. A column is read only when needed."""

    def __init__(self, above: pa.Table, body: Grid, cells: dict[int, str]) -> None:
        self._above, self._body, self._cells = above, body, cells

    def all_match(self, statistic: Callable[[Floats], float]) -> bool:
        return all(self._matches(at, statistic) for at in self._cells)

    def are_sums(self) -> bool:
        # The last rows alone mostly show that a figure is too small to be a sum.
        large = [at for at in self._cells if self._stands_out(at)]
        if len(large) < len(self._cells) / 2:
            return False
        return sum(self._matches(at, np.sum) for at in large) >= len(self._cells) / 2

    def chance(self) -> float:
        """Roughly how likely a real person's values are to round to the mean in every column."""
        spreads = {at: np.std(self._numbers(at)[0]) for at in self._cells}
        shares = [self._rounding(at) / spread for at, spread in spreads.items() if spread]
        return float(np.prod(np.minimum(shares, 1)))

    def _stands_out(self, at: int) -> bool:
        values, own = _read(pa.array(self._body.text[:, at], pa.string()), self._cells[at])
        return bool(np.count_nonzero(values) > 2 and abs(own) > 2 * np.abs(values).max())

    def _matches(self, at: int, statistic: Callable[[Floats], float]) -> bool:
        values, own = self._numbers(at)
        if len(values) < 2:
            return False
        return bool(abs(statistic(values) - own) <= self._rounding(at) + 1e-9 * abs(own))

    def _numbers(self, at: int) -> tuple[Floats, float]:
        return _read(self._above.column(at), self._cells[at])

    def _rounding(self, at: int) -> float:
        decimals = re.search(r"[.,](\d+)\D*$", cell := self._cells[at])
        return 0.5 * 10.0 ** -((len(decimals[1]) if decimals else 0) + 2 * ("%" in cell))


def _read(column: pa.Array | pa.ChunkedArray, cell: str) -> tuple[Floats, float]:
    """The column's numbers and the cell's, under the decimal mark that reads both."""
    cells, own = Cells.of("", column), Cells.of("", pa.array([cell]))
    has_comma = (cells.proven_mark or own.proven_mark) == ","
    theirs, ours = (each.with_comma if has_comma else each.with_point for each in (cells, own))
    values = np.append(theirs.numbers, np.nan)[cells.codes]
    return values[np.isfinite(values)], float(ours.numbers[0])
