"""Take a file out of its compression and its archive, and tell its format."""

import bz2
import gzip
import lzma
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from unskew_engine.errors import InputError, listing, quoted, suggestion
from unskew_engine.tables.reading.limits import check_unpacked
from unskew_schemas.tables import Detected, FileFormat, Packing, TableSpec

CHUNK_BYTES = 1 << 20
PACKINGS: dict[Packing, bytes] = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
    "tar": rb"(?s).{257}ustar(\0|  \0)",
}
DECOMPRESSORS: dict[Packing, Callable[[BinaryIO], Any]] = {
    "gzip": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zstd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
BINARY_FORMATS: dict[FileFormat, bytes] = {
    "parquet": rb"PAR1",
    "feather": rb"ARROW1\0\0",
    "stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "xlsx": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
}
WORKBOOK_PARTS = ("xl/", "META-INF/manifest.xml")
NOTES = re.compile(r"(?i)^(readme|licen[cs]e)|\.(md|pdf|html?|docx?|names|png|jpe?g)$")
# An encrypted zip, or one packed by an unknown method, raises RuntimeError.
DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)


class TooLargeError(Exception):
    """The file is within the limits, but larger than its reader was willing to unpack."""


def format_of(path: Path) -> FileFormat:
    head = _head(path)
    if binary := [name for name, start in BINARY_FORMATS.items() if re.match(start, head)]:
        return binary[0]
    text = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    # JSON below a comment is not valid, but it must not be split at its commas either.
    text = re.sub(rb"^((//|#|```).*\n)+", b"", text)
    if re.match(rb"\[\s*([{\[\]]|$)", text):
        return "json"
    return "jsonl" if re.match(rb'\{\s*["}]', text) else "csv"


def unpacked(
    path: Path, spec: TableSpec, detected: Detected, folder: Path, max_bytes: float
) -> Path:
    """The table's own file, which is written in `folder` if it was packed."""
    size = path.stat().st_size
    while packing := _packing_of(path):
        if packing in detected.packing:
            raise InputError("The file is packed twice. Upload it packed once.")
        detected.packing.append(packing)
        with (inner := folder / packing).open("wb") as file:
            for chunk in _chunks(path, packing, spec, detected):
                check_unpacked(file.tell() + len(chunk), size)
                if file.tell() > max_bytes:
                    raise TooLargeError
                file.write(chunk)
        path = inner
    detected.gzip = "gzip" in detected.packing
    if _head(path).startswith(b"PK\x03\x04"):
        with _unpacking("zip"), ZipFile(path) as workbook:
            inside = sum(member.file_size for member in workbook.infolist())
        check_unpacked(inside, size)
        if inside > max_bytes:
            raise TooLargeError
    return path


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _packing_of(path: Path) -> Packing | None:
    head = _head(path)
    packing = next((name for name, start in PACKINGS.items() if re.match(start, head)), None)
    if packing == "zip":
        with _unpacking(packing), ZipFile(path) as archive:
            if any(name.startswith(WORKBOOK_PARTS) for name in archive.namelist()):
                return None
    return packing


def _chunks(path: Path, packing: Packing, spec: TableSpec, detected: Detected) -> Iterator[bytes]:
    with path.open("rb") as packed, _unpacking(packing):
        file: Any
        if packing == "zip":
            archive = ZipFile(packed)
            detected.member = _member(archive.namelist(), spec)
            file = archive.open(detected.member)
        elif packing == "tar":
            tape = tarfile.TarFile(fileobj=packed)
            detected.member = _member([each.name for each in tape if each.isfile()], spec)
            file = tape.extractfile(detected.member)
        else:
            file = DECOMPRESSORS[packing](packed)
        size = 0
        while chunk := file.read(CHUNK_BYTES):
            # Compare with the bytes read so far, so that a decompression bomb is stopped early.
            if packing in DECOMPRESSORS:
                check_unpacked(size := size + len(chunk), packed.tell())
            yield chunk


def _member(names: list[str], spec: TableSpec) -> str:
    # Archives from macOS hold a hidden metadata file beside each real one.
    files = [n for n in names if not (n.endswith("/") or PurePosixPath(n).name.startswith("."))]
    if spec.member in files:
        return str(spec.member)
    if spec.member is not None:
        message = f"The archive has no file {quoted(spec.member)}. {suggestion(spec.member, files)}"
        raise InputError(message, "spec.member")
    tables = [name for name in files if not NOTES.search(PurePosixPath(name).name)]
    if len(tables) > 1:
        message = f"The archive holds several files: {listing(tables)}. Set spec.member."
        raise InputError(message, "spec.member")
    if not tables:
        raise InputError("The archive holds no table.")
    return tables[0]


@contextmanager
def _unpacking(packing: Packing) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, BadZipFile, tarfile.TarError) as error:
        message = f"The {packing} file is locked, damaged or cut short. Pack it again."
        raise InputError(message) from error
