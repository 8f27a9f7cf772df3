import io

import pandas as pd

from tests.support.generated import people
from tests.support.requests import problem

TRAIN, TEST = people(2000, 0), people(2000, 1)


def test_the_repaired_data_is_a_new_dataset_that_the_plan_reproduces(api):
    client = api.client
    original = client.upload(TRAIN, "people")
    model = client.create_model(original, "y", 1)
    result = client.repair(model, TEST, "group=a", max_accuracy_drop=0.1)
    repaired = client.dataset(result.repaired_dataset_id)
    assert (repaired.name, repaired.derived_from) == ("people-repaired", original.id)
    assert client.dataset("people@latest") == original

    plan = api.get(f"/v1/jobs/{result.provenance['job_id']}/plan").json()
    content = api.get(f"/v1/datasets/{repaired.id}/content").text
    applied = client.apply_plan(plan, TRAIN).reset_index(drop=True)
    downloaded = pd.read_csv(io.StringIO(content), float_precision="round_trip")
    pd.testing.assert_frame_equal(applied, downloaded, check_dtype=False, check_exact=True)

    again = client.create_model(repaired, "y", 1)
    assert again.weight_column == result.weight_column == "sample_weight"
    gap = client.explain(again, TEST, "group=a", patterns=["age>60"]).gap
    assert result.gap_after_interval[0] <= gap <= result.gap_after_interval[1]
    assert "Gap against accuracy" in client.report(result)
    assert len(client.report(result, "csv").splitlines()) == len(result.steps) + 1


def test_a_bad_repair_is_refused(api):
    model = api.client.create_model(api.client.upload(TRAIN, "people"), "y", 1)
    privileged = [{"column": "group", "op": "=", "value": "a"}]
    request = {
        "kind": "repair",
        "model_id": model.id,
        "eval_dataset_id": "people@1",
        "privileged": privileged,
    }
    for change in ({"name": "people"}, {"pattern_columns": ["agee"]}, {"mutable": ["agee"]}):
        assert problem(api.post("/v1/jobs", json=request | change))["field"] in change
    problem(api.get(f"/v1/jobs/{model.job_id}/plan"), 409)
