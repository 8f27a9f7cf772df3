"""`/v1/models`: fit a model on a dataset, or import one."""

from typing import Annotated

from fastapi import Form, Response, UploadFile
from sqlalchemy.orm import Session

from unskew_engine.options import Options
from unskew_service import lookup, schemas, uploads
from unskew_service.access import Caller, guarded_router
from unskew_service.checks import check_recipe
from unskew_service.idempotency import Creation, IdempotencyKey
from unskew_service.problems import documented
from unskew_service.scheduler import schedules_using
from unskew_store import jobs
from unskew_store.records import Dataset, Model, new_id
from unskew_store.versions import add_version

router = guarded_router("models")


class ModelUpload(Options):
    file: UploadFile
    """skops, native XGBoost or LightGBM, safetensors, or a zipped MLflow folder with one."""
    spec: str
    """JSON: `train_dataset_id`, `label`, `favorable`, and optionally `features`, `params`,
    `weight_column`, `threshold`, `favorable_class`, `name` and `device`."""
    name: schemas.Name | None = None


@router.post("", status_code=202, response_model=schemas.Model, responses=documented(400, 413))
def create_model(
    caller: Caller, request: schemas.ModelRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Start a job that fits the model and precomputes its gradients and Hessian."""
    creation = Creation(caller, idempotency_key, "models", request.model_dump(mode="json"))
    if answer := creation.earlier_answer():
        return answer
    train = lookup.get_input(caller, Dataset, request.train_dataset_id, "train_dataset_id")
    check_recipe(caller.store, train, request)

    name = request.name or f"{train.name[:180]}-{request.kind}"
    return creation.commit(202, lambda session: _show(_add(session, train, name, request)))


@router.post(
    "/import", status_code=202, response_model=schemas.Model, responses=documented(400, 413)
)
def import_model(
    caller: Caller,
    upload: Annotated[ModelUpload, Form(media_type="multipart/form-data")],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Start a job that opens your own model, retrains its recipe and compares the two."""
    request = uploads.parse_spec(schemas.ImportRequest, upload.spec)
    sha256, name = uploads.sha256_of(upload.file), upload.name or request.name
    asked = [request.model_dump(mode="json"), name, sha256]
    creation = Creation(caller, idempotency_key, "models", asked)
    if answer := creation.earlier_answer():
        return answer
    train = lookup.get_input(caller, Dataset, request.train_dataset_id, "train_dataset_id")
    check_recipe(caller.store, train, request.of_stand_in())
    name = name or f"{train.name[:90]}-{uploads.name_of(upload.file, 'imported')}"

    with caller.store.blobs.scratch() as scratch:
        path = uploads.write(upload.file, scratch / "upload")

        def create(session: Session) -> schemas.Model:
            model = _add(session, train, name, request, sha256)
            caller.store.blobs.keep(path, "models", model.id)
            return _show(model)

        return creation.commit(202, create)


@router.get("")
def list_models(
    caller: Caller,
    name: schemas.Name | None = None,
    cursor: lookup.Cursor = None,
    limit: lookup.Limit = 100,
) -> schemas.Page[schemas.Model]:
    return lookup.newest_first(caller, Model, _show, cursor, limit, name=name)


@router.get("/{id}")
def get_model(caller: Caller, id: str) -> schemas.Model:
    return _show(lookup.get(caller, Model, id))


@router.delete("/{id}", status_code=204, responses=documented(409))
def delete_model(caller: Caller, id: str) -> None:
    """Finished results about the model stay."""
    model = lookup.get(caller, Model, id)
    schedules = schedules_using(caller, model.id)
    with caller.store.transaction() as session:
        lookup.delete_unused(session, model, schedules)
    caller.store.blobs.delete("models", model.id)


def _add(
    session: Session,
    train: Dataset,
    name: str,
    request: schemas.ModelRequest | schemas.ImportRequest,
    sha256: str | None = None,
) -> Model:
    model = Model(
        id=new_id("model"),
        project=train.project,
        name=name,
        state="pending",
        train_dataset_id=train.id,
        recipe=request.model_dump(mode="json", exclude=set(schemas.ModelOrigin.model_fields)),
        sha256=sha256,
    )
    fit = {"model_id": model.id, "device": request.device}
    model.job_id = jobs.add(session, train.project, "fit", fit, [train]).id
    add_version(session, model)
    return model


def _show(model: Model) -> schemas.Model:
    return schemas.Model.model_validate(lookup.fields_of(model) | model.recipe | (model.fit or {}))
