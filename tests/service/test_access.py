import httpx
import pytest
from sqlalchemy import select

from scripts.write_openapi import current_openapi
from tests.support.requests import finished, problem, register
from unskew_store.records import ApiKey

OPERATIONS = [
    (method, path)
    for path, methods in current_openapi()["paths"].items()
    for method in methods
    if path.startswith("/v1")
]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer unskew_wrong"}])
def test_every_route_needs_a_key(deployment, headers):
    with httpx.Client(base_url=deployment.url, headers=headers, trust_env=False) as stranger:
        for method, path in OPERATIONS:
            response = stranger.request(method, path, content="not JSON")
            assert "unskew keys create" in problem(response, 401)["detail"]
        assert stranger.get("/healthz").is_success


def test_keys_are_stored_as_hashes(deployment, api):
    with deployment.store.transaction() as session:
        stored = session.execute(select(ApiKey.__table__)).all()
    assert stored
    assert api.key.removeprefix("unskew_") not in str(stored)


def test_projects_cannot_see_one_another(deployment, api, receiver):
    request = register(api)
    job = finished(api, api.post("/v1/jobs", json=request).json())
    ids = {"datasets": request["eval_dataset_id"], "models": request["model_id"], "jobs": job["id"]}
    ids["schedules"] = api.post("/v1/schedules", json={"cron": "0 0 1 1 *", "job": request}).json()[
        "id"
    ]
    ids["webhooks"] = api.client.create_webhook(receiver.url, ["audit.passed"]).id
    with deployment.new_project() as other:
        for method, path in OPERATIONS:
            collection = path.split("/")[2]
            if "{id}" in path:
                problem(other.request(method, path.replace("{id}", ids[collection])), 404)
            assert other.items(collection) == []
        assert problem(other.post("/v1/jobs", json=request))["field"] == "model_id"


def test_an_oversized_body_is_refused(api):
    problem(api.post("/v1/jobs", content=b" " * 2_000_000), 413)
    problem(api.post("/v1/jobs", content=iter([b" " * 600_000] * 2)), 413)


def test_unknown_routes_and_odd_ids_get_problem_documents(api):
    problem(api.get("/v1/nothing"), 404)
    problem(api.put("/v1/jobs"), 405)
    problem(api.get("/v1/datasets/a%00b"), 404)
    problem(api.get("/v1/models/x@99999999999999999999"), 404)
    assert problem(api.get("/v1/jobs", params={"cursor": "\0"}))["field"] == "cursor"
