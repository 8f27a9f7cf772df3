"""Who is calling. The key and the size are checked before the body is read."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response, Security
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.types import Message

from unskew_service.problems import documented
from unskew_store.keys import find_key
from unskew_store.store import Store

MAX_JSON_BYTES = 1024**2
# This much of each end of a body is kept, so that a refused upload's name can still be found.
EDGE_BYTES = 8192

_bearer = HTTPBearer(auto_error=False, description="A key from `unskew keys create`.")


@dataclass(frozen=True)
class Access:
    store: Store
    project: str


async def _access(request: Request) -> Access:
    return Access(request.app.state.store, request.state.project)


Caller = Annotated[Access, Depends(_access)]


def guarded_router(resource: str) -> APIRouter:
    return APIRouter(
        prefix=f"/v1/{resource}",
        tags=[resource],
        route_class=_GuardedRoute,
        dependencies=[Security(_bearer)],
        responses=documented(401, 403, 404, 422, 429, 503),
    )


class _GuardedRoute(APIRoute):
    """Checks the key and the size first. A dependency would run only after the body was read."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_file = "requestBody" in (self.openapi_extra or {})

        async def guarded(request: Request) -> Response:
            store: Store = request.app.state.store
            bearer = await _bearer(request)
            await run_in_threadpool(_admit, request, store, bearer.credentials if bearer else None)
            limit = store.settings.max_upload_bytes if takes_file else MAX_JSON_BYTES
            return await handle(limited(request, limit))

        return guarded


def _admit(request: Request, store: Store, secret: str | None) -> None:
    if not (key := secret and find_key(store, secret)):
        cause = "The API key is not known." if secret else "Send 'Authorization: Bearer KEY'."
        detail = f"{cause} `unskew keys create` makes a key."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    request.state.project = key.project
    request.app.state.throttle.count(key.project)
    if key.read_only and request.method != "GET":
        raise HTTPException(403, "This key is read-only.")


@asynccontextmanager
async def taking_turns(request: Request, work: str) -> AsyncIterator[None]:
    """For work that reads tables, so that one project cannot take all of the API's threads."""
    async with request.app.state.throttle.turns[request.state.project, work]:
        yield


async def _checks_turn(request: Request) -> AsyncIterator[None]:
    async with taking_turns(request, "checks"):
        yield


async def _blobs_turn(request: Request) -> AsyncIterator[None]:
    async with taking_turns(request, "blobs"):
        yield


IN_TURN = [Depends(_checks_turn, scope="function")]
# For routes that wait on the blob store, which may have stalled.
BLOBS_IN_TURN = [Depends(_blobs_turn, scope="function")]


def limited(request: Request, limit: int) -> Request:
    """FastAPI's own limit answers in plain text, not with a problem document."""
    too_large = HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")
    declared, received = int(request.headers.get("content-length", 0)), 0
    request.state.body_start = request.state.body_end = b""

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        body = message.get("body", b"")
        received += len(body)
        request.state.body_start += body[: EDGE_BYTES - len(request.state.body_start)]
        request.state.body_end = (request.state.body_end + body[-EDGE_BYTES:])[-EDGE_BYTES:]
        if received > limit:
            raise too_large
        return message

    async def refuse() -> Message:
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while received < min(EDGE_BYTES, declared):
                    if not (await receive()).get("more_body"):
                        break
        raise too_large

    return Request(request.scope, refuse if declared > limit else receive)
