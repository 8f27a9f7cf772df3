"""Read an uploaded table within its request, if it is small enough for that."""

from pathlib import Path

from unskew_engine.errors import blaming
from unskew_engine.tables.limits import HARMLESS_BYTES
from unskew_engine.tables.packing import unpacked_size
from unskew_engine.tables.reading import read_table
from unskew_schemas.tables import TableProfile, TableSpec

FORMATS = "CSV, TSV, xlsx, Parquet or JSON Lines, plain or gzipped."
# A larger file is read by a job, so that it cannot tie up the API.
MOST_BYTES_READ_AT_ONCE = 20_000_000
MOST_UNPACKED_AT_ONCE = HARMLESS_BYTES + 1


def read_if_small(upload: Path, spec: TableSpec, target: Path) -> TableProfile | None:
    """Save the typed table at `target`. None if a job has to read the file."""
    with blaming("file"):
        if upload.stat().st_size > MOST_BYTES_READ_AT_ONCE:
            return None
        if unpacked_size(upload, MOST_UNPACKED_AT_ONCE) > MOST_UNPACKED_AT_ONCE:
            return None
    table, detected = read_table(upload, spec, upload.parent)
    table.save(target)
    return table.profile(detected)
