import json
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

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


@pytest.mark.parametrize("deployment", ["sqlite"], indirect=True)
def test_the_copy_is_checked_however_the_training_data_is_given(api, tmp_path):
    client = api.client
    TRAIN.to_csv(path := tmp_path / "train.csv", index=False)
    client.upload(TRAIN, "train")
    for train in (TRAIN, path, "train@latest"):
        model = client.import_model(FOREST, train, "y", 1)
        client.wait(model.job_id)
        assert client.model(model).reproduction.checked_rows >= 500
        assert len(api.get(f"/v1/models/{model.id}").content) < 2000

    skops.io.dump(FOREST, file := tmp_path / "forest.skops")
    model = client.import_model(file, TRAIN, "y", 1)
    client.wait(model.job_id)
    assert client.model(model).reproduction.checked_rows == 0


class Skipping(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.fc1, self.fc2 = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)

    def forward(self, rows):
        return self.fc2(rows + self.fc1(rows).tanh())


@pytest.mark.parametrize("deployment", ["sqlite"], indirect=True)
def test_a_copy_that_disagrees_is_refused(api):
    torch.manual_seed(0)
    options = {"features": ["age"], "params": {"activation": "tanh", "epochs": 1}}
    for train in (TRAIN, api.client.upload(TRAIN)):
        model = api.client.import_model(Skipping(), train, "y", 1, **options)
        with pytest.raises(UnskewError, match=r"disagrees.*params\.layers"):
            api.client.wait(model.job_id)

    with pytest.warns(UserWarning, match="cannot check"):
        api.client.import_model(Skipping(), TRAIN, "y", 1, params=options["params"])


def test_params_that_json_cannot_store(api):
    api.client.upload(TRAIN, "train")
    original = XGBClassifier(n_estimators=3).fit(TRAIN[["age", "income"]], TRAIN["y"])
    content = bytes(original.get_booster().save_raw("json"))
    model = send(api, content, params={"missing": np.nan}).json()
    assert finished(api, {"id": model["job_id"]})["result"]["reproduction"]["match"] == "exact"
    for value in (np.inf, "\0"):
        assert problem(send(api, content, params={"gamma": value}))["field"] == "spec.params"


@pytest.mark.parametrize("deployment", ["sqlite"], indirect=True)
def test_a_table_that_is_passed_again_is_stored_once(api, tmp_path):
    client = api.client
    TEST.to_csv(path := tmp_path / "test.csv", index=False)
    other_spec = client.upload(path, missing=["cook"])
    models = [client.create_model(TRAIN.copy(), "y", 1) for _ in range(2)]
    assert models[0].train_dataset_id == models[1].train_dataset_id
    results = [client.audit(model, path, "group", explain=False) for model in models]
    (used,) = {result.provenance["eval_dataset"]["id"] for result in results}
    assert used != other_spec.id
    assert len(list(client.datasets())) == 3

    assert [client.upload(TRAIN, "train").version for _ in range(2)] == [1, 2]
    sparse = TRAIN.astype({"age": pd.SparseDtype(float)})
    assert client.upload(sparse).sha256 == client.upload(TRAIN).sha256
