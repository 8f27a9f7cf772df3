"""What a finished job says about single training rows, a page at a time."""

from typing import Annotated

import numpy as np
from fastapi import HTTPException, Query

from unskew_service import lookup, schemas
from unskew_service.access import Access, Caller, guarded_router
from unskew_service.problems import documented
from unskew_store.records import Job

RowCursor = Annotated[str, Query(pattern=r"^[0-9]{1,12}$")]
RowLimit = Annotated[int, Query(ge=1, le=100_000)]

router = guarded_router("jobs")


@router.get("/{id}/influence", responses=documented(409))
def list_influence(
    caller: Caller, id: str, cursor: RowCursor = "0", limit: RowLimit = 1000
) -> schemas.Page[schemas.RowInfluence]:
    """Each training row's first-order influence on the gap, in the order of the rows."""
    job = _job_with_gap(caller, id)
    influence = np.load(caller.store.blobs.path("influence", job.id), mmap_mode="r")
    start, end = int(cursor), int(cursor) + limit
    items = [
        schemas.RowInfluence(row=row, influence=value)
        for row, value in enumerate(influence[start:end].tolist(), start)
    ]
    return schemas.Page(items=items, next_cursor=str(end) if end < len(influence) else None)


def _job_with_gap(caller: Access, id: str) -> Job:
    job = lookup.get(caller, Job, id)
    if job.kind in ("read", "fit"):
        raise HTTPException(409, f"A {job.kind} job measures no gap. Ask about an explain job.")
    if job.state != "succeeded":
        raise HTTPException(409, f"The job is {job.state}, so it has no result.")
    return job
