"""Write tables as CSV."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unskew_engine.tables import storage

# Text that a spreadsheet would run. A sign followed by digits and punctuation alone cannot.
FORMULA = r"^([=@\t\r]|[+-].*[^\d\s.,+-])"


def csv_chunks(stored: Path | BinaryIO) -> Iterator[bytes]:
    for index, batch in enumerate(storage.batches(stored)):
        yield csv_text(batch, with_header=index == 0)


def csv_text(rows: pa.RecordBatch, with_header: bool = True) -> bytes:
    """Cells that a spreadsheet would take for a formula get a leading apostrophe."""
    names = _as_text(pa.array(rows.column_names)).to_pylist()
    cells, sink = pa.table(list(map(_as_text, rows.columns)), names), pa.BufferOutputStream()
    pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=with_header))
    return bytes(sink.getvalue())


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return _as_text(cells.dictionary_decode())
    if pa.types.is_string(cells.type):
        return pc.replace_substring_regex(cells, f"(?s){FORMULA}", r"'\1", max_replacements=1)
    return cells
