"""The part of the client that sends and fetches tables."""

import hashlib
import io
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, Unpack

import pandas as pd
import pyarrow.parquet as pq
from pydantic import ValidationError

from unskew.connection import Connection, path_of
from unskew.frames import coded_categories, to_parquet
from unskew.keywords import UploadKeywords
from unskew_schemas.resources import Dataset
from unskew_schemas.tables import TableSpec

Data = pd.DataFrame | Path | Dataset | str
"""A table to upload, or a registered dataset, its id or `name@latest`."""
# Enough to sample from when a live model is checked against a stored dataset, and small in memory.
MAX_FETCHED_ROWS = 100_000


class DatasetClient(Connection):
    def upload(
        self,
        data: pd.DataFrame | Path | str,
        name: str | None = None,
        *,
        reuse: bool = False,
        **spec: Unpack[UploadKeywords],
    ) -> Dataset:
        """Register a DataFrame or a file. `spec` says how to read it, such as with `types`.

        With `reuse`, an existing dataset is returned if it has the same content and spec.
        """
        file, filename, full_spec = _opened(data, dict(spec))
        with file:
            found = self._identical(file, full_spec) if reuse else None
            return found or self._register(file, filename, name, full_spec)

    def dataset(self, dataset: Dataset | str) -> Dataset:
        return Dataset(**self._get(path_of("datasets", dataset)))

    def download(self, dataset: Dataset | str) -> pd.DataFrame:
        path = f"{path_of('datasets', dataset)}/content"
        content = self._send("GET", path, params={"format": "parquet"}).content
        return pd.read_parquet(io.BytesIO(content))

    def save(self, dataset: Dataset | str, path: Path | str) -> None:
        """Write the typed table to a file: Parquet if its name ends that way, or else CSV."""
        params = {"format": "parquet" if Path(path).suffix.lower() == ".parquet" else "csv"}
        content = f"{path_of('datasets', dataset)}/content"
        with self._stream("GET", content, params=params) as response, Path(path).open("wb") as file:
            file.writelines(response.iter_bytes())

    def _id_of(self, data: Data) -> str:
        if isinstance(data, pd.DataFrame | Path):
            data = self.upload(data, reuse=True)
        return data.id if isinstance(data, Dataset) else data

    def _identical(self, file: BinaryIO, spec: dict[str, Any]) -> Dataset | None:
        """Reusing a dataset leaves one copy of people's data to protect and to delete."""
        try:
            wanted = TableSpec(**spec)
        except ValidationError:
            # The upload goes ahead, so that the service says what is wrong with the spec.
            return None
        digest = hashlib.sha256()
        while chunk := file.read(1 << 20):
            digest.update(chunk)
        file.seek(0)
        for item in self._pages("datasets", sha256=digest.hexdigest()):
            found = Dataset(**item)
            # A repaired dataset brings weights, which the same table as a file does not.
            if found.state == "ready" and not found.derived_from and found.spec == wanted:
                return found
        return None

    def _register(
        self, file: BinaryIO, filename: str, name: str | None, spec: dict[str, Any]
    ) -> Dataset:
        form = {"spec": json.dumps(spec)} | ({"name": name} if name else {})
        answer = self._send("POST", "datasets", data=form, files={"file": (filename, file)})
        dataset = Dataset(**answer.json())
        if dataset.job_id:
            self.wait(dataset.job_id)
            return self.dataset(dataset.id)
        return dataset

    def _first_rows(self, dataset: Dataset) -> pd.DataFrame:
        """Through a file, so that a long table is never in memory."""
        with TemporaryDirectory() as folder:
            self.save(dataset, path := Path(folder) / "table.parquet")
            with pq.ParquetFile(path) as file:
                frame: pd.DataFrame = next(file.iter_batches(MAX_FETCHED_ROWS)).to_pandas()
        return frame


def _opened(
    data: pd.DataFrame | Path | str, spec: dict[str, Any]
) -> tuple[BinaryIO, str, dict[str, Any]]:
    """The file to send, its name, and the spec with what a DataFrame's types say."""
    if not isinstance(data, pd.DataFrame):
        return Path(data).open("rb"), Path(data).name, spec
    sparse = [name for name, kind in data.dtypes.items() if isinstance(kind, pd.SparseDtype)]
    if sparse:
        data = data.copy(deep=False)
        for name in sparse:
            data[name] = data[name].to_numpy()
    types = {**coded_categories(data), **spec.get("types", {})}
    return to_parquet(data), "dataset", spec | {"types": types}
