"""Split a CSV or TSV file into cells of text, without what stands above and below its table."""

import csv
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unskew_engine.arrays import Ints, Mask
from unskew_engine.errors import InputError
from unskew_engine.tables.reading.dialects import QuoteError, Row, dialect_of, usual_width
from unskew_engine.tables.reading.footers import MAX_FOOTER_ROWS, footer_rows, is_note
from unskew_engine.tables.reading.headers import Header, fitted, header_of
from unskew_engine.tables.reading.limits import MAX_ROW_BYTES, check_shape
from unskew_engine.tables.reading.text_files import TextFile
from unskew_schemas.tables import Detected, TableSpec

# The start of the file, from which its separator and header are detected.
SAMPLE_CHARACTERS = 1 << 21


class DelimitedFile:
    def __init__(self, source: TextFile, spec: TableSpec) -> None:
        self._source, self._spec = source, spec
        with source.open() as file:
            self._head = file.readlines(SAMPLE_CHARACTERS)
        if any(len(line) > MAX_ROW_BYTES for line in self._head):
            raise InputError("A row is longer than 4 MB.")
        skipped = spec.skip_rows or 0
        try:
            self._dialect, self._sample = dialect_of(self._head, skipped, spec.separator)
        except QuoteError as error:
            raise _unclosed(error.line) from error
        if not self._sample:
            raise InputError("The file is empty.")
        check_shape(source.lines, width := usual_width(self._sample))
        if spec.columns:
            self._header = Header(spec.columns, skipped, 1, skipped)
        elif width == 1:
            raise InputError(
                "The file has a single column. Separate columns by comma, semicolon, tab, space "
                "or '|', or set spec.separator."
            )
        else:
            self._header = header_of(self._sample, width, spec)
        self._body = [row for row in self._sample if row.start > self._header.last_line]
        self._has_row_names = self._starts_with_row_names()
        self._width = len(self._header.names) + self._has_row_names
        check_shape(source.lines, self._width)
        self._notes = 0
        self._kept: Ints | None = None

    def cells(self, detected: Detected, scratch: Path) -> pa.Table:
        """The table's cells. Records in `detected` which rows were left out."""
        raw = self._parsed(scratch).drop_columns(["0"] * self._has_row_names)
        is_empty = _all_equal(raw, [""] * raw.num_columns)
        # Files that were pasted together repeat their header.
        if (dropped := is_empty | _all_equal(raw, self._header.names)).any():
            raw, self._kept = raw.filter(~dropped), np.flatnonzero(~dropped)
        if not raw.num_rows:
            raise InputError("The file has a header but no rows.")
        declared = self._spec.footer_rows
        below = footer_rows(raw, self.place_of) if declared is None else declared - self._notes
        detected.separator, detected.empty_rows = self._dialect.separator, int(is_empty.sum())
        detected.skip_rows, detected.header_rows = self._header.lines_above, self._header.rows
        detected.footer_rows = below + self._notes
        return raw.slice(0, max(raw.num_rows - below, 0)).rename_columns(self._header.names)

    def place_of(self, row: int) -> str:
        row = row if self._kept is None else int(self._kept[row])
        found = next(islice(self._rows(strict=False), row, None), None)
        return f"line {found.start if found else '?'}"

    def _starts_with_row_names(self) -> bool:
        """R's write.table starts each row with its name, and has no header cell for that."""
        rows = [row for row in self._body if len(row.cells) > 1]
        width = len(self._header.names) + 1
        if self._spec.columns or not rows or usual_width(rows) != width:
            return False
        names = [row.cells[0] for row in rows]
        is_quoted = all(self._head[row.start - 1].startswith('"') for row in rows)
        # With commas, an unquoted number could as well be half of a decimal.
        is_counted = self._dialect.separator in " \t" and all(map(str.isdigit, names))
        ends_filled = any(row.cells[-1].strip() for row in rows)
        return (is_quoted or is_counted) and ends_filled and len(set(names)) == len(names)

    def _parsed(self, scratch: Path) -> pa.Table:
        """Parse with Arrow, which is quick.

        It reports no line numbers, and cannot handle padding or notes that have another width than
        the table.
        """
        source, separator, skipped = self._source, self._dialect.separator, self._header.last_line
        is_padded = separator == " " or any(f'{separator} "' in line for line in self._head)
        if not is_padded:
            with suppress(pa.ArrowInvalid):
                raw = self._read(source.path, separator, skipped)
                # A cell over several lines may be a stray quote that swallowed the rows after it.
                has_fewer_rows = raw.num_rows + skipped < source.lines + 1
                if source.has_quotes and has_fewer_rows and any(map(_spans_lines, raw.columns)):
                    deque(self._rows(strict=True), maxlen=0)
                return raw
        with (tidy := scratch / "tidy").open("w", encoding="utf-8", newline="") as file:
            file.write("names\n")
            csv.writer(file).writerows(row.cells for row in self._rows(strict=not is_padded))
        try:
            raw = self._read(tidy, ",", 1)
        except pa.ArrowInvalid as error:
            raise InputError("A row is longer than 4 MB.") from error
        if is_padded and any(map(_spans_lines, raw.columns)):
            deque(self._rows(strict=True), maxlen=0)
        return raw

    def _read(self, path: Path, separator: str, skipped: int) -> pa.Table:
        rows = [row.cells for row in self._body if len(row.cells) == self._width]
        kinds = [len({cells[at] for cells in rows}) for at in range(self._width)]
        coded = pa.dictionary(pa.int32(), pa.string())
        types = {str(at): coded if n < len(rows) / 2 else pa.string() for at, n in enumerate(kinds)}
        return pyarrow.csv.read_csv(
            pa.OSFile(str(path)),
            pyarrow.csv.ReadOptions(
                column_names=list(types), skip_rows=skipped, block_size=MAX_ROW_BYTES
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=self._source.has_quotes,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(separator, "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=types),
        )

    def _rows(self, *, strict: bool) -> Iterator[Row]:
        """The rows that have the header's width. Others are refused, unless they are notes."""
        notes: list[Row] = []
        with self._source.open() as file:
            try:
                for row in self._dialect.rows(file, self._header.last_line, strict):
                    cells = fitted(row.cells, self._width)
                    if not notes and len(cells) == self._width:
                        yield row if cells is row.cells else row._replace(cells=cells)
                    elif row.filled:
                        notes.append(row)
                        self._require_footer(notes)
            except QuoteError as error:
                raise _unclosed(error.line) from error
        self._notes = len(notes)

    def _require_footer(self, notes: list[Row]) -> None:
        first, last, declared = notes[0], notes[-1], self._spec.footer_rows
        if declared is not None and len(notes) <= declared:
            return
        if declared is None and len(notes) <= MAX_FOOTER_ROWS and last.start == last.end:
            is_lone = len(last.filled) == 1 and last is not first
            if is_lone or is_note(last, self._width):
                return
        if first.end > first.start:
            raise _unclosed(first.start)
        raise InputError(
            f"Line {first.start} has {len(first.cells)} cells, but the header has {self._width}. "
            f"Correct or remove it, and quote cells that hold {self._dialect.separator!r}. If it "
            "is a note below the table, set spec.footer_rows."
        )


def _unclosed(line: int) -> InputError:
    return InputError(
        f"A quote that opens in line {line} does not close with its cell. Correct it."
    )


def _all_equal(raw: pa.Table, cells: list[str]) -> Mask:
    """Which rows have exactly these cells, apart from surrounding spaces."""

    def equals(text: pa.Array, cell: str) -> Mask:
        if pa.types.is_dictionary(text.type):
            return equals(text.dictionary, cell).take(np.asarray(text.indices))
        return np.asarray(pc.equal(pc.utf8_trim(text, " \t\ufeff"), cell.strip()), dtype=bool)

    equal = np.ones(raw.num_rows, dtype=bool)
    for column, cell in zip(raw.columns, cells, strict=True):
        if not equal.any():
            break
        equal &= np.concatenate([equals(chunk, cell) for chunk in column.chunks])
    return equal


def _spans_lines(cells: pa.ChunkedArray) -> bool:
    texts = (getattr(chunk, "dictionary", chunk) for chunk in cells.chunks)
    return any(pc.any(pc.match_substring_regex(text, "[\n\r]")).as_py() for text in texts)
