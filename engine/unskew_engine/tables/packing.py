"""What is inside a file, and how much, without holding it in memory."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.errors import InputError
from unskew_engine.tables.limits import check_shape, check_unpacked
from unskew_schemas.tables import FileFormat

CHUNK_BYTES = 1 << 20
OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def head_of(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def is_gzip(path: Path) -> bool:
    return head_of(path).startswith(b"\x1f\x8b")


def format_of(path: Path) -> FileFormat:
    head = head_of(path)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", OLD_EXCEL)):
        return "xlsx"
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return "jsonl" if start.startswith((b'{"', b'{ "', b"{\n", b"{\r", b"[{", b"[\n")) else "csv"


def gunzipped(path: Path) -> Iterator[bytes]:
    size = 0
    try:
        with path.open("rb") as packed, gzip.open(packed) as file:
            while chunk := file.read(CHUNK_BYTES):
                check_unpacked(size := size + len(chunk), packed.tell())
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError("The gzip file is damaged or cut short. Pack it again.") from error


def unpacked_size(path: Path, enough: float = float("inf")) -> int:
    """About the bytes that reading takes, counted until `enough`. Refuses a file past a limit."""
    packed, size = path.stat().st_size, 0
    if is_gzip(path):
        for chunk in gunzipped(path):
            if (size := size + len(chunk)) > enough:
                break
        return size
    try:
        if format_of(path) == "parquet":
            layout = pq.read_metadata(path)
            check_shape(layout.num_rows, layout.num_columns)
            groups = map(layout.row_group, range(layout.num_row_groups))
            size = max(
                sum(each.total_byte_size for each in groups), layout.num_rows * layout.num_columns
            )
        elif head_of(path).startswith(b"PK\x03\x04"):
            with ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
    except (pa.ArrowException, BadZipFile, OSError, NotImplementedError) as error:
        raise InputError("The file is damaged or cut short. Export it again.") from error
    check_unpacked(size := max(size, packed), packed)
    return size
