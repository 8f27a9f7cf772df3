import json
import pickle

import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier

from benchmarks.pipelines import pipeline
from tests.support import truth
from tests.support.requests import TEST, TRAIN, finished, problem
from tests.support.servers import eventually
from unskew import UnskewError

FOREST = pipeline(RandomForestClassifier(10, max_depth=4, random_state=0))
FOREST.fit(TRAIN.drop(columns="y"), TRAIN["y"])


def send(api, content, headers=None, **spec):
    spec = {"train_dataset_id": "train@latest", "label": "y", "favorable": [1]} | spec
    form = {"spec": json.dumps(spec)}
    return api.post("/v1/models/import", files={"file": ("m", content)}, data=form, headers=headers)


def test_a_live_pipeline_is_explained_and_its_file_is_erased_with_it(api, deployment):
    model = api.client.import_model(FOREST, TRAIN, "y", 1, name="forest")
    result = api.client.explain("forest@latest", TEST, "group=a", max_retrains=4, k=1)
    expected = truth.parity_gap(FOREST.predict(TEST), (TEST["group"] == "a").to_numpy())
    assert result.gap == pytest.approx(expected)
    assert result.retrains.budget == 4
    assert result.provenance["model"]["sha256"] == model.sha256
    assert result.provenance["cache"] != "computed"

    model = api.client.model(model)
    assert (model.kind, model.estimator) == ("imported", "RandomForestClassifier")
    assert model.reproduction.match == "exact"
    with pytest.raises(UnskewError, match="lacks 'age'"):
        api.client.submit("explain", model, TEST.drop(columns="age"), "group=a")
    api.client.delete(model)
    assert not deployment.has_blob("models", model.id)


def test_bad_files_fail_their_own_jobs_and_the_worker_carries_on(api, deployment):
    api.client.upload(TRAIN, "train")
    corrupt = pickle.loads(pickle.dumps(FOREST))
    corrupt[-1].estimators_[0].tree_.children_left[0] = 10**6
    good = skops.io.dumps(FOREST)
    files = {
        "pickle": pickle.dumps(FOREST),
        "corrupt": skops.io.dumps(corrupt),
        "damaged": good[:-99],
    }
    for cause, content in files.items():
        model = send(api, content).json()
        error = finished(api, {"id": model["job_id"]})["error"]
        assert (error["code"], error["field"]) == ("invalid_input", "file")
        assert cause in error["detail"]
        assert api.client.model(model["id"]).state == "failed"
        eventually(lambda m=model: not deployment.has_blob("models", m["id"]))

    first, again = (send(api, good, {"Idempotency-Key": "k"}).json() for _ in range(2))
    assert first["id"] == again["id"]
    assert finished(api, {"id": first["job_id"]})["state"] == "succeeded"


def test_a_bad_spec_stores_nothing(api):
    api.client.upload(TRAIN, "train")
    assert problem(send(api, b"x", label="why"))["field"] == "label"
    assert problem(send(api, b"x", treshold=0.3))["field"] == "spec.treshold"
    assert api.items("models") == []
