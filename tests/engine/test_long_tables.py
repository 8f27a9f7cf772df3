"""What only long tables use, tested on short ones by lowering the sizes at which it starts."""

import pytest
import torch

from benchmarks import generated, gpu
from tests.support import truth
from tests.support.in_process import fit, run_explain, run_repair
from unskew_engine.influence import surrogates
from unskew_engine.models import linear
from unskew_engine.models.families import make_model
from unskew_engine.numerics import curvature, matrix

TRAIN, TEST = generated.Shape(15_000, 3, (3, 12)).frames()


@pytest.fixture
def as_if_long(monkeypatch):
    monkeypatch.setattr(surrogates, "ESTIMATE_ROWS", 2000)
    monkeypatch.setattr(surrogates, "RETRAIN_ROWS", 5000)
    monkeypatch.setattr(curvature, "MAX_DIRECT_PAIRS", 0)
    monkeypatch.setattr(curvature, "MAX_STORED_ROWS", 4000)
    monkeypatch.setattr(matrix, "MAX_COPIED_ENTRIES", 1000)
    monkeypatch.setattr(matrix, "ROWS_PER_CHUNK", 4096)


def test_a_search_on_a_sample_reports_true_effects_within_the_limits(as_if_long):
    model = fit(TRAIN)
    assert surrogates.for_retrains(model) is not model
    result = run_explain(model, TEST, holdout=0, k=3)
    privileged = (TEST["group"] == "a").to_numpy()
    for each in result.causes + result.explanations:
        rows = truth.rows_of(each.pattern, TRAIN)
        assert each.rows == rows.sum()
        assert each in result.causes or 0.05 <= each.support <= 0.3
        after = truth.parity_gap(truth.probabilities(TRAIN, TEST, ~rows), privileged)
        assert each.responsibility == pytest.approx(1 - abs(after / result.gap), abs=1e-6)
    best = truth.rows_of(result.causes[0].pattern, TRAIN)
    assert truth.jaccard(best, TRAIN.eval(generated.CAUSE)) >= 0.5
    assert run_repair(model, TEST, target_gap=0.02, holdout=0)[0].target_reached


@pytest.mark.parametrize("kind", ["logistic", "mlp"])
def test_a_second_question_repeats_no_fit_on_another_worker(kind, as_if_long, monkeypatch):
    model = fit(TRAIN, kind=kind, params={"steps": 20} if kind == "mlp" else {})
    asked = {"k": 1, "max_retrains": 4}
    first, state = run_explain(model, TEST, **asked), model.state
    monkeypatch.setattr(linear.LinearPredictor, "_fit", None)
    monkeypatch.setattr(linear.LinearPredictor, "_hessian", None)
    restored = make_model(model.training, torch.device("cpu"), state)
    assert run_explain(restored, TEST, **asked) == first


def test_the_dense_products_that_a_gpu_uses_give_true_effects(monkeypatch):
    for sizes in (matrix.DENSE_SHARE, matrix.MAX_DENSE_CELLS):
        monkeypatch.setitem(sizes, "cpu", sizes["cuda"])
    train, test = generated.Shape(3000, 2, (12, 15, 30)).frames()
    model = fit(train)
    assert model.predictor.design._is_dense
    result = run_explain(model, test, holdout=0, k=2, guards=False)
    assert len(result.explanations) == 2
    for each in result.explanations:
        kept = ~truth.rows_of(each.pattern, train)
        after = truth.parity_gap(truth.probabilities(train, test, kept), test["group"] == "a")
        assert each.responsibility == pytest.approx(1 - abs(after / result.gap), abs=1e-6)


def test_the_gpu_benchmark_refuses_a_device_that_gives_other_effects(monkeypatch):
    def run(tables, kind, device, **options):
        seconds, result = honest(tables, kind, "cpu", **options)
        (result.causes + result.explanations)[0].responsibility += 0.01 * (device == "faulty")
        return seconds, result

    honest = gpu.run
    monkeypatch.setattr(gpu, "run", run)
    gpu.compare(2000, "logistic", "sound")
    with pytest.raises(AssertionError):
        gpu.compare(2000, "logistic", "faulty")
