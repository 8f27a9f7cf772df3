"""Read a user's file into a typed table, whatever its format."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.errors import InputError, blaming, quoted
from unskew_engine.tables.delimited import DelimitedFile
from unskew_engine.tables.json_lines import read_json_lines
from unskew_engine.tables.packing import format_of, gunzipped, is_gzip, unpacked_size
from unskew_engine.tables.sanity import refuse_data_as_header, refuse_totals
from unskew_engine.tables.table import Table
from unskew_engine.tables.text_files import TextFile
from unskew_engine.tables.typing import typed_table
from unskew_engine.tables.workbooks import write_sheet_as_csv
from unskew_schemas.tables import Detected, TableSpec


def read_table(path: Path, spec: TableSpec, scratch: Path) -> tuple[Table, Detected]:
    with blaming("file"), TemporaryDirectory(dir=scratch) as folder:
        if was_packed := is_gzip(path):
            with (plain := Path(folder, "plain")).open("wb") as file:
                file.writelines(gunzipped(path))
            if is_gzip(path := plain):
                raise InputError("The file is packed twice. Upload it packed once.")
        unpacked_size(path)
        detected = Detected(format=spec.format or format_of(path), gzip=was_packed)
        try:
            table = _read(path, spec, detected, Path(folder))
        except UnicodeError as error:
            raise InputError(
                f"Part of the file is not valid {detected.encoding or 'text'}. Save it in UTF-8, "
                "or set spec.encoding."
            ) from error
        return table, detected


def _read(path: Path, spec: TableSpec, detected: Detected, folder: Path) -> Table:
    if detected.format == "parquet":
        return _without_empty_rows(typed_table(_read_parquet(path), spec, detected), detected)
    if detected.format == "xlsx":
        detected.sheet = write_sheet_as_csv(path, spec.sheet, path := folder / "sheet")
        spec = spec.model_copy(update={"separator": ",", "encoding": "utf-8"})
    source = TextFile.of(path, spec)
    detected.encoding = source.encoding.replace("_", "-")
    if detected.format == "jsonl":
        table = typed_table(read_json_lines(source), spec, detected, lambda row: f"line {row + 1}")
        return _without_empty_rows(table, detected)

    file = DelimitedFile(source, spec)
    detected.separator, detected.skip_rows = file.separator, file.lines_above_header
    table = _without_empty_rows(typed_table(file.cells(), spec, detected, file.place_of), detected)
    refuse_totals(table)
    if not spec.columns:
        refuse_data_as_header(table)
    return table


def _read_parquet(path: Path) -> pa.Table:
    try:
        # pandas saves an unnamed index under this name. It is not one of the user's columns.
        fields = [f for f in pq.read_schema(path) if not f.name.startswith("__index_level_")]
        for field in (each for each in fields if pa.types.is_nested(each.type)):
            raise InputError(f"Column {quoted(field.name)} holds lists or records. Flatten it.")
        names = [field.name for field in fields]
        # As dictionaries, a text that repeats is held once.
        return pq.ParquetFile(path, read_dictionary=names).read(names)
    except (pa.ArrowException, OSError, KeyError) as error:
        raise InputError("The file is damaged or cut short. Export it again.") from error


def _without_empty_rows(table: Table, detected: Detected) -> Table:
    empty = np.ones(table.rows, dtype=bool)
    for column in table:
        if not (empty := empty & column.missing).any():
            break
    if empty.all():
        raise InputError("The file has no rows.")
    detected.empty_rows = int(empty.sum())
    return table.take(~empty) if detected.empty_rows else table
