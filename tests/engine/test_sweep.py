from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import truth
from tests.support.in_process import table_of
from unskew_engine.search import sweep as sweep_module
from unskew_engine.search.row_sets import RowSets, to_bits
from unskew_engine.search.space import PatternSpace
from unskew_engine.search.sweep import sweep


def random_frame(random, rows, columns):
    frame = pd.DataFrame(index=range(rows))
    for place in range(columns):
        values = pd.Series(random.integers(random.integers(1, 6), size=rows))
        values = values.map("c{}".format) if random.random() < 0.5 else values
        frame[f"x{place}"] = values.mask(random.random(rows) < random.choice([0, 0.2]))
    return frame.assign(always="here")


def every_condition(column):
    values = sorted(column.dropna().unique())
    if pd.api.types.is_numeric_dtype(column):
        ranges = [(a, b) for a, b in product(values, values) if a <= b]
        masks = [column.between(a, b) for a, b in ranges if (a, b) != (values[0], values[-1])]
    else:
        masks = [column == value for value in values]
    return [mask.to_numpy() for mask in [*masks, column.isna()] if not mask.all()]


def sweep_frame(frame, counts, effects, row_range, width):
    table = table_of(frame)
    space = PatternSpace(table, table, table.names, 1, width)
    return space, sweep(space, space.bins_of(table), counts, effects, row_range)


@given(st.integers(0, 10_000), st.integers(1, 4))
def test_the_sweep_equals_brute_force(seed, width):
    random = np.random.default_rng(seed)
    frame = random_frame(random, 60, 4)
    counts, effects = random.integers(1, 4, 60), random.normal(0, 0.2, 60)
    fewest, most = random.integers(1, 15), random.integers(20, 60)

    expected, scored = {}, 0
    for names in (c for n in range(1, width + 1) for c in combinations(frame.columns, n)):
        for masks in product(*(every_condition(frame[name]) for name in names)):
            rows = np.logical_and.reduce(masks)
            if fewest <= counts[rows].sum() <= most:
                scored += 1
                value = (1 - abs(1 + effects[rows].sum())) * counts.sum() / counts[rows].sum()
                expected[frozenset(names)] = max(value, expected.get(frozenset(names), -np.inf))

    space, swept = sweep_frame(frame, counts, effects, (fewest, most), width)
    found = {}
    for pattern, value in zip(swept.patterns, swept.interestingness, strict=True):
        predicates = space.predicates(pattern)
        rows = truth.rows_of(predicates, frame)
        assert value == pytest.approx(
            (1 - abs(1 + effects[rows].sum())) * counts.sum() / counts[rows].sum()
        )
        found[frozenset(each.column for each in predicates)] = value
    assert found == pytest.approx(expected)
    assert (swept.scored, swept.complete) == (scored, True)


def test_a_sweep_over_budget_says_so_and_still_follows_the_best_columns(monkeypatch):
    monkeypatch.setattr(sweep_module, "WORK_BUDGET", 100_000)
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(2000, 20))).add_prefix("x")
    cause = frame.eval("x3 == 1 and x11 == 0 and x17 == 1").to_numpy()
    space, swept = sweep_frame(frame, np.ones(2000), -0.001 * cause, (100, 1200), 3)
    assert not swept.complete
    assert (truth.rows_of(space.predicates(swept.patterns[0]), frame) == cause).all()


@given(st.integers(0, 10_000), st.sampled_from([1e-6, 1, 37, 1e9]))
def test_a_conditions_wording_covers_exactly_its_rows(seed, scale):
    random = np.random.default_rng(seed)
    numbers = random.normal(0.5, 1, 400) * scale
    frame = pd.DataFrame({"x": numbers, "whole": (numbers / scale * 30).round().clip(0), "w": "w"})
    frame.loc[:30, "x"] = np.nan
    table = table_of(frame)
    space = PatternSpace(table, table, ["x", "whole"], 1, 1)
    patterns = random.choice(space.conditions(64), 30)[:, None]
    worded = np.array([truth.rows_of(space.predicates(each), frame) for each in patterns])
    assert (RowSets(space, table).of(patterns) == to_bits(worded)).all()


def test_thresholds_are_numbers_that_a_person_would_write():
    table = table_of(pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 1, 5000), "w": "w"}))
    edges = PatternSpace(table, table, ["x"], 1, 1).bins[0].edges
    assert len(edges) == 63
    assert all(len(repr(edge)) <= len("0.123") for edge in edges.tolist())
