import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import ask, fit, retrained, table_of
from unskew_engine.influence.estimator import Estimator
from unskew_engine.jobs.fit import describe
from unskew_engine.models.families import make_model
from unskew_engine.models.linear import LinearPredictor
from unskew_engine.numerics import curvature

CONVENTIONS = [{}, {"C": 0.02}, {"C": 1e4}, {"weight_decay": 0.05}]


@pytest.fixture(params=["direct", "iterative"])
def solver(request, monkeypatch):
    if request.param == "iterative":
        monkeypatch.setattr(curvature, "MAX_DIRECT_PARAMETERS", 0)
        monkeypatch.setattr(curvature, "MAX_STORED_PARAMETERS", 6)


def predicted(model, test):
    return expit(model.predictor.predict(table_of(test)))


@pytest.mark.parametrize(("kind", "margin"), [("logistic", 0), ("svm", 1)])
@pytest.mark.parametrize("params", CONVENTIONS, ids=str)
def test_fit_and_retrains_equal_an_independent_pipeline(kind, margin, params, solver):
    train, test = people(600, 0, holes=0.1), people(300, 1, holes=0.1)
    test.loc[:20, "age"] = np.nan
    test.loc[15:40, "job"] = "astronaut"
    model = fit(train, kind=kind, params=params)
    removals = [
        train["age"] > 200,
        train["age"] > 50,
        train["job"] == "cook",
        train["income"].isna(),
        train["income"] < 20_000,
    ]
    removed = np.array(removals)
    expected = np.stack(
        [truth.probabilities(train, test, ~m, params=params, margin=margin) for m in removed], 1
    )
    assert predicted(model, test) == pytest.approx(expected[:, 0], abs=1e-4)
    assert pytest.approx(expected, abs=1e-4) == expit(retrained(model, test, removed)).T


def test_a_retrain_without_a_huge_outlier_rescales_its_column(solver):
    train, test = people(400, 0), people(100, 1)
    train.loc[0, "income"] = 1e12
    removed = train["income"].to_numpy() > 1e9
    scores = expit(retrained(fit(train), test, [removed])[0])
    expected = truth.probabilities(train, test, ~removed)
    assert scores == pytest.approx(expected, abs=1e-4)


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from(CONVENTIONS))
def test_a_weight_acts_as_repeated_rows(seed, params):
    train, test = people(150, seed, holes=0.1), people(50, seed + 1, holes=0.1)
    weights = np.random.default_rng(seed).integers(0, 4, len(train))
    repeated = train.loc[train.index.repeat(weights)]
    by_weight = fit(train.assign(w=weights), weight_column="w", params=params)
    by_repeat = fit(repeated, params=params)
    assert expit(retrained(by_weight, test, [train["age"] > 55])) == pytest.approx(
        expit(retrained(by_repeat, test, [repeated["age"] > 55])), abs=1e-4
    )


def test_each_estimator_equals_its_dense_formula(solver):
    train, test, decay = people(500, 0), people(200, 1), 0.01
    model = fit(train, params={"weight_decay": decay})
    features = train.drop(columns="y")
    encoder = truth.encoder().fit(features)
    x, test_x = (np.c_[encoder.transform(f), np.ones(len(f))] for f in (features, test))
    p = truth.probabilities(train, train, params={"weight_decay": decay})
    errors = p - train["y"].to_numpy()
    theta = -x.T @ errors / (decay * len(x))

    def hessian(rows):
        curvature = x[rows].T @ (x[rows] * (p * (1 - p))[rows, None])
        return curvature + rows.sum() * decay * np.eye(len(theta))

    s = (train["job"] == "nurse").to_numpy()
    g, whole, f = x[s].T @ errors[s] + s.sum() * decay * theta, hessian(s | ~s), s.mean()
    d = np.linalg.solve(whole, g)
    steps = {
        "first_order": d,
        "second_order": ((1 - 2 * f) * d + np.linalg.solve(whole, hessian(s) @ d)) / (1 - f) ** 2,
        "gradient_step": g * (g @ g) / (g @ hessian(~s) @ g),
        "newton": np.linalg.solve(hessian(~s), g),
    }
    removed = torch.tensor(model.training.distinct.merged(s[None] * 1.0)).T
    estimates = Estimator.on_all_rows(model, ask(model, test).overall)
    for estimator, step in steps.items():
        scores = estimates.scores_without(removed, estimator).numpy()[:, 0]
        assert scores == pytest.approx(test_x @ (theta + step), abs=1e-4), estimator


@pytest.mark.parametrize("params", [{}, {"weight_decay": 0.05}], ids=str)
def test_row_influence_has_the_sign_and_scale_of_leaving_one_row_out(params, solver):
    train, test = people(2000, 0), people(500, 1)
    analysis = ask(fit(train, params=params), test, basis="probability")
    rows = np.argsort(analysis.influence)[[0, 1, -2, -1]]
    privileged = (test["group"] == "a").to_numpy()
    without = [truth.probabilities(train, test, train.index != row, params=params) for row in rows]
    changes = [truth.parity_gap(p, privileged, "probability") - analysis.gap for p in without]
    assert analysis.influence[rows] == pytest.approx(changes, rel=0.03)


def test_only_the_chosen_features_are_fitted():
    train, test = people(300, 0), people(100, 1)
    scores = predicted(fit(train, features=["AGE", "job"]), test)
    expected = truth.probabilities(train[["age", "job", "y"]], test)
    assert scores == pytest.approx(expected, abs=1e-6)


def test_a_restored_model_does_not_fit_again(monkeypatch):
    model, test = fit(people(300, 0)), people(100, 1)
    monkeypatch.setattr(LinearPredictor, "_fit", None)
    restored = make_model(model.training, model.device, model.state)
    assert np.array_equal(predicted(restored, test), predicted(model, test))


def test_degenerate_data_gives_a_finite_fit_and_says_what_is_wrong(solver):
    train = people(300, 0)
    train = train.assign(same=5, copy=train["age"], answer=train["y"] * 3, row_id=train.index)
    model = fit(train, params={"weight_decay": 0})
    assert np.isfinite(model.predictor.predict(table_of(train))).all()
    warnings = {notice.code: notice.message for notice in describe(model).warnings}
    assert set(warnings) == {"damping", "label_leak", "columns_left_out"}
    assert "'answer'" in warnings["label_leak"]
    assert "'row_id'" in warnings["columns_left_out"]
