"""Split a CSV or TSV file into cells of text: find its separator and its header."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unskew_engine.errors import InputError
from unskew_engine.options import TableSpec

SEPARATORS = ",;\t|"
SAMPLE_CHARACTERS = 1 << 20
SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    lines_before_data: int


def split_cells(data: bytes, spec: TableSpec) -> tuple[pa.Table, Layout]:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InputError("The file is neither Parquet nor text. Save it as CSV in UTF-8.")
    head = io.StringIO(text[:SAMPLE_CHARACTERS], newline="").readlines()
    try:
        layout = _find_layout(head, spec)
    except csv.Error as error:
        raise InputError(f"The file is not valid CSV: {error}. Check its quotes.") from error
    body = text[sum(map(len, head[: layout.lines_before_data])) :]
    if not body.strip():
        raise InputError("The file has a header but no rows.")
    return _parse(body, layout), layout


def _find_layout(lines: list[str], spec: TableSpec) -> Layout:
    skipped = spec.skip_rows or 0
    samples = {
        separator: _filled_rows(lines[skipped:], separator)
        for separator in spec.separator or SEPARATORS
    }
    separator = max(samples, key=lambda separator: _regularity(samples[separator]))
    rows = samples[separator]
    if not rows:
        raise InputError("The file is empty.")
    if spec.columns:
        return Layout(separator, spec.columns, skipped)
    width = _usual_width(rows)
    if width == 1:
        raise InputError(
            "The file has a single column. Separate columns by comma, semicolon, tab or '|', "
            "or set spec.separator."
        )
    # A title above the header fills few cells, even when a spreadsheet pads it to full width.
    headers = (
        (line, cells)
        for line, cells in rows
        if spec.skip_rows is not None or _is_header(cells, width)
    )
    line, names = next(headers, rows[0])
    return Layout(separator, names, skipped + line)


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


def _parse(body: str, layout: Layout) -> pa.Table:
    positions = [str(position) for position in range(len(layout.names))]
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=positions, block_size=1 << 22),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.replace(layout.separator, "").strip() else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(positions, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(_first_fault(body, layout) or "A row is longer than 4 MB.") from error
    # A cell over several lines may be a stray quote that has swallowed the rows after it.
    if (
        '"' in body
        and any(map(_spans_lines, cells.columns))
        and (fault := _first_fault(body, layout))
    ):
        raise InputError(fault)
    return cells


def _spans_lines(cells: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, r"[\r\n]")).as_py())


def _first_fault(body: str, layout: Layout) -> str | None:
    """Arrow knows no line numbers and forgives stray quotes, so look with a slower reader."""
    reader = csv.reader(io.StringIO(body, newline=""), delimiter=layout.separator, strict=True)
    line = layout.lines_before_data + 1
    try:
        for cells in reader:
            if len(cells) != len(layout.names) and "".join(cells).strip():
                return (
                    f"Line {line} has {len(cells)} cells, but the header has {len(layout.names)}. "
                    f"Correct or remove the line, and quote cells that hold {layout.separator!r}."
                )
            line = layout.lines_before_data + reader.line_num + 1
    except csv.Error:
        return f"A quote that opens in line {line} does not close with its cell. Correct it."
    return None
