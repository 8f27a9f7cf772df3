"""Models that another Python's scikit-learn saved. `scripts/test-python` names that Python."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from benchmarks.pipelines import CLASSIFIERS, pipeline
from tests.engine.test_imports import OTHER_MODELS
from tests.engine.test_refused_models import edited
from tests.support.generated import people
from tests.support.in_process import RECIPE, decisions, imported
from unskew.exporting import bundle, export
from unskew.own_predictions import own_predictions
from unskew_engine.errors import InputError
from unskew_engine.influence.surrogates import is_linear
from unskew_engine.models.loading.releases import READABLE_RELEASES

TRAIN, TEST = people(400, 0, holes=0.05), people(200, 1, holes=0.05)
X, Y = TRAIN.drop(columns="y"), TRAIN["y"]
MODELS = {name: pipeline(make()) for name, make in CLASSIFIERS.items()} | OTHER_MODELS


def save_all(folder):
    for name, model in MODELS.items():
        original = clone(model).fit(X, Y)
        Path(folder, name).write_bytes(export(original, {})[0])
        np.save(Path(folder, f"{name}.npy"), original.predict(TEST[X.columns]))


def refusal_or_same(folder, name):
    try:
        model = imported(Path(folder, name), TRAIN)
    except InputError as error:
        return error.message
    return np.array_equal(decisions(model, TEST), np.load(Path(folder, f"{name}.npy")))


@pytest.mark.skipif("UNSKEW_OLDER_PYTHON" not in os.environ, reason="no older Python is named")
def test_models_that_an_older_python_saved_give_their_own_decisions(tmp_path):
    code = f"from tests.engine.test_import_releases import save_all; save_all({str(tmp_path)!r})"
    command = [os.environ["UNSKEW_OLDER_PYTHON"], "-W", "ignore", "-c", code]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    assert {name: refusal_or_same(tmp_path, name) for name in MODELS} == dict.fromkeys(MODELS, True)


def test_an_earlier_releases_file_must_prove_itself(monkeypatch):
    ours = sklearn.__version__
    monkeypatch.setitem(READABLE_RELEASES, ".".join(ours.split(".")[:2]), {"1.8"})
    original = pipeline(LogisticRegression()).fit(X, Y)
    content = edited(original, lambda text: text.replace(ours.encode(), b"1.8.0"))
    assert np.array_equal(decisions(imported(content, TRAIN), TEST), original.predict(TEST))

    other_rows = people(400, 7, advantage=3, holes=0.05)
    with pytest.raises(InputError, match=r"saved by scikit-learn 1\.8.*live model"):
        imported(content, other_rows)
    checked = bundle(content, own_predictions(original, other_rows, RECIPE))
    assert imported(checked, other_rows).reproduction.match == "poor"


def test_the_strength_of_a_logistic_regression_under_either_name():
    strength = {"alpha": 4} if "alpha" in LogisticRegression().get_params() else {"C": 0.25}
    model = imported(pipeline(LogisticRegression(**strength)).fit(X, Y), TRAIN)
    assert model.training.recipe.params.C == 0.25
    assert model.reproduction.match == "exact" and is_linear(model)
