"""What a finished job says about the training rows."""

from typing import Annotated

import numpy as np
from fastapi import HTTPException, Query

from unskew_engine.errors import listing
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Table
from unskew_schemas.audit import AuditResult
from unskew_schemas.explain import Explanation
from unskew_schemas.gaps import GapResult
from unskew_schemas.repair import Plan, RepairResult
from unskew_schemas.suspects import Cluster
from unskew_service import lookup, schemas
from unskew_service.access import Access, Caller, guarded_router
from unskew_service.jobs import show_job
from unskew_service.problems import documented
from unskew_store.records import Job

RowCursor = Annotated[str, Query(pattern=r"^[0-9]{1,12}$")]
RowLimit = Annotated[int, Query(ge=1, le=100_000)]
PageOfRows = Annotated[int, Query(ge=1, le=10_000)]

router = guarded_router("jobs")


@router.get("/{id}/influence", responses=documented(409))
def list_influence(
    caller: Caller, id: str, cursor: RowCursor = "0", limit: RowLimit = 1000
) -> schemas.Page[schemas.RowInfluence]:
    """Each training row's first-order influence on the gap, in the order of the rows."""
    job, _ = _job_with_gap(caller, id)
    with caller.store.blobs.reading("influence", job.id) as path:
        influence = np.load(path, mmap_mode="r")
    start, end = int(cursor), int(cursor) + limit
    items = [
        schemas.RowInfluence(row=row, influence=value)
        for row, value in enumerate(influence[start:end].tolist(), start)
    ]
    return schemas.Page(items=items, next_cursor=str(end) if end < len(influence) else None)


@router.get("/{id}/explanations/{explanation_id}/rows", responses=documented(409, 410))
def list_explanation_rows(
    caller: Caller, id: str, explanation_id: str, cursor: RowCursor = "0", limit: PageOfRows = 1000
) -> schemas.Page[schemas.TrainingRow]:
    """The training rows of an explanation, or of a cluster of a `suspects` job."""
    job, result = _job_with_gap(caller, id)
    listed: list[Explanation | Cluster] = [
        each for name in ("explanations", "clusters") for each in getattr(result, name, [])
    ]
    found = next((each for each in listed if each.id == explanation_id), None)
    if found is None:
        ids = listing(each.id for each in listed) or "none"
        raise HTTPException(404, f"The job has no such explanation. Its ids are: {ids}.")
    dataset_id = (job.result or {})["provenance"]["train_dataset"]["id"]
    try:
        with caller.store.blobs.reading("tables", dataset_id) as path:
            table = Table.load(path)
    except FileNotFoundError as error:
        raise HTTPException(
            410, "The training dataset was deleted, and its rows with it."
        ) from error
    if isinstance(found, Cluster):
        members = np.array(found.row_ids)
    else:
        members = np.flatnonzero(covers(found.pattern, table))
    start, end = int(cursor), int(cursor) + limit
    cells = table.take(members[start:end]).to_arrow().to_pylist()
    items = [
        schemas.TrainingRow(row=row, values=values)
        for row, values in zip(members[start:end].tolist(), cells, strict=True)
    ]
    return schemas.Page(items=items, next_cursor=str(end) if end < len(members) else None)


@router.get("/{id}/plan", responses=documented(409))
def get_plan(caller: Caller, id: str) -> Plan:
    """A repair's steps alone, to apply in your own pipeline."""
    job, result = _job_with_gap(caller, id)
    if not isinstance(result, RepairResult):
        raise HTTPException(409, f"This {job.kind} job has no plan. Ask about a repair job.")
    return result.plan


def _job_with_gap(caller: Access, id: str) -> tuple[Job, GapResult]:
    job = lookup.get(caller, Job, id)
    if job.state != "succeeded":
        raise HTTPException(409, f"The job is {job.state}, so it has no result.")
    result = show_job(job).result
    result = result.explanation if isinstance(result, AuditResult) else result
    if not isinstance(result, GapResult):
        raise HTTPException(409, f"This {job.kind} job explained no gap. Ask about an explain job.")
    return job, result
