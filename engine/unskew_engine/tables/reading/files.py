"""Read a user's file into a typed table, whatever its format."""

import math
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from unskew_engine.errors import InputError, blaming
from unskew_engine.tables.reading.delimited import DelimitedFile
from unskew_engine.tables.reading.headers import refuse_data_as_header
from unskew_engine.tables.reading.json_records import read_json
from unskew_engine.tables.reading.packing import format_of, unpacked
from unskew_engine.tables.reading.text_files import TextFile
from unskew_engine.tables.reading.typed_files import read_feather, read_parquet, read_stata
from unskew_engine.tables.reading.typing import typed_table
from unskew_engine.tables.reading.workbooks import write_sheet_as_csv
from unskew_engine.tables.table import Table
from unskew_schemas.tables import Detected, TableSpec

TYPED_READERS: dict[str, Callable[[Path, int], pa.Table]] = {
    "parquet": read_parquet,
    "feather": read_feather,
    "stata": read_stata,
}


def read_table(
    path: Path, spec: TableSpec, scratch: Path, max_unpacked_bytes: float = math.inf
) -> tuple[Table, Detected]:
    """Raises `TooLargeError` for a file that unpacks to more than the caller allows."""
    with blaming("file"), TemporaryDirectory(dir=scratch) as folder:
        detected, packed_bytes = Detected(format="csv"), path.stat().st_size
        path = unpacked(path, spec, detected, Path(folder), max_unpacked_bytes)
        detected.format = spec.format or format_of(path)
        try:
            if reader := TYPED_READERS.get(detected.format):
                table = typed_table(reader(path, packed_bytes), spec, detected)
            else:
                table = _read_text(path, spec, detected, Path(folder))
        except UnicodeError as error:
            raise InputError(
                f"Part of the file is not valid {spec.encoding or 'text'}. Save it in UTF-8, "
                "or set spec.encoding."
            ) from error
        return _without_empty_rows(table, detected), detected


def _read_text(path: Path, spec: TableSpec, detected: Detected, folder: Path) -> Table:
    if detected.format == "xlsx":
        detected.sheet = write_sheet_as_csv(path, spec.sheet, path := folder / "sheet")
        spec = spec.model_copy(update={"separator": ",", "encoding": "utf-8"})
    source = TextFile.of(path, spec.encoding, folder / "text")
    detected.encoding = source.encoding
    if detected.format in ("json", "jsonl"):
        raw, place = read_json(source, detected)
        return typed_table(raw, spec, detected, place)

    file = DelimitedFile(source, spec)
    table = typed_table(file.cells(detected, folder), spec, detected, file.place_of)
    if table.rows and not spec.columns:
        refuse_data_as_header(table)
    return table


def _without_empty_rows(table: Table, detected: Detected) -> Table:
    empty = np.ones(table.rows, dtype=bool)
    for column in table:
        if not (empty := empty & column.missing).any():
            break
    if empty.all():
        raise InputError("The file has no rows.")
    detected.empty_rows += int(empty.sum())
    return table.take(~empty) if empty.any() else table
