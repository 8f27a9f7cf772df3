import numpy as np
import pytest
import torch
from scipy.special import expit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import ask, fit, retrained, run_explain, table_of
from unskew.conditions import as_predicates
from unskew_engine.errors import InputError
from unskew_engine.models.families import make_model
from unskew_engine.models.layers import ACTIVATIONS, linearise

TRAIN, TEST = people(2000, 0), people(2000, 1)


@pytest.fixture(scope="module")
def network():
    return fit(TRAIN, kind="mlp")


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_matrix_free_jacobian_equals_autograds(name):
    random, shapes = torch.Generator().manual_seed(0), [(4, 5), (6, 3), (4, 1)]
    flat, rows = torch.randn(42, generator=random), torch.randn(7, 4, generator=random)

    def layers_of(flat):
        return [p.view(1, *s) for p, s in zip(flat.split([20, 18, 4]), shapes, strict=True)]

    def plain_scores(flat):
        first, *later = (layer[0] for layer in layers_of(flat))
        values = rows @ first
        for layer in later:
            values = getattr(torch, name)(values) @ layer[1:] + layer[0]
        return values[:, 0]

    dense = torch.func.jacrev(plain_scores)(flat)
    scores, jacobian = linearise(layers_of(flat), ACTIVATIONS[name], rows)
    torch.testing.assert_close(scores[:, 0].float(), plain_scores(flat))
    torch.testing.assert_close(jacobian @ torch.eye(42), dense)
    torch.testing.assert_close(jacobian.transposed @ torch.eye(7), dense.T)
    torch.testing.assert_close(jacobian.transposed_squares @ torch.eye(7), dense.T**2)
    torch.testing.assert_close(jacobian.columns(slice(2, 5), 30), dense[2:5, -30:])


def test_it_learns_what_a_linear_model_cannot_as_well_as_scikit_learn():
    def crossed(frame):
        return frame.assign(y=((frame["age"] > 45) ^ (frame["group"] == "a")) * 1)

    train, test = crossed(TRAIN), crossed(TEST)
    theirs = make_pipeline(
        truth.encoder(), MLPClassifier([10], solver="lbfgs", alpha=1, random_state=0)
    )
    accuracy = theirs.fit(train.drop(columns="y"), train["y"]).score(
        test.drop(columns="y"), test["y"]
    )
    assert run_explain(fit(train, kind="mlp"), test, k=1).accuracy >= accuracy - 0.02 > 0.9


def test_training_follows_its_seed_and_survives_the_cache(network):
    test = table_of(TEST)
    scores = network.predictor.predict(test)
    assert np.array_equal(fit(TRAIN, kind="mlp").predictor.predict(test), scores)
    assert np.array_equal(
        make_model(network.training, network.device, network.state).predictor.predict(test), scores
    )
    assert not np.array_equal(
        fit(TRAIN, kind="mlp", params={"seed": 1}).predictor.predict(test), scores
    )


@pytest.mark.parametrize("params", [{}, {"weight_decay": 0.01}], ids=str)
def test_a_retrain_matches_a_fit_in_which_those_rows_weigh_nothing(params):
    removed, test = (TRAIN["age"] > 55).to_numpy(), table_of(TEST)
    model = fit(TRAIN, kind="mlp", params=params)
    without, unchanged = expit(retrained(model, TEST, [removed, removed & False]))
    assert unchanged == pytest.approx(expit(model.predictor.predict(test)), abs=1e-3)
    if not params:
        refitted = fit(TRAIN.assign(w=~removed * 1), kind="mlp", weight_column="w")
        assert without == pytest.approx(expit(refitted.predictor.predict(test)), abs=1e-3)


def test_an_effect_counts_only_beyond_retraining_noise(network):
    result = run_explain(network, TEST, holdout=0, k=10)
    assert result.explanations
    assert all(each.responsibility > result.retraining_noise > 0 for each in result.explanations)
    holdout = ask(network, TEST).holdout
    low, high = holdout.effect(network.predictor.predict(table_of(TEST))).responsibility_interval
    assert (high - low) / 2 == pytest.approx(holdout.retraining_noise, rel=0.2)


def test_estimates_follow_retrains(network):
    patterns = [
        as_predicates(f"group={group} and y={y} and age>50") for group in "ab" for y in (0, 1)
    ]
    found = run_explain(
        network, TEST, holdout=0, basis="probability", patterns=patterns
    ).explanations
    assert [e.estimate for e in found] == pytest.approx(
        [e.responsibility for e in found], rel=0.5, abs=0.03
    )


def test_a_small_network_can_steer_the_papers_search_itself(network):
    result = run_explain(
        network, TEST, search="lattice", estimator="second_order", max_predicates=2, k=1
    )
    assert result.explanations[0].responsibility > 0


def test_100_000_parameters_work_and_far_more_are_refused():
    model = fit(TRAIN[:500], kind="mlp", params={"hidden": [320, 310], "steps": 60})
    assert model.parameters > 100_000
    given = [as_predicates("group=b and y=0 and age>40")]
    (found,) = run_explain(model, TEST, patterns=given).explanations
    assert found.confirmed
    assert found.estimate > 0
    with pytest.raises(InputError, match="limit is 2,000,000"):
        fit(TRAIN, kind="mlp", params={"hidden": [4096, 4096]})
