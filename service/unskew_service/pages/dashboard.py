"""`/ui`: a read-only view of a project. Its cookie opens nothing under `/v1`."""

import re
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Cookie, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse, RedirectResponse

from unskew_service import jobs, lookup, models, schedules
from unskew_service.access import Access, limited
from unskew_service.pages.rendering import page
from unskew_service.pages.reports import Format, report
from unskew_store import sessions
from unskew_store.records import Job

COOKIE = "unskew_session"
OWN_PAGE = re.compile(r"/ui(/\w+)*/?")
MAX_FORM_BYTES = 4096
PAGE_SIZE = 50
TREND_RUNS = 60

router = APIRouter(prefix="/ui", include_in_schema=False)


def _visitor(request: Request, unskew_session: Annotated[str, Cookie()] = "") -> Access:
    store = request.app.state.store
    if key := sessions.key_of_session(store, unskew_session):
        return Access(store, key.project)
    raise HTTPException(401, "Sign in first.")


Visitor = Annotated[Access, Depends(_visitor)]


def error_page(request: Request, status: int, detail: str) -> Response:
    if status == 401:
        return page("sign_in.html", 401, next=request.url.path, refused=False)
    return page("error.html", status, detail=detail)


@router.post("/sign-in")
async def sign_in(request: Request) -> Response:
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise HTTPException(403, "Sign in from the dashboard's own page.")
    form = await limited(request, MAX_FORM_BYTES).form()
    secret, wanted = str(form.get("key", "")).strip(), str(form.get("next", ""))
    target = wanted if OWN_PAGE.fullmatch(wanted) else "/ui"
    store = request.app.state.store
    session = await run_in_threadpool(sessions.open_session, store, secret)
    if session is None:
        return page("sign_in.html", 401, next=target, refused=True)
    # Once its cookie is replaced, signing out could no longer end the earlier session.
    if (earlier := request.cookies.get(COOKIE)) and earlier != session:
        await run_in_threadpool(sessions.close_session, store, earlier)
    response = RedirectResponse(target, 303)
    # Behind a proxy that ends TLS, only the browser's `Origin` shows that it uses HTTPS.
    origin = request.headers.get("origin", "")
    is_secure = request.url.scheme == "https" or origin.startswith("https:")
    response.set_cookie(COOKIE, session, path="/ui", secure=is_secure, httponly=True)
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    sessions.close_session(request.app.state.store, request.cookies.get(COOKIE, ""))
    response = RedirectResponse("/ui", 303)
    response.delete_cookie(COOKIE, path="/ui")
    return response


@router.get("/live.js")
def script() -> Response:
    return FileResponse(Path(__file__).with_name("static") / "live.js")


@router.get("")
def jobs_page(visitor: Visitor, cursor: lookup.Cursor = None) -> Response:
    listed = jobs.list_jobs(visitor, cursor=cursor, limit=PAGE_SIZE)
    return page("jobs.html", project=visitor.project, listed=listed)


@router.get("/jobs/{id}")
def job_page(visitor: Visitor, id: str) -> Response:
    return page(
        "job.html", project=visitor.project, job=jobs.show_job(lookup.get(visitor, Job, id))
    )


@router.get("/jobs/{id}/report")
def report_page(visitor: Visitor, id: str, format: Format = "html") -> Response:
    return report(jobs.show_job(lookup.get(visitor, Job, id)), format)


@router.get("/models")
def models_page(visitor: Visitor, cursor: lookup.Cursor = None) -> Response:
    listed = models.list_models(visitor, cursor=cursor, limit=PAGE_SIZE)
    return page("models.html", project=visitor.project, listed=listed)


@router.get("/schedules")
def schedules_page(visitor: Visitor, cursor: lookup.Cursor = None) -> Response:
    listed = schedules.list_schedules(visitor, cursor, PAGE_SIZE)
    latest = {
        each.id: schedules.list_runs(visitor, each.id, limit=1).items for each in listed.items
    }
    return page("schedules.html", project=visitor.project, listed=listed, latest=latest)


@router.get("/schedules/{id}")
def schedule_page(visitor: Visitor, id: str, cursor: lookup.Cursor = None) -> Response:
    schedule, runs = (
        schedules.get_schedule(visitor, id),
        schedules.list_runs(visitor, id, cursor, TREND_RUNS),
    )
    return page("schedule.html", project=visitor.project, schedule=schedule, listed=runs)
