"""An edit is plain data, and every retrainer gives it the same meaning."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from tests.support import truth
from tests.support.generated import people
from tests.support.in_process import fit, table_of
from unskew.conditions import as_predicates
from unskew_engine.retraining.batched import retrainer_for
from unskew_engine.retraining.retrainer import LocalRetrainer
from unskew_schemas.edits import Edit, RowEdit

TRAIN, TEST = people(500, 0, holes=0.05), people(200, 1, holes=0.05)
ROWS = [
    {"pattern": as_predicates("job=cook")},
    {"pattern": as_predicates("age>50 and y=1")},
    {"row_ids": list(range(0, 500, 7))},
    {"random": {"share": 0.2, "draw": 3}},
]
ACTIONS = [{"factor": 0}, {"factor": 2.5}, {"changes": [{"column": "age", "shift": 5}]}]
STEPS = st.builds(lambda a, b: RowEdit(**a, **b), st.sampled_from(ROWS), st.sampled_from(ACTIONS))


@settings(max_examples=15)
@given(st.lists(st.lists(STEPS, max_size=3), min_size=1, max_size=4))
def test_batched_retrains_equal_whole_fits_of_edits_that_came_as_json(plans):
    model, table = fit(TRAIN), table_of(TEST)
    edits = [Edit(steps=steps) for steps in plans]
    received = [Edit.model_validate_json(edit.model_dump_json()) for edit in edits]
    batched = expit(retrainer_for(model, table).run(edits))
    assert batched == pytest.approx(expit(LocalRetrainer(model, table).run(received)), abs=1e-4)


@pytest.mark.parametrize("make", [retrainer_for, LocalRetrainer])
def test_random_rows_are_as_documented_and_one_class_gives_no_model(make):
    edits = [Edit.of(**ROWS[3], factor=0), Edit.of(pattern=as_predicates("y=1"), factor=0)]
    without_random, one_class = make(fit(TRAIN), table_of(TEST)).run(edits)
    removed = np.random.default_rng([0, 2]).random((4, len(TRAIN)))[3] < 0.2
    expected = truth.probabilities(TRAIN, TEST, ~removed)
    assert expit(without_random) == pytest.approx(expected, abs=1e-4)
    assert np.isnan(one_class).all()
