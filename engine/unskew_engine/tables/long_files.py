"""Parse a long CSV file piece by piece, straight into its final columns.

Touching new memory costs as much as parsing, so no measurement is held as text, or held twice.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa

from unskew_engine.tables.cells import Cells
from unskew_engine.tables.numbers import has_codes
from unskew_engine.tables.text_files import TextFile

PIECE_BYTES = 1 << 22
Parser = Callable[[pa.NativeFile, list[pa.DataType]], pa.Table]


def read_in_pieces(
    source: TextFile, skipped: int, is_free: list[bool], parse: Parser
) -> pa.Table | None:
    """None if the file is not as its start suggests. A free column has no declared type."""
    if not (bounds := _bounds(source, skipped)):
        return None

    def read(piece: tuple[int, int], types: list[pa.DataType]) -> pa.Table:
        with source.path.open("rb") as file:
            file.seek(piece[0])
            text = file.read(piece[1] - piece[0])
        if source.has_quotes and text.count(b'"') % 2:
            raise pa.ArrowInvalid("The piece ends inside a quoted cell.")
        return parse(pa.BufferReader(text), types)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        try:
            start = read(bounds[0], [pa.string()] * len(is_free))
            types = list(map(_leanest_type, start.columns, is_free))
            numbers = {
                at: np.empty(source.lines + 1)
                for at, each in enumerate(types)
                if each == pa.float64()
            }
            chunks: list[list[pa.Array]] = [[] for _ in types]
            rows = 0
            for table in pool.map(lambda piece: read(piece, types), bounds):
                for at, column in enumerate(table.columns):
                    if at in numbers:
                        numbers[at][rows : rows + len(column)] = column.to_numpy()
                    else:
                        chunks[at] += column.chunks
                rows += table.num_rows
        except ValueError:
            pool.shutdown(cancel_futures=True)
            return None
    columns = [
        pa.array(numbers[at][:rows]) if at in numbers else pa.chunked_array(chunks[at], each)
        for at, each in enumerate(types)
    ]
    return pa.table(columns, start.column_names)


def _bounds(source: TextFile, skipped: int) -> list[tuple[int, int]]:
    """Each piece ends with a line. None is given if lines end otherwise than in a line feed."""
    size = source.path.stat().st_size
    with source.path.open("rb") as file:
        head = [file.readline(PIECE_BYTES) for _ in range(skipped)]
        if any(b"\r" in line.rstrip(b"\r\n") for line in head):
            return []
        ends = [file.tell()]
        while ends[-1] < size:
            file.seek(ends[-1] + PIECE_BYTES)
            if len(file.readline(PIECE_BYTES)) == PIECE_BYTES:
                return []
            ends.append(min(file.tell(), size))
    return list(pairwise(ends))


def _leanest_type(start: pa.ChunkedArray, may_be_numbers: bool) -> pa.DataType:
    """Whole numbers stay text, since a leading zero further down would make them codes."""
    glimpse = Cells.of("", start[:2000], [])
    if may_be_numbers and glimpse.proven_mark == "." and not has_codes(glimpse.spellings):
        return pa.float64()
    repeats = len(glimpse.spellings) < len(glimpse.codes) / 4
    return pa.dictionary(pa.int32(), pa.string()) if repeats else pa.string()
