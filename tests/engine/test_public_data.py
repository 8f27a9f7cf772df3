"""Figures from public datasets, checked against independent retrains."""

import pytest

from benchmarks.public_data import PLANTED_CAUSES
from tests.support import truth
from tests.support.in_process import fit, run_explain

# The best that Gopher's code finds on the paper's data, and an exhaustive search on the rest.
REFERENCE_INTERESTINGNESS = {
    "real/adult": 2.38,
    "real/compas": 6.14,
    "paper/german": 11.33,
    "paper/adult": 3.39,
    "paper/sqf": 2.56,
}


@pytest.mark.parametrize("name", REFERENCE_INTERESTINGNESS)
def test_top_patterns_are_true_and_as_good_as_the_reference(datasets, name):
    data = datasets[name]
    train, test = data.frames()
    result = run_explain(fit(train, **data.recipe()), test, **data.options(holdout=0))
    assert result.explanations[0].interestingness >= 0.95 * REFERENCE_INTERESTINGNESS[name]

    def gap(keep):
        predicted = truth.probabilities(train, test, keep, **data.recipe())
        return truth.parity_gap(predicted, test.eval(data.query).to_numpy(), data.basis)

    before = gap(None)
    for each in result.explanations:
        expected = 1 - abs(gap(~truth.rows_of(each.pattern, train)) / before)
        assert expected > 0
        assert each.responsibility == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("corrupt_evaluation", [False, True])
def test_planted_causes_are_found_and_confirmed(datasets, corrupt_evaluation):
    found = 0
    for cause in PLANTED_CAUSES:
        train, test = cause.data.frames()
        test = cause.corrupt(test) if corrupt_evaluation else test
        model = fit(cause.corrupt(train), **cause.data.recipe())
        planted = train.eval(cause.query).to_numpy()
        found += any(
            each.confirmed and truth.jaccard(truth.rows_of(each.pattern, train), planted) >= 0.5
            for each in run_explain(model, test, **cause.data.options()).explanations[:3]
        )
    print(f"{found} of 8 found and confirmed")
    assert found >= 7
