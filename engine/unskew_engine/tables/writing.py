"""Write a stored table as CSV."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

# Text that a spreadsheet would run. A sign followed by digits and punctuation alone cannot.
FORMULA = r"^([=@\t\r]|[+-].*[^\d\s.,+-])"


def csv_chunks(stored: Path) -> Iterator[bytes]:
    """Cells that a spreadsheet would take for a formula get a leading apostrophe."""
    with pq.ParquetFile(stored) as file:
        names = _as_text(pa.array(file.schema_arrow.names)).to_pylist()
        for index, batch in enumerate(file.iter_batches()):
            sink = pa.BufferOutputStream()
            cells = pa.table([_as_text(column) for column in batch.columns], names)
            pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=index == 0))
            yield sink.getvalue().to_pybytes()


def _as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        return _as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_string(cells.type):
        return pc.replace_substring_regex(cells, f"(?s){FORMULA}", r"'\1", max_replacements=1)
    return cells
