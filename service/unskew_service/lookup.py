"""Find, list and number a project's records."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

from fastapi import HTTPException, Query
from sqlalchemy import delete, inspect, select
from sqlalchemy.orm import QueryableAttribute, Session, defer

from unskew_engine.errors import InputError, quoted
from unskew_schemas.resources import Page
from unskew_service.access import Access
from unskew_store import jobs
from unskew_store.records import Owned, Record, Versioned

Found = TypeVar("Found", bound=Owned)
Input = TypeVar("Input", bound=Versioned)
Shown = TypeVar("Shown")

Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str | None, Query(pattern=r"^[a-z]+_[0-9a-f]{26}$")]
NAME_AND_VERSION = re.compile(r"(.+)@(latest|[0-9]{1,9})")


def get(caller: Access, kind: type[Found], reference: str) -> Found:
    if found := find(caller, kind, reference):
        return found
    raise HTTPException(404, _not_found(kind, reference))


def get_input(caller: Access, kind: type[Input], reference: str, field: str) -> Input:
    """A dataset or model that a request names. It may still be pending."""
    if not (found := find(caller, kind, reference)):
        raise InputError(_not_found(kind, reference), field)
    if found.error:
        raise InputError(f"{found.id} is not usable: {found.error['detail']}", field)
    return found


def newest_first(
    caller: Access,
    kind: type[Found],
    show: Callable[[Found], Shown],
    cursor: str | None,
    limit: int,
    without: Sequence[QueryableAttribute[Any]] = (),
    /,
    **filters: str | None,
) -> Page[Shown]:
    """The columns in `without` are not loaded."""
    given = {name: value for name, value in filters.items() if value is not None}
    query = select(kind).filter_by(project=caller.project, **given).order_by(kind.id.desc())
    query = query.options(*(defer(column, raiseload=True) for column in without))
    with caller.store.transaction() as session:
        query = query.where(kind.id < cursor) if cursor else query
        found = session.scalars(query.limit(limit + 1)).all()
    next_cursor = found[limit - 1].id if len(found) > limit else None
    return Page(items=[show(record) for record in found[:limit]], next_cursor=next_cursor)


def delete_unused(session: Session, resource: Versioned, schedules: list[str]) -> None:
    active = jobs.active_with(session, resource)
    reasons = [
        active and f"Unfinished jobs use this: {', '.join(active)}. Wait for them or cancel them.",
        schedules and f"Active schedules use this: {', '.join(schedules)}. Pause or delete them.",
    ]
    if active or schedules:
        raise HTTPException(409, " ".join(reason for reason in reasons if reason))
    kind = type(resource)
    session.execute(delete(kind).where(kind.id == resource.id))


def fields_of(record: Record) -> dict[str, Any]:
    """Its columns, except those that a query left out."""
    state = inspect(record)
    left_out = state.unloaded if state.detached else set()
    names = (column.key for column in state.mapper.columns)
    return {name: getattr(record, name) for name in names if name not in left_out}


def find(caller: Access, kind: type[Found], reference: str) -> Found | None:
    if "\0" in reference:
        return None
    query = select(kind).filter_by(project=caller.project)
    if issubclass(kind, Versioned) and (named := NAME_AND_VERSION.fullmatch(reference)):
        name, version = named.groups()
        wanted = kind.state != "failed" if version == "latest" else kind.version == int(version)
        query = query.where(kind.name == name, wanted).order_by(kind.version.desc())
    else:
        query = query.filter_by(id=reference)
    with caller.store.transaction() as session:
        return session.scalar(query.limit(1))


def _not_found(kind: type[Owned], reference: str) -> str:
    names = "Give an id, name@latest or name@3. " if issubclass(kind, Versioned) else ""
    return (
        f"This project has no {kind.__name__.lower()} {quoted(reference)}. "
        f"{names}GET /v1/{kind.__tablename__} lists them."
    )
