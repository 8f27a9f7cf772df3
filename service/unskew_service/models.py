"""`/v1/models`: fit a model on a dataset."""

from fastapi import Response
from sqlalchemy.orm import Session

from unskew_engine.options import Recipe
from unskew_service import lookup, schemas
from unskew_service.access import Caller, guarded_router
from unskew_service.checks import check_recipe
from unskew_service.idempotency import Creation, IdempotencyKey
from unskew_service.problems import documented
from unskew_store import jobs
from unskew_store.records import Dataset, Model, new_id

router = guarded_router("models")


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

    def create(session: Session) -> schemas.Model:
        model = Model(
            id=new_id("model"),
            project=caller.project,
            name=request.name or f"{train.name[:180]}-{request.kind}",
            state="pending",
            train_dataset_id=train.id,
            recipe=request.model_dump(mode="json", include=set(Recipe.model_fields)),
        )
        fit = {"model_id": model.id, "device": request.device}
        model.job_id = jobs.add(session, caller.project, "fit", fit, [train]).id
        lookup.add_version(session, model)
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
    with caller.store.transaction() as session:
        lookup.delete_unused(session, model)


def _show(model: Model) -> schemas.Model:
    return schemas.Model.model_validate(lookup.fields_of(model) | model.recipe | (model.fit or {}))
