"""Probes for load balancers and orchestrators. They need no key."""

from fastapi import APIRouter, HTTPException, Request
from redis import RedisError
from sqlalchemy import select

from unskew_service.problems import documented
from unskew_service.schemas import Health
from unskew_store.store import Store

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> Health:
    return Health()


@router.get("/readyz", responses=documented(503, 507))
def ready(request: Request) -> Health:
    """Whether the database, the blob store and Redis answer."""
    store: Store = request.app.state.store
    with store.transaction() as session:
        session.execute(select(1))
    store.blobs.check()
    try:
        if store.redis:
            store.redis.ping()
    except RedisError as error:
        raise HTTPException(503, "Redis is unavailable.") from error
    return Health()
