"""One quick pass over a text file, for what has to be known before it is parsed."""

from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import charset_normalizer
import numpy as np

from unskew_engine.errors import InputError
from unskew_engine.tables.limits import check_shape
from unskew_engine.tables.packing import CHUNK_BYTES, head_of
from unskew_schemas.tables import TableSpec


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    lines: int
    has_quotes: bool

    @classmethod
    def of(cls, path: Path, spec: TableSpec) -> "TextFile":
        lines, has_quotes, telling = 0, False, b""
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                # Whole lines, so that no character is cut. UTF-16 has NULs, and is cut evenly.
                chunk += b"" if b"\0" in chunk else file.readline(CHUNK_BYTES)
                check_shape(lines := lines + _count_lines(chunk), 1)
                has_quotes = has_quotes or b'"' in chunk
                telling = telling or (b"" if chunk.isascii() else chunk)
        known = [spec.encoding] if spec.encoding else ["utf_8", "utf_16", "cp1252"]
        match = charset_normalizer.from_bytes(telling or head_of(path), cp_isolation=known).best()
        if not spec.encoding and (match is None or "\0" in str(match)):
            raise InputError(
                "The file is not CSV, xlsx, Parquet or JSON Lines. If it is text, save it in "
                "UTF-8 or set spec.encoding."
            )
        return cls(path, spec.encoding or (match.encoding if match else ""), lines, has_quotes)

    def open(self) -> TextIO:
        encoding = "utf-8-sig" if self.is_utf8 else self.encoding
        return self.path.open(encoding=encoding, newline="")

    @property
    def is_utf8(self) -> bool:
        return self.encoding.lower().replace("-", "_") in ("utf_8", "utf8")


def _count_lines(chunk: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))) or chunk.count(b"\r")
