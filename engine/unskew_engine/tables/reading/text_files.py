"""Turn a file's bytes into text, which the readers then get in UTF-8."""

from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from bs4.dammit import UnicodeDammit

from unskew_engine.errors import InputError
from unskew_engine.tables.reading.limits import check_shape

# Tried in this order, unless a byte-order mark names the encoding. Latin-1 accepts any bytes, so
# the last try never fails and no statistical guess is needed.
ENCODINGS = ["utf-8", "cp1252", "latin-1"]
# This much of the start is searched for signs that the file is not text.
CHECKED_CHARACTERS = 1 << 16


@dataclass(frozen=True)
class TextFile:
    path: Path
    encoding: str
    """Of the file as it was uploaded."""
    lines: int
    has_quotes: bool

    @classmethod
    def of(cls, path: Path, encoding: str | None, copy: Path) -> "TextFile":
        """A file in another encoding is written again at `copy`."""
        if not path.stat().st_size:
            raise InputError("The file is empty.")
        text, found = _decoded(path.read_bytes(), encoding)
        first_line = text[:CHECKED_CHARACTERS].partition("\n")[0]
        if "\0" in first_line or (found == "latin-1" and not encoding):
            raise InputError(
                "The file is not CSV, JSON, a workbook, Parquet, Feather or Stata. If it is text, "
                "save it in UTF-8 or set spec.encoding."
            )
        check_shape(lines := text.count("\n") or text.count("\r"), 1)
        if found != "utf-8":
            (path := copy).write_text(text, encoding="utf-8", errors="replace", newline="")
        return cls(path, found, lines, '"' in text)

    def open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig", newline="")


def _decoded(content: bytes, encoding: str | None) -> tuple[str, str]:
    if encoding:
        return content.decode(encoding), encoding.replace("_", "-")
    decoded = UnicodeDammit(content, user_encodings=ENCODINGS)
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
