"""`/v1/jobs`: submit slow work, follow it, cancel it."""

import asyncio
import time
from contextlib import suppress
from typing import Annotated

from fastapi import HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import delete
from sqlalchemy.orm import Session

from unskew_service import lookup, schemas
from unskew_service.access import Caller, guarded_router
from unskew_service.checks import check_question
from unskew_service.idempotency import Creation, IdempotencyKey
from unskew_service.problems import documented
from unskew_store import jobs
from unskew_store.records import ACTIVE_STATES, Dataset, Job, JobState, Model

LONGEST_WAIT_SECONDS = 300
# A wake-up call can be lost, so a waiting request also looks this often.
POLL_SECONDS = 1

router = guarded_router("jobs")


@router.post("", status_code=202, response_model=schemas.Job, responses=documented(400, 413))
def create_job(
    caller: Caller, request: schemas.JobRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Submit a job. It waits for its inputs to be ready, and fails if they do."""
    asked = request.model_dump(mode="json")
    creation = Creation(caller, idempotency_key, "jobs", asked)
    if answer := creation.earlier_answer():
        return answer
    model = lookup.get_input(caller, Model, request.model_id, "model_id")
    train = lookup.get_input(caller, Dataset, model.train_dataset_id, "model_id")
    evaluation = lookup.get_input(caller, Dataset, request.eval_dataset_id, "eval_dataset_id")
    check_question(caller.store, train, model, evaluation, request)

    def create(session: Session) -> schemas.Job:
        resolved = asked | {"model_id": model.id, "eval_dataset_id": evaluation.id}
        inputs = [model, train, evaluation]
        return _show(jobs.add(session, caller.project, request.kind, resolved, inputs))

    return creation.commit(202, create)


@router.get("")
def list_jobs(
    caller: Caller,
    kind: schemas.JobKind | None = None,
    state: JobState | None = None,
    cursor: lookup.Cursor = None,
    limit: lookup.Limit = 100,
) -> schemas.Page[schemas.Job]:
    return lookup.newest_first(caller, Job, _show, cursor, limit, kind=kind, state=state)


@router.get("/{id}")
async def get_job(
    caller: Caller,
    request: Request,
    id: str,
    wait: Annotated[float, Query(ge=0, description="Seconds to wait for the job to end.")] = 0,
) -> schemas.Job:
    """Answers as soon as the job ends or the wait does. A wait lasts 300 seconds at most."""
    deadline = time.monotonic() + min(wait, LONGEST_WAIT_SECONDS)
    with request.app.state.waiters.watching(id) as changed:
        while True:
            changed.clear()
            job = await run_in_threadpool(lookup.get, caller, Job, id)
            remaining = deadline - time.monotonic()
            if job.state not in ACTIVE_STATES or remaining <= 0:
                return _show(job)
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), min(remaining, POLL_SECONDS))


@router.post("/{id}/cancel")
def cancel_job(caller: Caller, id: str) -> schemas.Job:
    """Stop a job. One that has already ended stays as it is."""
    jobs.cancel(caller.store, lookup.get(caller, Job, id).id)
    return _show(lookup.get(caller, Job, id))


@router.delete("/{id}", status_code=204, responses=documented(409))
def delete_job(caller: Caller, id: str) -> None:
    job = lookup.get(caller, Job, id)
    if job.state in ACTIVE_STATES:
        raise HTTPException(409, f"The job is {job.state}. Wait for it or cancel it first.")
    with caller.store.transaction() as session:
        session.execute(delete(Job).filter_by(id=job.id))
    caller.store.blobs.delete("influence", job.id)


def _show(job: Job) -> schemas.Job:
    return schemas.Job.model_validate(lookup.fields_of(job))
