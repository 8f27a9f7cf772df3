import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.pipelines import CLASSIFIERS, pipeline
from benchmarks.public_data import ADULT, PLANTED_CAUSES
from benchmarks.repair import refitted_figures
from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import fit, imported, run_repair, table_of
from unskew import apply_plan
from unskew.conditions import as_predicates
from unskew_engine.errors import InputError
from unskew_engine.jobs.repair.plans import plan_of, repaired_table
from unskew_engine.tables.training import TrainingSet
from unskew_schemas.models import Recipe
from unskew_schemas.repair import Step
from unskew_schemas.tables import TableSpec

TRAIN, TEST = people(3000, 0, holes=0.02), people(3000, 1, holes=0.02)
PRIVILEGED = (TEST["group"] == "a").to_numpy()
ROOMY = {"target_gap": 0.08, "max_accuracy_drop": 0.08}


def assert_same_cells(first, second):
    first, second = (each.reset_index(drop=True).astype(object) for each in (first, second))
    pd.testing.assert_frame_equal(
        first.where(first.notna(), None), second.where(second.notna(), None), check_exact=True
    )


@pytest.mark.parametrize(("target", "accuracy"), [(0.02, 0.832), (0.08, 0.844)])
def test_adult_reaches_its_targets(target, accuracy, datasets):
    train, test = ADULT.frames()
    options = ADULT.options(target_gap=target, max_accuracy_drop=0.03)
    result, repaired = run_repair(fit(train, **ADULT.recipe()), test, **options)
    gap, reached = refitted_figures(
        "logistic regression", ADULT, repaired, test, result.weight_column
    )
    assert len(result.steps) <= 5
    assert result.target_reached and result.confirmed
    assert target - 0.02 <= gap <= target + 0.01
    assert reached >= accuracy
    assert not any(step.is_cause for step in result.steps)


def test_plans_name_the_planted_causes(datasets):
    cured = 0
    for cause in PLANTED_CAUSES:
        data, (train, test) = cause.data, cause.data.frames()
        target = refitted_figures("logistic regression", data, train, test)[0]
        train = cause.corrupt(train)
        result, repaired = run_repair(
            fit(train, **data.recipe()), test, **data.options(target_gap=target)
        )
        gap, accuracy = refitted_figures(
            "logistic regression", data, repaired, test, result.weight_column
        )
        touched = np.any([truth.rows_of(step.pattern, train) for step in result.steps], axis=0)
        inside = train.eval(cause.query)[touched].mean()
        print(cause.query, np.round([target, gap, result.accuracy, accuracy, inside], 3))
        cured += gap <= target + 0.01 and accuracy >= result.accuracy and inside > 0.5
    assert cured >= 6


def test_a_cause_comes_first_even_when_the_evaluation_labels_share_it():
    train, test = people(6000, 0, advantage=0), people(6000, 1, advantage=0)
    for frame in (train, test):
        frame.loc[(frame["group"] == "b") & (frame["job"] == "pilot"), "y"] = 0
    first = run_repair(fit(train), test, target_gap=0.03, max_accuracy_drop=0.1)[0].steps[0]
    assert first.is_cause
    assert "group = b and job = pilot" in first.text


@pytest.mark.parametrize("action", ["reweight", "remove", "relabel", "update"])
def test_each_action_reports_what_scikit_learn_gives_on_the_repaired_table(action):
    result, repaired = run_repair(
        fit(TRAIN), TEST, **ROOMY, actions=[action], holdout=0, max_steps=2
    )
    assert {step.action for step in result.steps} == {action}
    assert abs(result.gap_after) < 0.6 * result.gap
    assert_same_cells(apply_plan(result.plan.model_dump(mode="json"), TRAIN), repaired)

    frame = apply_plan(result.plan, TRAIN)
    weights = {"logisticregression__sample_weight": frame.get(result.weight_column)}
    refitted = pipeline(LogisticRegression(tol=1e-10)).fit(
        frame[["group", "job", "age", "income"]], frame["y"], **weights
    )
    decisions, last = refitted.predict(TEST), result.steps[-1].after
    assert last.gap == pytest.approx(truth.parity_gap(decisions, PRIVILEGED), abs=0.003)
    assert last.accuracy == pytest.approx((decisions == TEST["y"]).mean(), abs=0.003)
    assert last.rates["protected"]["favorable_rate"] == pytest.approx(
        decisions[~PRIVILEGED].mean(), abs=0.003
    )
    odds = truth.fairlearn_gap("equalized_odds", TEST["y"], decisions, PRIVILEGED)
    assert abs(last.gaps["equalized_odds"]) == pytest.approx(abs(odds), abs=0.005)


