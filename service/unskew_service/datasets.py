"""`/v1/datasets`: register, read and delete tables."""

from typing import Annotated, Literal

from fastapi import Form, HTTPException, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse
from sqlalchemy import update
from sqlalchemy.orm import Session

from unskew_engine.options import Options, TableSpec
from unskew_engine.tables.reading import read_table
from unskew_engine.tables.writing import csv_chunks
from unskew_service import lookup, schemas, uploads
from unskew_service.access import Caller, guarded_router
from unskew_service.idempotency import Creation, IdempotencyKey
from unskew_service.problems import documented
from unskew_service.scheduler import schedules_using
from unskew_store import cache, jobs
from unskew_store.records import Dataset, Model, new_id
from unskew_store.versions import add_version

# A larger file is read by a job, so that it cannot tie up the API.
MOST_BYTES_READ_AT_ONCE = 20_000_000
PARQUET = "application/vnd.apache.parquet"

router = guarded_router("datasets")


class DatasetUpload(Options):
    file: UploadFile
    name: schemas.Name | None = None
    """By default the file's name."""
    spec: str = "{}"
    """A `TableSpec` as JSON, such as `{"types": {"zip": "categorical"}}`."""


@router.post(
    "",
    status_code=201,
    response_model=schemas.Dataset,
    responses={202: {"model": schemas.Dataset, "description": "A job is reading the file."}}
    | documented(400, 413),
)
def create_dataset(
    caller: Caller,
    upload: Annotated[DatasetUpload, Form(media_type="multipart/form-data")],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Register a CSV or Parquet file. Each upload under a name is that name's next version."""
    file, name, table_spec = upload.file, upload.name, uploads.parse_spec(TableSpec, upload.spec)
    dataset = Dataset(
        id=new_id("ds"),
        project=caller.project,
        name=name or uploads.name_of(file, "dataset"),
        spec=table_spec.model_dump(mode="json", exclude_defaults=True),
        sha256=uploads.sha256_of(file),
    )
    creation = Creation(caller, idempotency_key, "datasets", [name, dataset.spec, dataset.sha256])
    if answer := creation.earlier_answer():
        return answer

    blobs = caller.store.blobs
    with blobs.scratch() as scratch:
        path = uploads.write(file, scratch / "upload")
        is_large = path.stat().st_size > MOST_BYTES_READ_AT_ONCE
        if not is_large:
            table = read_table(path, table_spec)
            table.save(path := scratch / "table")
            dataset.profile = table.profile().model_dump()

        def create(session: Session) -> schemas.Dataset:
            dataset.state = "pending" if is_large else "ready"
            if is_large:
                request = {"dataset_id": dataset.id, "spec": dataset.spec}
                dataset.job_id = jobs.add(session, caller.project, "read", request, []).id
            add_version(session, dataset)
            blobs.keep(path, "uploads" if is_large else "tables", dataset.id)
            return _show(dataset)

        return creation.commit(202 if is_large else 201, create)


@router.get("")
def list_datasets(
    caller: Caller,
    name: schemas.Name | None = None,
    cursor: lookup.Cursor = None,
    limit: lookup.Limit = 100,
) -> schemas.Page[schemas.Dataset]:
    return lookup.newest_first(caller, Dataset, _show, cursor, limit, name=name)


@router.get("/{id}")
def get_dataset(caller: Caller, id: str) -> schemas.Dataset:
    return _show(lookup.get(caller, Dataset, id))


@router.get(
    "/{id}/content",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}, PARQUET: {}}}} | documented(409),
)
def get_dataset_content(
    caller: Caller, id: str, format: Literal["csv", "parquet"] = "csv"
) -> Response:
    """The typed table. A row's id is its position here, from 0."""
    dataset = lookup.get(caller, Dataset, id)
    if dataset.state != "ready":
        raise HTTPException(409, f"The dataset is {dataset.state}. See job {dataset.job_id}.")
    path = caller.store.blobs.path("tables", dataset.id)
    headers = {"Content-Disposition": f'attachment; filename="{dataset.id}.{format}"'}
    if format == "parquet":
        return FileResponse(path, media_type=PARQUET, headers=headers)
    return StreamingResponse(csv_chunks(path), media_type="text/csv", headers=headers)


@router.delete("/{id}", status_code=204, responses=documented(409))
def delete_dataset(caller: Caller, id: str) -> None:
    """Erase the table and its caches. Models trained on it stop working. Results stay."""
    dataset = lookup.get(caller, Dataset, id)
    error = jobs.failure("data_deleted", "Its training dataset was deleted.")
    schedules = schedules_using(caller, dataset.id)
    with caller.store.transaction() as session:
        lookup.delete_unused(session, dataset, schedules)
        trained_on_it = update(Model).filter_by(train_dataset_id=dataset.id)
        session.execute(trained_on_it.values(state="failed", error=error))
    caller.store.blobs.delete("tables", dataset.id)
    cache.erase_for(caller.store, dataset)


def _show(dataset: Dataset) -> schemas.Dataset:
    return schemas.Dataset.model_validate(lookup.fields_of(dataset) | (dataset.profile or {}))
