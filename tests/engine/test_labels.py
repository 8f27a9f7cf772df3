"""Labels as files spell them, and columns that give them away."""

import numpy as np
import pytest

from tests.support.generated import people
from tests.support.in_process import ask, fit, run_explain

TRAIN, TEST = people(2000, 0), people(1500, 1)
FEATURES = ["group", "job", "age", "income"]
RANDOM = np.random.default_rng(0)
AMOUNT, SOME = RANDOM.uniform(2, 20, len(TRAIN)), RANDOM.random(len(TRAIN))
IS_GOOD = TRAIN["y"] == 1


@pytest.mark.parametrize("favorable", [[">50K"], [">50K", ">50K."], [">50K."]])
def test_a_full_stop_after_a_label_does_not_matter(favorable):
    train = TRAIN.assign(y=np.where(TRAIN["y"], ">50K", "<=50K"))
    test = TEST.assign(y=np.where(TEST["y"], ">50K.", "<=50K."))
    found = ask(fit(train, favorable=favorable), test, metric="equalized_odds")
    assert found.gap == ask(fit(TRAIN), TEST, metric="equalized_odds").gap


@pytest.mark.parametrize(
    "later",
    [
        np.where(IS_GOOD, AMOUNT, np.nan),
        np.where(~IS_GOOD & (SOME < 0.4), AMOUNT, np.nan),
        np.where(~IS_GOOD & (SOME < 0.5), AMOUNT, 0),
        np.where(~IS_GOOD & (SOME < 0.5), np.where(AMOUNT < 9, "debt", "fraud"), "N/A"),
    ],
)
def test_a_column_filled_in_after_the_outcome_is_named_and_left_out_of_patterns(later):
    model = fit(TRAIN.assign(later=later), features=FEATURES)
    result = run_explain(model, TEST, max_accuracy_drop=1)
    assert "'later'" in next(each.message for each in result.warnings if each.code == "label_leak")
    assert result.explanations
    assert not any("later" in each.text for each in result.explanations)


def test_ordinary_blanks_and_strong_features_are_no_leak():
    train = TRAIN.assign(
        optional=np.where(SOME < 0.3 + 0.3 * IS_GOOD, AMOUNT, np.nan),
        score=AMOUNT + 10 * IS_GOOD,
        bankrupt=~IS_GOOD & (SOME < 0.1),
    )
    assert fit(train).training.leaks == []
