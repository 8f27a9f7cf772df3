"""Files too large for the database, in a folder that the API and the workers share."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

Shelf = Literal["uploads", "tables", "models", "caches", "influence"]


class Blobs:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._scratch = root / "scratch"
        self._scratch.mkdir(parents=True, exist_ok=True)

    def path(self, shelf: Shelf, key: str) -> Path:
        return self._root / shelf / key

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for unfinished files, from which `keep` is an atomic rename."""
        with TemporaryDirectory(dir=self._scratch) as folder:
            yield Path(folder)

    def keep(self, finished: Path, shelf: Shelf, key: str) -> None:
        with finished.open("rb") as file:
            os.fsync(file.fileno())
        self.path(shelf, key).parent.mkdir(exist_ok=True)
        finished.replace(self.path(shelf, key))

    def delete(self, shelf: Shelf, key: str) -> None:
        self.path(shelf, key).unlink(missing_ok=True)

    def clear_scratch(self, older_than_seconds: float) -> None:
        """Remove what killed processes left behind."""
        for folder in self._scratch.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - folder.stat().st_mtime > older_than_seconds:
                    shutil.rmtree(folder)
