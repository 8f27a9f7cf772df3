"""Who is calling. The key and the size are checked before any of the body is read."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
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

MOST_JSON_BYTES = 1024**2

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
    """A dependency would be too late: FastAPI reads the body before it runs those."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        takes_file = "requestBody" in (self.openapi_extra or {})

        async def guarded(request: Request) -> Response:
            store: Store = request.app.state.store
            bearer = await _bearer(request)
            await run_in_threadpool(_admit, request, store, bearer.credentials if bearer else None)
            limit = store.settings.max_upload_bytes if takes_file else MOST_JSON_BYTES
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


IN_TURN = [Depends(_checks_turn, scope="function")]


def limited(request: Request, limit: int) -> Request:
    """FastAPI's own limit answers in plain text, not with a problem document."""
    too_large = HTTPException(413, f"The request is larger than the limit of {limit:,} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise too_large
        return message

    return Request(request.scope, receive)
