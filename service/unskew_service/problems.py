"""Every error leaves the API as a problem document."""

import json
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from typing import Any, get_args

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from unskew_engine.errors import InputError
from unskew_service.schemas import FieldError, JobKind, Problem

MEDIA_TYPE = "application/problem+json"
MOST_FIELD_ERRORS = 10


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {code: {"description": HTTPStatus(code).phrase, "content": content} for code in statuses}


def answer_errors_with_problems(
    app: FastAPI, error_page: Callable[[Request, int, str], Response]
) -> None:
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        if request.url.path.startswith("/ui"):
            return error_page(request, error.status_code, error.detail)
        return _problem(error.status_code, error.detail, headers=error.headers)

    @app.exception_handler(InputError)
    async def unusable(request: Request, error: InputError) -> Response:
        return _invalid([FieldError(field=error.field or "body", message=error.message)])

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> Response:
        return _invalid([_field_error(each) for each in error.errors()[:MOST_FIELD_ERRORS]])

    @app.exception_handler(OperationalError)
    async def unavailable(request: Request, error: OperationalError) -> Response:
        return _problem(503, "The database is unavailable. Try again.", {"Retry-After": "5"})

    @app.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> Response:
        return _problem(500, "Unskew failed to answer. The server's log has the cause.")


def _field_error(error: Mapping[str, Any]) -> FieldError:
    if error["type"] == "json_invalid" and error["loc"][0] == "body":
        return FieldError(field="body", message="This is not valid JSON.")
    # The first step says where in the request. Steps with brackets name a type of a union.
    steps = [str(step) for step in error["loc"][1:] if "[" not in str(step)]
    place = int(steps[:1] == ["job"])
    if steps[place:] and steps[place] in get_args(JobKind):
        del steps[place]
    if error["type"].startswith("union_tag"):
        steps.append("kind")
    message = error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        message = "There is no such field. Check its spelling, or remove it"
    field = ".".join(steps).encode(errors="replace").decode()
    return FieldError(field=field or "body", message=f"{message}.")


def _invalid(errors: Sequence[FieldError]) -> Response:
    detail = " ".join(f"{error.field}: {error.message}" for error in errors)
    return _problem(422, detail, code="invalid_input", field=errors[0].field, errors=errors)


def _problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, **fields: Any
) -> Response:
    title = HTTPStatus(status).phrase
    fields.setdefault("code", title.lower().replace(" ", "_"))
    problem = Problem(title=title, status=status, detail=detail, **fields)
    return Response(json.dumps(problem.model_dump()), status, headers, MEDIA_TYPE)
