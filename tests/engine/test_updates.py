import numpy as np
import pytest

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import fit, run_explain
from unskew.conditions import as_what_if
from unskew_engine.errors import InputError

TRAIN, TEST = people(1500, 0, holes=0.05), people(1000, 1)
PRIVILEGED = TEST["group"] == "a"


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN)


def retrained_responsibility(explanation):
    train, rows = TRAIN.copy(), truth.rows_of(explanation.pattern, TRAIN)
    for change in explanation.update.changes:
        column = TRAIN[change.column]
        if change.shift is None:
            assert change.set in column.to_numpy()
            train.loc[rows, change.column] = change.set
        else:
            train.loc[rows, change.column] = (column + change.shift).clip(
                column.min(), column.max()
            )
    assert (train["age"] % 1 == 0).all()
    before, after = (
        truth.parity_gap(truth.probabilities(t, TEST), PRIVILEGED) for t in (TRAIN, train)
    )
    return 1 - abs(after / before)


def test_updates_are_valid_true_and_leave_groups_and_labels_alone(model):
    explanations = run_explain(model, TEST, holdout=0, updates=True, k=3).explanations
    updated = [each for each in explanations if each.update]
    assert updated
    for each in updated:
        assert 1 <= len(each.update.changes) <= 2
        assert {change.column for change in each.update.changes} <= {"job", "age", "income"}
        assert 0 < each.update.responsibility == pytest.approx(retrained_responsibility(each))


def test_the_label_changes_when_it_is_named(model):
    given = [as_what_if("group=b and job=smith")]
    (found,) = run_explain(
        model, TEST, patterns=given, updates=True, mutable=["y"], guards=False
    ).explanations
    assert (found.update.text, found.update.confirmed) == ("set y to 1", True)


def test_the_gradient_finds_a_planted_shift():
    train, test = people(6000, 0, advantage=0), people(4000, 1, advantage=0)
    cause = train.eval("group == 'b' and job == 'nurse'")
    model = fit(train.assign(age=train["age"] + 15 * cause))
    options = {"holdout": 0, "basis": "probability", "updates": True, "mutable": ["age"]}
    given = [as_what_if("group=b and job=nurse")]
    update = run_explain(model, test, patterns=given, **options).explanations[0].update
    assert -25 <= update.changes[0].shift <= -8
    assert update.responsibility > 0.7


def test_one_indicator_of_a_one_hot_set_is_never_changed_alone():
    def one_hot(frame):
        indicators = {f"job_{job}": (frame["job"] == job) * 1 for job in ("cook", "nurse", "pilot")}
        return frame[["group", "y"]].assign(**indicators)

    options = {
        "patterns": [as_what_if("group=b and job_pilot=1")],
        "basis": "probability",
        "updates": True,
    }
    assert run_explain(fit(one_hot(TRAIN)), one_hot(TEST), **options).explanations[0].update is None


def test_given_patterns_keep_their_order_and_are_not_filtered(model):
    texts = ["group=a and y=0", "income is missing -> job=pilot and age+=30", "y=1"]
    result = run_explain(model, TEST, holdout=0, patterns=list(map(as_what_if, texts)))
    widening, changed = result.explanations
    assert widening.responsibility < 0
    assert changed.update.responsibility == pytest.approx(retrained_responsibility(changed))
    assert [(each.text, each.reason) for each in result.skipped] == [("y = 1", "degenerate")]
    inside = truth.rows_of(changed.pattern, TRAIN)
    rates = TRAIN.groupby([TRAIN["group"], inside])["y"].mean()
    assert np.array([[each.outside, each.inside] for each in changed.label_rates]) == pytest.approx(
        rates.unstack().to_numpy()
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("job=kook", "Did you mean 'cook'"),
        ("job+=1", "cannot be shifted"),
        ("y+=1", "cannot be shifted"),
        ("age+=0.5", "whole numbers"),
        ("age=500", "from 18 to 69"),
        ("age+=1 and age=30", "changed twice"),
    ],
)
def test_a_change_outside_the_domain_is_refused(model, change, cause):
    with pytest.raises(InputError, match=cause):
        run_explain(model, TEST, patterns=[as_what_if(f"group=b -> {change}")])
