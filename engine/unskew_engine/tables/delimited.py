"""Split a CSV or TSV file into cells of text: find its separator and its header."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unskew_engine.errors import InputError
from unskew_engine.tables.limits import check_shape
from unskew_engine.tables.long_files import read_in_pieces
from unskew_engine.tables.numbers import MISSING_KEYS
from unskew_engine.tables.text_files import TextFile
from unskew_engine.tables.values import key_of
from unskew_schemas.tables import TableSpec

SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 200
LONG_FILE_LINES = 100_000


class DelimitedFile:
    def __init__(self, source: TextFile, spec: TableSpec) -> None:
        self._source, self._spec = source, spec
        with source.open() as file:
            head = io.StringIO(file.read(SAMPLE_CHARACTERS), newline="").readlines()
        skipped = spec.skip_rows or 0
        try:
            samples = {
                each: _filled_rows(head[skipped:], each) for each in spec.separator or SEPARATORS
            }
        except csv.Error as error:
            raise InputError(f"The file is not valid CSV: {error}. Check its quotes.") from error
        self.separator = max(samples, key=lambda separator: _regularity(samples[separator]))
        if not (rows := samples[self.separator]):
            raise InputError("The file is empty.")
        line, self._names = (0, spec.columns) if spec.columns else _header(rows, spec)
        self._lines_before_data = skipped + line
        self.lines_above_header = skipped + max(line - 1, 0)
        check_shape(source.lines, len(self._names))
        if (
            len(rows) < SAMPLE_ROWS
            and rows[-1][0] == line
            and sum(map(len, head)) < SAMPLE_CHARACTERS
        ):
            raise InputError("The file has a header but no rows.")

    def cells(self) -> pa.Table:
        """As text, except that a long file's measurements are parsed on the way."""
        source, spec, cells = self._source, self._spec, None
        if source.lines > LONG_FILE_LINES and source.is_utf8 and not spec.missing:
            declared = set(map(key_of, spec.types))
            is_free = [key_of(name) not in declared for name in self._names]
            cells = read_in_pieces(source, self._lines_before_data, is_free, self._parse)
        try:
            if cells is None:
                as_text = [pa.string()] * len(self._names)
                cells = self._parse(pa.OSFile(str(source.path)), as_text, self._lines_before_data)
        except pa.ArrowInvalid as error:
            self._check_every_line()
            raise InputError("A row is longer than 4 MB.") from error
        # A cell over several lines may be a stray quote that has swallowed the rows after it.
        has_fewer_rows = cells.num_rows + self._lines_before_data < source.lines + 1
        if source.has_quotes and has_fewer_rows and any(map(_spans_lines, cells.columns)):
            self._check_every_line()
        return cells.rename_columns(self._names)

    def _parse(self, text: pa.NativeFile, types: list[pa.DataType], skipped: int = 0) -> pa.Table:
        source, positions = self._source, list(map(str, range(len(types))))
        return pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(
                column_names=positions,
                skip_rows=skipped,
                use_threads=not isinstance(text, pa.BufferReader),
                block_size=1 << 22,
                encoding="utf8" if source.is_utf8 else source.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=source.has_quotes,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(self.separator, "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(positions, types, strict=True)),
                null_values=[*MISSING_KEYS, *map(str.upper, MISSING_KEYS)],
            ),
        )

    def place_of(self, row: int) -> str:
        return f"line {next(islice(self._first_lines(strict=False), row, None), '?')}"

    def _check_every_line(self) -> None:
        for _ in self._first_lines(strict=True):
            pass

    def _first_lines(self, *, strict: bool) -> Iterator[int]:
        """Arrow knows no line numbers and forgives stray quotes, so look with a slower reader."""
        width, line = len(self._names), self._lines_before_data + 1
        with self._source.open() as file:
            body = islice(file, self._lines_before_data, None)
            reader = csv.reader(body, delimiter=self.separator, strict=strict)
            try:
                for cells in reader:
                    if len(cells) == width:
                        yield line
                    elif "".join(cells).strip():
                        raise InputError(
                            f"Line {line} has {len(cells)} cells, but the header has {width}. "
                            f"Correct or remove it, and quote cells that hold {self.separator!r}."
                        )
                    line = self._lines_before_data + reader.line_num + 1
            except csv.Error as error:
                message = f"A quote that opens in line {line} does not close with its cell."
                raise InputError(f"{message} Correct it.") from error


def _header(rows: list[tuple[int, list[str]]], spec: TableSpec) -> tuple[int, list[str]]:
    width = _usual_width(rows)
    if width == 1:
        raise InputError(
            "The file has a single column. Separate columns by comma, semicolon, tab or '|', "
            "or set spec.separator."
        )
    # A title above the header fills few cells, even when a spreadsheet pads it to full width.
    headers = (row for row in rows if spec.skip_rows is not None or _is_header(row[1], width))
    return next(headers, rows[0])


def _is_header(cells: list[str], width: int) -> bool:
    filled = sum(bool(cell.strip()) for cell in cells)
    return filled > width / 2 or (filled >= 3 and len(cells) == width)


def _filled_rows(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """The first rows that hold anything, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = ((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    return list(islice(rows, SAMPLE_ROWS))


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    widths = Counter(len(cells) for _, cells in rows)
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _regularity(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    width = _usual_width(rows)
    return sum(len(cells) == width > 1 for _, cells in rows), width


def _spans_lines(cells: pa.ChunkedArray) -> bool:
    texts = (getattr(chunk, "dictionary", chunk) for chunk in cells.chunks)
    return not pa.types.is_floating(cells.type) and any(
        pc.any(pc.match_substring(text, end)).as_py() for text in texts for end in "\n\r"
    )
