"""An effect must hold at the same favourable rate, show its cost, and describe real people."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import fit, run_explain

TRAIN, TEST = people(4000, 0), people(3000, 1)
PRIVILEGED = (TEST["group"] == "a").to_numpy()


def test_every_effect_shows_the_cost_of_an_independent_retrain():
    result = run_explain(fit(TRAIN), TEST, holdout=0, k=3)
    removals = [truth.rows_of(each.pattern, TRAIN) for each in result.explanations]
    effects = [*result.explanations, result.joint_effect]
    before = truth.probabilities(TRAIN, TEST)
    assert len(effects) == 4
    for effect, removed in zip(effects, [*removals, np.any(removals, axis=0)], strict=True):
        after = truth.probabilities(TRAIN, TEST, ~removed)
        same_rate = 1 - abs(truth.same_rate_gap(before, after, PRIVILEGED) / result.gap)
        assert 0 < effect.same_rate_responsibility == pytest.approx(same_rate, abs=0.01)
        for time, chances in (("before", before), ("after", after)):
            favoured = chances > 0.5
            expected = {
                "favorable_rate": favoured.mean(),
                "auc": roc_auc_score(TEST["y"], chances),
                "impact_ratio": favoured[~PRIVILEGED].mean() / favoured[PRIVILEGED].mean(),
            }
            found = {name: getattr(effect.measured, f"{name}_{time}") for name in expected}
            assert found == pytest.approx(expected, abs=0.001)


def test_favouring_fewer_people_is_confirmed_only_without_the_guards():
    """Without half of the favourable rows the ranking is the same, and few people get through."""
    train = people(20_000, 0).query("y == 0 or index % 3 == 0")
    model = fit(train.assign(half=train.index % 2), features=["group", "job", "age", "income"])
    given = [[{"column": c, "op": "=", "value": 1} for c in ("y", "half")]]
    unguarded = run_explain(model, TEST, patterns=given, guards=False)
    (guarded,) = run_explain(model, TEST, patterns=given).explanations
    assert unguarded.explanations[0].confirmed
    assert "no_guards" in [each.code for each in unguarded.warnings]
    assert guarded.responsibility > 0.2
    assert not guarded.confirmed


def test_no_explanation_costs_more_auc_than_allowed():
    model = fit(TRAIN)
    measured = [each.measured for each in run_explain(model, TEST, holdout=0).explanations]
    limit = max(each.auc_before - each.auc_after for each in measured) / 2
    result = run_explain(model, TEST, holdout=0, max_auc_drop=limit, updates=True)
    updates = [each.update for each in result.explanations if each.update]
    for each in result.explanations + updates:
        assert each.measured.auc_before - each.measured.auc_after <= limit
    too_costly = [each.auc_drop for each in result.skipped if each.reason == "auc_drop"]
    assert min(too_costly) > limit > 0


@pytest.mark.parametrize("seed", range(3))
def test_an_update_makes_no_loans_that_never_occur(seed):
    def loans(rows, seed):
        frame = people(rows, seed).rename(columns={"income": "home"})
        shares = np.random.default_rng(seed).uniform(0.6, 0.8, rows)
        return frame.assign(loan=(frame["home"] * shares).round(-1))

    train = loans(6000, seed)
    result = run_explain(
        fit(train), loans(3000, 9), k=3, updates=True, mutable=["loan", "home", "age"]
    )
    updated = [each for each in result.explanations if each.update]
    assert updated
    for each in updated:
        rows = train[truth.rows_of(each.pattern, train)].copy()
        for change in each.update.changes:
            rows[change.column] = change.set or rows[change.column] + change.shift
        assert (rows["loan"] / rows["home"]).between(0.45, 1).mean() >= 0.85
