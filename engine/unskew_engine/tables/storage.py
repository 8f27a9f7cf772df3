"""The Parquet file that holds a typed table. A text that repeats is never spelt out in full."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from unskew_engine.arrays import Ints

BATCH_CELLS = 1 << 20
BATCH_BYTES = 1 << 24
ROW_GROUP_ROWS = 1 << 20


def write(coded: pa.Table, texts: list[str], path: Path) -> None:
    """`texts` names the dictionary columns that readers of the file should see as plain text."""
    shown = pa.schema(f.with_type(pa.string()) if f.name in texts else f for f in coded.schema)
    row_groups = -(-coded.num_rows // ROW_GROUP_ROWS)
    for name in texts:
        cells = coded[name].combine_chunks()
        # Each row group gets the whole dictionary, which is a waste for ids.
        if _lengths(cells).sum() <= row_groups * cells.dictionary.nbytes:
            coded = coded.set_column(shown.get_field_index(name), name, cells.dictionary_decode())
    # Measurements rarely repeat, and trying to pack them takes most of the time.
    repeating = [each.name for each in shown if not pa.types.is_floating(each.type)]
    with pq.ParquetWriter(
        path,
        coded.schema,
        use_dictionary=repeating,
        compression=dict.fromkeys(shown.names, "none") | dict.fromkeys(repeating, "snappy"),
        write_statistics=False,
        store_schema=False,
    ) as writer:
        writer.write_table(coded, ROW_GROUP_ROWS)
        writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(shown.serialize())})


def text_columns(stored: Path | BinaryIO) -> list[str]:
    return [each.name for each in pq.read_schema(stored) if pa.types.is_string(each.type)]


def opened(stored: Path | BinaryIO) -> pq.ParquetFile:
    """Its text columns come as dictionaries."""
    texts = text_columns(stored)
    return pq.ParquetFile(stored, read_dictionary=texts, buffer_size=1 << 16, pre_buffer=False)


def loaded_bytes(stored: Path) -> int:
    """About the memory that the loaded table takes, known without loading it."""
    layout = pq.read_metadata(stored)
    groups = map(layout.row_group, range(layout.num_row_groups))
    return int(
        max(8 * layout.num_rows * layout.num_columns, sum(g.total_byte_size for g in groups))
    )


def batches(stored: Path | BinaryIO) -> Iterator[pa.RecordBatch]:
    """The rows in order, in pieces that stay small when their texts are spelt out."""
    with opened(stored) as file:
        rows = BATCH_CELLS // max(file.metadata.num_columns, 16)
        for batch in file.iter_batches(rows, use_threads=False):
            piece = np.cumsum(row_bytes(batch)) // BATCH_BYTES
            starts = np.flatnonzero(np.diff(piece, prepend=-1))
            for start, end in zip(starts, [*starts[1:], len(batch)], strict=True):
                yield batch.slice(start, end - start)


def row_bytes(batch: pa.RecordBatch) -> Ints:
    """The size of each row with its texts spelt out."""
    sizes = np.full(len(batch), 8 * batch.num_columns)
    for cells in batch.columns:
        if pa.types.is_dictionary(cells.type):
            sizes += _lengths(cells)
    return sizes


def _lengths(coded: pa.DictionaryArray) -> Ints:
    lengths = pc.binary_length(coded.dictionary).take(coded.indices).fill_null(0)
    return np.asarray(lengths, dtype=np.int64)
