"""Lists, the dashboard and metrics depend on no whole result."""

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import update

from tests.support.requests import TEST, problem
from unskew_store.records import Job

LOGGED = {"decision_column": "y"}


@pytest.fixture
def pages(api):
    """Everything that lists the jobs of a schedule."""
    api.post("/ui/sign-in", data={"key": api.key})

    def read(schedule):
        paths = ["/v1/jobs", f"/v1/schedules/{schedule.id}/runs", "/ui", "/ui/schedules"]
        texts = [api.get(path).raise_for_status().text for path in paths]
        texts.append(api.get(f"/ui/schedules/{schedule.id}").raise_for_status().text)
        metrics = api.get("/metrics").raise_for_status().text.splitlines()
        return [*texts, [line for line in metrics if line.startswith("unskew_audit")]]

    return read


def test_a_list_leaves_out_large_parts_and_says_which(api):
    rows = np.arange(12_000)
    log = pd.DataFrame({"branch": [f"b{n % 300}" for n in rows], "y": (rows % 7 > 2) * 1})
    large = api.client.audit(None, log, "branch", **LOGGED)
    small = api.client.audit(None, TEST, "group", **LOGGED)
    whole, abridged = api.client.jobs()
    assert len(api.get("/v1/jobs").content) < 40_000
    assert (whole.result, whole.omitted) == (small, [])
    assert (abridged.result.groups, abridged.omitted) == ([], ["groups"])
    assert (abridged.result.verdict, abridged.result.summary) == (large.verdict, large.summary)
    assert len(api.client.job(abridged).result.groups) == 300


def test_an_unreadable_result_breaks_no_list_and_is_explained(deployment, api, pages):
    schedule = api.client.create_schedule(
        "0 0 29 2 *", "audit", None, TEST, sensitive="group", **LOGGED
    )
    job = api.client.wait(api.client.run(schedule))
    before = pages(schedule)
    assert before[-1]
    broken = job.result.model_dump(mode="json")
    broken["groups"][0]["favorable_rate_interval"] = [None, None]
    with deployment.store.transaction() as session:
        session.execute(update(Job).filter_by(id=job.id).values(result=broken))

    assert pages(schedule) == before
    assert api.client.job(job).error.code == "unreadable_result"
    for path in (f"/v1/jobs/{job.id}/report", f"/ui/jobs/{job.id}"):
        assert "figures that are undefined" in api.get(path).text
    problem(api.get(f"/v1/jobs/{job.id}/influence"), 409)
