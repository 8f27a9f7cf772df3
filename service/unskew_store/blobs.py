"""Files too large for the database, in a local folder or an S3-compatible store."""

import hashlib
import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

BlobKind = Literal["uploads", "tables", "models", "caches", "influence"]


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Blobs(ABC):
    """Every failure is an OSError, and a blob that is absent a FileNotFoundError."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._scratch = root / "scratch"
        self._scratch.mkdir(parents=True, exist_ok=True)

    @abstractmethod
    def fetch(self, kind: BlobKind, key: str, scratch: Path) -> Path:
        """A file to read, for as long as `scratch` exists."""

    @abstractmethod
    def keep(self, finished: Path, kind: BlobKind, key: str) -> None:
        """Store a finished file, whole or not at all.

        The file is in a scratch folder and may be moved.
        """

    @abstractmethod
    def delete(self, kind: BlobKind, key: str) -> None: ...

    def check(self) -> None:
        with self.scratch() as scratch:
            (scratch / "probe").write_bytes(b"ready")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for unfinished files."""
        with TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)

    @contextmanager
    def reading(self, kind: BlobKind, key: str) -> Iterator[Path]:
        with self.scratch() as scratch:
            yield self.fetch(kind, key, scratch)

    def clear_scratch(self, older_than_seconds: float) -> None:
        """Remove what killed processes left behind."""
        for folder in self._scratch.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > older_than_seconds:
                    shutil.rmtree(folder)


class FolderBlobs(Blobs):
    def fetch(self, kind: BlobKind, key: str, scratch: Path) -> Path:
        return (self._root / kind / key).resolve(strict=True)

    def keep(self, finished: Path, kind: BlobKind, key: str) -> None:
        with finished.open("rb") as file:
            os.fsync(file.fileno())
        (self._root / kind).mkdir(exist_ok=True)
        finished.replace(self._root / kind / key)

    def delete(self, kind: BlobKind, key: str) -> None:
        (self._root / kind / key).unlink(missing_ok=True)

    @contextmanager
    def reading(self, kind: BlobKind, key: str) -> Iterator[Path]:
        # Needs no room, so that data can still be read when the disk is full.
        yield self.fetch(kind, key, self._scratch)
