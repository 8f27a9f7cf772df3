"""Blobs in an S3-compatible store. Its address and credentials are the usual `AWS_*` variables."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from unskew_store.blobs import Blobs, Shelf


class S3Blobs(Blobs):
    def __init__(self, root: Path, url: str) -> None:
        super().__init__(root)
        self._bucket = S3Store.from_url(
            url,
            client_options={"allow_http": True, "timeout": timedelta(hours=1)},
            retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
        )

    def fetch(self, shelf: Shelf, key: str, scratch: Path) -> Path:
        copy = scratch / f"{shelf}-{key}"
        with _as_os_errors():
            content = self._bucket.get(f"{shelf}/{key}")
            with copy.open("wb") as file:
                file.writelines(content)
        return copy

    def keep(self, finished: Path, shelf: Shelf, key: str) -> None:
        with _as_os_errors():
            self._bucket.put(f"{shelf}/{key}", finished)

    def delete(self, shelf: Shelf, key: str) -> None:
        with _as_os_errors():
            self._bucket.delete(f"{shelf}/{key}")

    def check(self) -> None:
        super().check()
        with _as_os_errors():
            self._bucket.put("probe", b"ready")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except BaseError as error:
        raise OSError(errno.EIO, f"the S3 store failed with {type(error).__name__}") from error
