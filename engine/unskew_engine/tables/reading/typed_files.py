"""Read the formats that store a type for each column: Parquet, Feather and Stata."""

import json
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.errors import InputError
from unskew_engine.tables.reading.limits import check_shape, check_unpacked

# The size is checked after each batch, so a batch must be small enough to be harmless.
ROWS_PER_SIZE_CHECK = 4096


def read_parquet(path: Path, packed_bytes: int) -> pa.Table:
    with _reading():
        layout = pq.read_metadata(path)
        check_shape(layout.num_rows, layout.num_columns)
        groups = [layout.row_group(at) for at in range(layout.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        check_unpacked(max(size, layout.num_rows * layout.num_columns), packed_bytes)
        chunks = (group.column(at) for group in groups for at in range(group.num_columns))
        deltas = {c.path_in_schema for c in chunks if "BYTE_ARRAY" in " ".join(c.encodings)}
        schema = layout.schema.to_arrow_schema()
        # Reading text as a dictionary stores each repeated value once. Arrow cannot do that for a
        # column with delta encoding.
        texts = [
            at
            for at, leaf in enumerate(map(layout.schema.column, range(layout.num_columns)))
            if leaf.physical_type == "BYTE_ARRAY" and leaf.path not in deltas
        ]
        file = pq.ParquetFile(path, read_dictionary=texts)
        # The other columns may be far larger than the file says, so count their size while reading.
        if deltas or not all(_is_plain(field.type) for field in schema):
            return _gathered(file.iter_batches(ROWS_PER_SIZE_CHECK), packed_bytes)
        return _without_index(file.read())


def read_feather(path: Path, packed_bytes: int) -> pa.Table:
    with _reading(), pa.ipc.open_file(pa.OSFile(str(path))) as file:
        return _gathered(map(file.get_batch, range(file.num_record_batches)), packed_bytes)


def read_stata(path: Path, _packed_bytes: int) -> pa.Table:
    """A value that has a label is read as that label."""
    import pandas as pd

    with _reading():
        frame = pd.read_stata(path)
        check_shape(*frame.shape)
        columns = {}
        for name, cells in frame.items():
            if cells.dtype.kind == "O":
                coded = cells.astype("category").cat
                words = pa.array(map(str, coded.categories), pa.string())
                codes = pa.array(coded.codes, mask=cells.isna().to_numpy())
                columns[name] = pa.DictionaryArray.from_arrays(codes, words)
            else:
                columns[name] = pa.array(cells)
        return pa.table(columns)


def _gathered(batches: Iterable[pa.RecordBatch], packed_bytes: int) -> pa.Table:
    tables, rows, size = [], 0, 0
    for batch in batches:
        batch.validate(full=True)
        check_shape(rows := rows + len(batch), batch.num_columns)
        table = _without_index(pa.table(batch))
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        columns = [_single_values(column.combine_chunks()) for column in table.columns]
        size += sum(max(len(cells), getattr(cells, "indices", cells).nbytes) for cells in columns)
        check_unpacked(size, packed_bytes)
        tables.append(pa.table(columns, table.column_names))
    if not tables:
        raise InputError("The file has no rows.")
    return pa.concat_tables(tables)


def _is_plain(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    is_text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    return bool(is_text or pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _single_values(cells: pa.Array) -> pa.Array:
    """Lists, UUIDs and bytes as text, the way that a CSV export has them."""
    if _is_plain(cells.type):
        return cells
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, _single_values(cells.dictionary))
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.string())
    return pa.array(map(_spelt, cells.to_pylist()), pa.string())


def _spelt(value: object) -> str | None:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=_spelt)
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else f"0x{value.hex()}"
    return None if value is None else str(value)


def _without_index(table: pa.Table) -> pa.Table:
    """pandas saves an unnamed index under this name. It is not one of the user's columns."""
    names = enumerate(table.column_names)
    return table.select([at for at, name in names if not name.startswith("__index_level_")])


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, LookupError, ValueError, struct.error) as error:
        raise InputError("The file is damaged or cut short. Export it again.") from error
