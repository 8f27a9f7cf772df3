"""A typed client for the HTTP API: DataFrames in, results out."""

import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, Self
from urllib.parse import quote

import httpx
import pandas as pd
from pydantic_core import to_json

from unskew.conditions import Conditions, as_predicates, as_what_if
from unskew.exporting import export
from unskew_engine.options import Scalar
from unskew_engine.results import ExplainResult, GapResult, SuspectsResult
from unskew_service.schemas import Dataset, Failure, Job, Model, Problem
from unskew_store.settings import Settings

DEFAULT_URL = "http://127.0.0.1:8000"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")

Data = pd.DataFrame | Path | Dataset | str
"""A table to upload, or a registered dataset, its id or `name@latest`."""
Favorable = Scalar | Sequence[Scalar]
OnProgress = Callable[[Job], None]


class UnskewError(Exception):
    """A refused request, a failed job or an unreachable service."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.detail)
        self.code = failure.code
        self.field = failure.field
        self.status = failure.status if isinstance(failure, Problem) else None


class Client:
    """By default uses `UNSKEW_URL` and `UNSKEW_API_KEY`, or the local service and its key."""

    def __init__(self, url: str | None = None, api_key: str | None = None) -> None:
        self.url = url or os.environ.get("UNSKEW_URL") or DEFAULT_URL
        is_local = httpx.URL(self.url).host in LOOPBACK_HOSTS
        key = api_key or os.environ.get("UNSKEW_API_KEY")
        # The local key is never sent to another machine, nor through a proxy.
        if not key and is_local and (file := Settings().local_key_file).exists():
            key = file.read_text()
        self._http = httpx.Client(
            base_url=f"{self.url.rstrip('/')}/v1",
            headers={"Authorization": f"Bearer {key.strip()}"} if key else {},
            timeout=httpx.Timeout(600, connect=10),
            trust_env=not is_local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def upload(
        self, data: pd.DataFrame | Path | str, name: str | None = None, **spec: Any
    ) -> Dataset:
        """Register a DataFrame or a file. Keywords are fields of the spec, such as `types`."""
        if isinstance(data, pd.DataFrame):
            spec["types"] = _coded_categories(data) | spec.get("types", {})
        form = {"spec": json.dumps(spec)} | ({"name": name} if name else {})
        filename = "dataset" if isinstance(data, pd.DataFrame) else Path(data).name
        with _open(data) as file:
            answer = self._send("POST", "datasets", data=form, files={"file": (filename, file)})
        dataset = Dataset(**answer.json())
        if dataset.job_id:
            self.wait(dataset.job_id)
            return self.dataset(dataset.id)
        return dataset

    def download(self, dataset: Dataset | str) -> pd.DataFrame:
        path = f"{_path('datasets', dataset)}/content"
        content = self._send("GET", path, params={"format": "parquet"}).content
        return pd.read_parquet(io.BytesIO(content))

    def create_model(self, train: Data, label: str, favorable: Favorable, **options: Any) -> Model:
        """Start a fit. Jobs about the model wait for it, so the caller need not."""
        return Model(**self._post("models", self._target(train, label, favorable) | options))

    def import_model(
        self, model: Any, train: Data, label: str, favorable: Favorable, **options: Any
    ) -> Model:
        """Register your own fitted model, or its file, with the data that it was trained on."""
        content, params = export(model, options.pop("params", {}))
        spec = self._target(train, label, favorable) | options | {"params": params}
        filename = Path(model).name if isinstance(model, str | Path) else type(model).__name__
        form, files = {"spec": _json(spec).decode()}, {"file": (filename, content)}
        return Model(**self._send("POST", "models/import", data=form, files=files).json())

    def submit(
        self, kind: str, model: Model | str, test: Data, privileged: Conditions, **options: Any
    ) -> Job:
        if protected := options.get("protected"):
            options["protected"] = as_predicates(protected)
        if patterns := options.get("patterns"):
            options["patterns"] = [as_what_if(pattern) for pattern in patterns]
        request = {
            "kind": kind,
            "privileged": as_predicates(privileged),
            "model_id": model.id if isinstance(model, Model) else model,
            "eval_dataset_id": self._id_of(test),
        }
        return Job(**self._post("jobs", request | options))

    def wait(self, job: Job | str, on_progress: OnProgress | None = None) -> Job:
        """The job once it has succeeded. Raises if it fails or is cancelled."""
        while True:
            current = self.job(job, wait=0.25 if on_progress else 30)
            if on_progress:
                on_progress(current)
            if current.state == "succeeded":
                return current
            if current.has_ended:
                cancelled = Failure(code="cancelled", detail=f"Job {current.id} was cancelled.")
                raise UnskewError(current.error or cancelled)

    def explain(
        self, model: Model | str, test: Data, privileged: Conditions, **options: Any
    ) -> ExplainResult:
        """Submit an `explain` job and wait for its result."""
        result = self.wait(self.submit("explain", model, test, privileged, **options)).result
        assert isinstance(result, ExplainResult)
        return result

    def suspects(
        self, model: Model | str, test: Data, privileged: Conditions, **options: Any
    ) -> SuspectsResult:
        """Submit a `suspects` job and wait for its result."""
        result = self.wait(self.submit("suspects", model, test, privileged, **options)).result
        assert isinstance(result, SuspectsResult)
        return result

    def rows(self, job: Job | GapResult | str, explanation_id: str) -> pd.DataFrame:
        """The training rows of an explanation or a cluster, indexed by their ids."""
        path = f"{_path('jobs', job)}/explanations/{quote(explanation_id, safe='')}/rows"
        items = list(self._pages(path, limit=10_000))
        return pd.DataFrame([item["values"] for item in items], [item["row"] for item in items])

    def influence(self, job: Job | GapResult | str) -> "pd.Series[float]":
        """Each training row's first-order influence on the gap."""
        rows = pd.DataFrame(self._pages(f"{_path('jobs', job)}/influence", limit=100_000))
        return rows.set_index("row")["influence"]

    def cancel(self, job: Job | str) -> Job:
        return Job(**self._post(f"{_path('jobs', job)}/cancel", {}))

    def dataset(self, dataset: Dataset | str) -> Dataset:
        return Dataset(**self._send("GET", _path("datasets", dataset)).json())

    def model(self, model: Model | str) -> Model:
        return Model(**self._send("GET", _path("models", model)).json())

    def job(self, job: Job | str, wait: float = 0) -> Job:
        return Job(**self._send("GET", _path("jobs", job), params={"wait": wait}).json())

    def datasets(self) -> Iterator[Dataset]:
        return (Dataset(**item) for item in self._pages("datasets"))

    def models(self) -> Iterator[Model]:
        return (Model(**item) for item in self._pages("models"))

    def jobs(self) -> Iterator[Job]:
        return (Job(**item) for item in self._pages("jobs"))

    def delete(self, resource: Dataset | Model | Job) -> None:
        self._send("DELETE", _path(f"{type(resource).__name__.lower()}s", resource))

    def _target(self, train: Data, label: str, favorable: Favorable) -> dict[str, Any]:
        values = favorable if isinstance(favorable, list | tuple) else [favorable]
        return {"train_dataset_id": self._id_of(train), "label": label, "favorable": values}

    def _id_of(self, data: Data) -> str:
        if isinstance(data, pd.DataFrame | Path):
            data = self.upload(data)
        return data.id if isinstance(data, Dataset) else data

    def _pages(self, path: str, **params: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self._send("GET", path, params=params).json()
            yield from page["items"]
            if page["next_cursor"] is None:
                return
            params["cursor"] = page["next_cursor"]

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json"}
        return self._send("POST", path, content=_json(body), headers=headers).json()

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            response = self._http.request(method, path, **request)
        except httpx.TransportError as error:
            detail = f"Cannot reach {self.url} ({error}). Check the address, or run `unskew serve`."
            raise UnskewError(Failure(code="unreachable", detail=detail)) from error
        if response.is_success:
            return response
        if response.headers.get("content-type") == "application/problem+json":
            raise UnskewError(Problem(**response.json()))
        detail = f"{self.url} answered {response.status_code}, and not as Unskew does."
        raise UnskewError(Failure(code="unexpected_answer", detail=detail))


def _json(body: dict[str, Any]) -> bytes:
    # Values taken from a DataFrame are numpy's, and `tolist` makes them Python's.
    return to_json(body, fallback=lambda value: value.tolist(), inf_nan_mode="null")


def _path(collection: str, resource: Dataset | Model | Job | GapResult | str) -> str:
    if isinstance(resource, GapResult):
        resource = str(resource.provenance["job_id"])
    return f"{collection}/{quote(resource if isinstance(resource, str) else resource.id, safe='')}"


def _coded_categories(frame: pd.DataFrame) -> dict[str, str]:
    """Numbers that pandas holds as categories, which the service would take for measurements."""
    return {
        str(name): "categorical"
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
        and pd.api.types.is_numeric_dtype(dtype.categories)
    }


def _open(data: pd.DataFrame | Path | str) -> BinaryIO:
    if not isinstance(data, pd.DataFrame):
        return Path(data).open("rb")
    # Parquet needs one type per column, and the service types text itself.
    mixed = [name for name, dtype in data.dtypes.items() if dtype in ("object", "category")]
    frame = data.astype(dict.fromkeys(mixed, "string")).rename(columns=str)
    return io.BytesIO(frame.to_parquet(index=False))
