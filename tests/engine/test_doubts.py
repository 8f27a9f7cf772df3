"""Data that cannot support a pass gets none, and says why first. Sound data still passes."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support.audits import audit_log, audit_of, exactly
from tests.support.generated import people
from tests.support.in_process import fit, run_explain
from unskew_engine.errors import InputError
from unskew_engine.jobs.audit.doubts import DOUBTS

TRAIN, TEST = people(3000, 0, advantage=0), people(6000, 1, advantage=0)
FAIR = exactly(a=(800, 200), b=(800, 200))
SOME = np.random.default_rng(0).random(len(TEST))


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN, features=["job", "age", "income"])


def assert_doubted(result, code, words=""):
    assert result.verdict != "pass"
    assert result.doubts[0].code == code
    assert result.summary.startswith(result.doubts[0].message)
    assert words in result.doubts[0].message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"income": np.nan}, "'income' is missing in 100%"),
        ({"job": None}, "'job' is missing in 100%"),
        ({"income": TEST["income"].mask(SOME < 0.4)}, "'income' is missing in 40%"),
        ({"income": TEST["income"] * 100}, "times larger"),
        ({"income": TEST["income"] / 1000}, "times smaller"),
        ({"age": TEST["age"] * 12}, "12 times larger"),
        ({"age": TEST["age"] * 2.2}, "far outside"),
        ({"age": TEST["age"].mask(SOME < 0.1, -999)}, "far outside"),
        ({"age": 50}, "same value"),
        ({"job": "cook"}, "same value"),
        ({"age": TEST["age"].mask(SOME < 0.8, 50)}, "one value in 8"),
        ({"job": TEST["job"] + "_v2"}, "category that training lacks"),
    ],
)
def test_a_broken_feature_is_named_first(model, change, words):
    assert_doubted(audit_of(model, TEST.assign(**change)), "broken_features", words)


def test_an_explanation_names_a_broken_feature_first_too(model):
    summary = run_explain(model, TEST.assign(income=np.nan), k=1).summary
    assert summary.startswith("The evaluation data is unlike the training data: 'income'")


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"income": TEST["income"] * 1.2, "age": TEST["age"] + 3},
        {"income": TEST["income"].mask(SOME < 0.03), "job": TEST["job"].mask(SOME > 0.97, "new")},
        {"group": TEST["group"].mask(SOME < 0.002, "c").mask(SOME > 0.97)},
    ],
)
def test_ordinary_drift_a_small_group_and_rare_blanks_pass(model, change):
    result = audit_of(model, TEST.assign(**change))
    assert (result.verdict, result.doubts) == ("pass", [])


def test_later_dates_are_no_broken_feature():
    def dated(frame, start):
        return frame.assign(day=pd.Timestamp(start) + pd.to_timedelta(frame.index % 30, "D"))

    model = fit(dated(TRAIN, "2026-01-01"), features=["job", "age", "income", "day"])
    assert audit_of(model, dated(TEST, "2026-03-01")).doubts == []


@pytest.mark.parametrize("name", ["adult", "bank", "compas", "german", "meps"])
def test_clean_public_data_raises_no_doubt(name, datasets):
    data = datasets[f"real/{name}"]
    train, test = data.frames()
    model, group = fit(train, **data.recipe()), test.eval(data.query)
    limits = {"impact_ratio": 0.8, "equalized_odds": 0.5}
    audited = audit_of(model, test.assign(group=group), limits=limits)
    explained = run_explain(model, test, **data.options(k=1))
    unexpected = {*DOUBTS, "label_leak", "entity_column", "columns_left_out"}
    assert not {each.code for each in audited.warnings + explained.warnings} & unexpected


def test_a_model_that_approves_everyone_is_told_which_way_its_threshold_points():
    def risky(frame):
        chance = np.where(frame["job"] == "cook", 0.2, 0.04)
        return frame.assign(y=(SOME[: len(frame)] < chance) * 1)

    result = audit_of(fit(risky(TRAIN), favorable=[0], threshold=0.171), risky(TEST))
    assert_doubted(result, "same_decision", "y = 0 is above the threshold")
    assert "give 0.829" in result.summary
    assert_doubted(audit_log(exactly(a=(900, 0), b=(900, 0))), "same_decision")


@pytest.mark.parametrize(
    "test", [TRAIN, pd.concat([TRAIN.sample(2400, random_state=0), TEST[:600]])]
)
def test_training_rows_rule_out_a_pass_on_labels_only(model, test):
    code, limits = "evaluated_on_training_rows", {"equal_opportunity": 0.2}
    assert_doubted(audit_of(model, test, limits=limits), code, "are training rows")
    assert audit_of(model, TEST, limits=limits).verdict == "pass"
    on_rates = audit_of(model, test)
    assert (on_rates.verdict, on_rates.summary[:5]) == ("pass", "About")
    assert run_explain(model, test, k=1).warnings[0].code == code


def test_rows_that_are_equal_by_chance_are_no_training_rows():
    coarse = fit(TRAIN, features=["job", "age"])
    assert "evaluated_on_training_rows" not in str(audit_of(coarse, TEST).warnings)
    assert "evaluated_on_training_rows" in str(audit_of(coarse, TRAIN).warnings)


def test_a_small_group_that_is_clearly_past_the_limit_fails():
    result = audit_log(pd.concat([FAIR, exactly(c=(0, 29))]))
    assert (result.verdict, result.lowest_impact_ratio, result.not_assessed) == ("fail", 0, [])
    many = exactly(**{f"s{place}": (0, 29) for place in range(20)})
    assert audit_log(pd.concat([FAIR, many])).verdict == "fail"
    assert audit_log(pd.concat([FAIR, exactly(c=(0, 2), d=(9, 6))])).verdict == "pass"


def test_groups_too_small_to_judge_count_together():
    def with_tiny(count, decisions):
        tiny = exactly(**{f"s{place}": decisions for place in range(count)})
        return audit_log(pd.concat([FAIR, tiny]))

    assert_doubted(with_tiny(60, (0, 2)), "small_groups_past_limit")
    assert_doubted(with_tiny(60, (16, 4)), "much_not_assessed", "38% of the rows")
    assert_doubted(
        audit_log(FAIR.assign(g=FAIR["g"].mask(FAIR.index % 2 == 0))), "much_not_assessed"
    )


def test_blank_refusals_rule_out_a_pass_and_a_rare_blank_does_not():
    log = exactly(a=(800, 200), b=(200, 800))
    blank = audit_log(log.assign(d=log["d"].mask(log["d"] == 0)))
    assert_doubted(blank, "many_without_decision", "80% of the rows of g = b")
    rare = audit_log(FAIR.assign(d=FAIR["d"].mask(FAIR.index % 50 == 0)))
    assert rare.verdict == "pass"
    assert "40 rows have no decision" in rare.summary


def test_refusals_without_a_date_or_a_weight_rule_out_a_pass():
    log = exactly(a=(800, 200), b=(200, 800))
    undated = log.assign(day=np.where(log["d"], "2027-03-04", None))
    assert_doubted(audit_log(undated, window={"column": "day", "last": "30d"}), "many_without_date")
    weightless = audit_log(log.assign(w=log["d"]), weight_column="w")
    assert_doubted(weightless, "many_without_weight")
    assert json.dumps(weightless.model_dump(), allow_nan=False)


def test_labels_that_only_approvals_have_rule_out_a_pass_on_labels():
    log = FAIR.assign(y=FAIR["d"].where(FAIR["d"] == 1).mask(FAIR.index % 3 == 0))
    limits = {"equal_opportunity": 0.1}
    assert_doubted(audit_log(log, label="y", limits=limits), "many_without_label")
    assert audit_log(log, label="y").verdict == "pass"


def test_a_label_has_its_own_favourable_values():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"g": random.choice(["a", "b"], 4000), "d": random.integers(1, 11, 4000)})
    log["y"] = (random.random(4000) < log["d"] / 11) * 1
    bands = {"favorable": [1, 2, 3, 4], "label": "y"}
    with pytest.raises(InputError, match="favorable_label"):
        audit_log(log, **bands)
    expected = (log["d"] <= 4)[log["y"] == 0].groupby(log["g"]).mean().tolist()
    words = log.assign(
        d=np.where(log["d"] <= 4, "approve", "deny"), y=np.where(log["y"], "late", "repaid")
    )
    for result in (
        audit_log(log, **bands, favorable_label=[0]),
        audit_log(words, label="y", favorable=["approve"], favorable_label=["repaid"]),
    ):
        assert [group.true_positive_rate for group in result.groups] == pytest.approx(expected)
    coded = log.assign(d=(log["d"] <= 4) * 1)
    reversed_label = audit_log(coded, label="y", favorable=[1], limits={"equal_opportunity": 0.3})
    assert_doubted(reversed_label, "label_reversed")


@pytest.mark.parametrize("word", ["Unknown", "Prefer not to say", "?", "Not stated", "N/A"])
def test_a_value_that_means_unknown_is_no_default_reference(word):
    log = exactly(men=(600, 400), women=(590, 410), **{word: (190, 10)}).assign(h=["x", "y"] * 1100)
    result = audit_log(log, sensitive=["g", "h"])
    assert result.verdict == "pass"
    assert all("g = men" in e.reference for e in result.breakdowns if "g" in e.columns)
    assert audit_log(log, reference={"g": word}).verdict == "fail"
    assert audit_log(exactly(men=(600, 400), **{word: (600, 400)})).verdict != "pass"