def test_limits_hold_and_an_unreachable_target_is_said():
    limits = {"max_rows": 150, "max_steps": 2, "pattern_columns": ["job", "age", "y"]}
    result, _ = run_repair(fit(TRAIN), TEST, target_gap=0, holdout=0, **limits)
    assert not result.target_reached
    assert "does not reach" in result.summary
    assert 1 <= len(result.steps) <= 2
    assert result.rows_touched <= 150
    assert {each.column for step in result.steps for each in step.pattern} <= {"job", "age", "y"}
    assert result.measured.accuracy_before - result.measured.accuracy_after <= 0.02

    updates = run_repair(
        fit(TRAIN), TEST, **ROOMY, actions=["update"], mutable=["age"], max_steps=1
    )[0]
    assert [change.column for step in updates.steps for change in step.changes] == ["age"]
    assert run_repair(fit(TRAIN), TEST, target_gap=0.9)[0].steps == []


def test_a_negative_gap_and_weights_of_the_users_own():
    train = TRAIN.assign(w=np.random.default_rng(0).integers(1000, 5000, len(TRAIN)))
    privileged = [{"column": "group", "op": "=", "value": "b"}]
    result, repaired = run_repair(
        fit(train, weight_column="w"), TEST, **ROOMY, privileged=privileged
    )
    assert result.gap < 0
    assert result.gap_after_interval[0] < -0.08 < result.gap_after_interval[1]
    assert result.confirmed
    assert result.weight_column == "w"
    assert_same_cells(apply_plan(result.plan, train), repaired)


@pytest.mark.parametrize("family", ["svm", "mlp", "random_forest", "LightGBM", "neighbours"])
def test_every_family_can_be_repaired(family):
    if family in ("LightGBM", "neighbours"):
        light = CLASSIFIERS["LightGBM"]().set_params(n_estimators=20)
        classifier = light if family == "LightGBM" else KNeighborsClassifier(40)
        model = imported(pipeline(classifier).fit(TRAIN.drop(columns="y"), TRAIN["y"]), TRAIN)
    else:
        params = {"mlp": {"steps": 100}, "random_forest": {"n_estimators": 15}}.get(family, {})
        model = fit(TRAIN, kind=family, params=params)
    result, _ = run_repair(model, TEST, **ROOMY, max_steps=2)
    assert result.confirmed
    assert abs(result.gap_after) < 0.65 * result.gap
    if family == "neighbours":
        assert result.weight_column is None
        with pytest.raises(InputError, match="takes no sample weights"):
            run_repair(model, TEST, actions=["reweight"])


PATTERNS = st.lists(
    st.sampled_from(
        [
            {"column": "job", "op": "=", "value": "cook"},
            {"column": "job", "op": "missing"},
            {"column": "age", "op": ">", "value": 40},
            {"column": "y", "op": "=", "value": 1},
            {"column": "owner", "op": "=", "value": "true"},
        ]
    ),
    min_size=1,
    max_size=2,
)
ACTIONS = st.sampled_from(
    [
        {"action": "remove"},
        {"action": "reweight", "factor": 0.3},
        {"action": "relabel", "changes": [{"column": "y", "set": 0}]},
        {"action": "update", "changes": [{"column": "age", "shift": 9}]},
        {
            "action": "update",
            "changes": [{"column": "job", "set": "pilot"}, {"column": "owner", "set": "false"}],
        },
    ]
)


@given(
    st.lists(
        st.builds(lambda pattern, action: Step(pattern=pattern, **action), PATTERNS, ACTIONS),
        max_size=4,
    )
)
def test_the_client_applies_any_plan_as_the_job_does(steps):
    frame = TRAIN.head(200).assign(owner=lambda f: f["age"] % 2 == 0).astype({"age": int})
    frame.index = frame.index[::-1] // 2
    training = TrainingSet.of(table_of(frame), Recipe(label="y", favorable=[1]))
    plan = plan_of(training, steps, TableSpec())
    ours = apply_plan(plan, frame)
    assert ours.dtypes[frame.columns].equals(frame.dtypes)
    theirs = repaired_table(training.table, plan).to_arrow().to_pandas()
    assert_same_cells(ours, theirs.assign(owner=theirs["owner"] == "true"))


@pytest.mark.parametrize("seed", range(4))
def test_the_verdict_and_every_figure_follow_the_gap_that_is_shown(seed):
    result, _ = run_repair(fit(people(800, seed)), people(200, [seed, 1]), max_accuracy_drop=0.1)
    assert result.target_reached == (abs(result.gap_after) <= result.target_gap)
    assert ("The plan meets" in result.summary) == result.target_reached
    assert (result.before.gap, result.before.accuracy) == pytest.approx(
        (result.gap, result.accuracy)
    )
    assert result.steps[-1].after.gap == pytest.approx(result.gap_after)
    assert result.gap_after_interval[0] <= result.gap_after <= result.gap_after_interval[1]


def test_a_plan_for_german_credit_claims_no_target_that_it_missed(datasets):
    data = datasets["real/german"]
    train, test = data.frames()
    result, _ = run_repair(fit(train, **data.recipe()), test, privileged=as_predicates("age>25"))
    assert ("The plan meets" in result.summary) == (abs(result.gap_after) <= 0.05)
