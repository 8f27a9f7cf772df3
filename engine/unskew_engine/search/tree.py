"""Gopher's baseline: a regression tree over first-order row scores. Each node is a candidate."""

import numpy as np

from unskew_engine.arrays import Ints
from unskew_engine.progress import Progress
from unskew_engine.search.pool import Pool
from unskew_engine.search.space import PatternSpace, pack, unpack
from unskew_engine.search.verify import Verifier

Bounds = dict[int, tuple[int, int]]
"""The first and last bin for each column of a node."""


def tree_search(pool: Pool, verifier: Verifier, progress: Progress) -> bool:
    # scikit-learn takes a second to import, which other searches need not wait for.
    from sklearn.tree import DecisionTreeRegressor

    progress(0.2, "splitting")
    estimator, space = pool.estimator, pool.estimator.space
    splits = pool.frequent_conditions()
    column, first, last = unpack(splits)
    splits = splits[
        ~space.is_numeric[column] | (first == 0) | (last >= space.value_bins[column] - 1)
    ]
    if len(splits) == 0:
        return True
    bits = estimator.distinct_rows.of(splits[:, None]).view(np.uint8)
    holds = np.unpackbits(bits, axis=1, count=estimator.distinct_rows.rows, bitorder="little")
    counts = np.bincount(estimator.training.distinct.index)
    tree = DecisionTreeRegressor(
        max_depth=space.width,
        min_weight_fraction_leaf=min(estimator.row_range[0] / estimator.rows.rows, 0.5),
        random_state=pool.options.seed,
    )
    nodes = tree.fit(holds.T, estimator.row_effects / counts * estimator.rows.rows, counts).tree_

    bounds: dict[int, Bounds] = {0: {}}
    for node in np.flatnonzero(nodes.children_left >= 0).tolist():
        split = splits[nodes.feature[node]]
        bounds[nodes.children_right[node]] = _narrowed(bounds[node], split)
        bounds[nodes.children_left[node]] = _narrowed(bounds[node], _opposite(space, split))
    patterns = [
        space.padded(np.array([[pack(column, *run) for column, run in node.items()]]))
        for node in bounds.values()
        if node
    ]
    if patterns:
        verifier.retrain(pool.add(np.concatenate(patterns))[: verifier.budget])
    return True


def _narrowed(bounds: Bounds, condition: Ints | None) -> Bounds:
    if condition is None:
        return bounds
    column, first, last = map(int, unpack(condition))
    low, high = bounds.get(column, (first, last))
    overlap = max(low, first), min(high, last)
    return bounds | {column: overlap if overlap[0] <= overlap[1] else (first, last)}


def _opposite(space: PatternSpace, condition: Ints) -> Ints | None:
    """None where patterns have no words for it, as for all categories but one."""
    column, first, last = map(int, unpack(condition))
    top = int(space.value_bins[column]) - 1
    if first > top or not (space.is_numeric[column] or top == 1):
        return None
    return pack(column, last + 1, top) if first == 0 else pack(column, 0, first - 1)
