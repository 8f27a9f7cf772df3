"""Gopher's search: merge patterns that differ in one condition, level by level.

As in the authors' code, a merged pattern is kept when its interestingness beats both parents', or
when its support is still above the upper limit.
"""

import numpy as np

from unskew_engine.arrays import Floats, Ints
from unskew_engine.progress import Progress
from unskew_engine.search.pool import Pool
from unskew_engine.search.space import in_order, unpack
from unskew_engine.search.verify import Verifier

# Per level.
MAX_MERGES = 500_000
MAX_ESTIMATES = 20_000


def lattice_search(pool: Pool, verifier: Verifier, progress: Progress) -> bool:
    space, (fewest, most) = pool.estimator.space, pool.estimator.row_range
    level = space.padded(pool.frequent_conditions()[:, None])
    candidates = pool.add(level)
    values = pool.estimate[candidates]
    complete = True
    for length in range(1, space.width):
        progress(0.1 + 0.8 * length / space.width, "merging")
        if len(level) < 2:
            break
        order = np.argsort(-values, kind="stable")
        merged, to_beat, saw_all = _merges(level[order, :length], values[order])
        merged = space.padded(merged)
        sizes = pool.sizes_of(merged)
        frequent = np.flatnonzero(sizes >= fewest)
        complete &= saw_all and len(frequent) <= MAX_ESTIMATES
        # Over budget, go on with the children of the best parents.
        frequent = frequent[np.argsort(-to_beat[frequent], kind="stable")[:MAX_ESTIMATES]]
        earlier = len(pool)
        candidates = pool.add(merged[frequent])
        values = pool.estimate[candidates]
        kept = (values > to_beat[frequent]) | (sizes[frequent] > most)
        pool.interestingness[
            np.setdiff1d(np.arange(earlier, len(pool)), candidates[kept])
        ] = -np.inf
        level, values = merged[frequent][kept], values[kept]
    return complete


def _merges(parents: Ints, values: Floats) -> tuple[Ints, Floats, bool]:
    """Each merged pattern and the value that it must beat. Parents come best first."""
    count, length = parents.shape
    # Parents that share all conditions but one meet in a group, each bringing its odd one.
    shared = np.concatenate([np.delete(parents, place, axis=1) for place in range(length)])
    odd, value = parents.T.ravel(), np.tile(values, length)
    group = np.unique(np.pad(shared, ((0, 0), (1, 0))), axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(group, kind="stable")
    partners = np.cumsum(np.bincount(group))[group[order]] - np.arange(len(order)) - 1
    if partners.sum() > MAX_MERGES:
        fewer = count * 3 // 4
        return *_merges(parents[:fewer], values[:fewer])[:2], False
    first = np.repeat(np.arange(len(order)), partners)
    second = first + 1 + np.arange(len(first)) - np.repeat(np.cumsum(partners) - partners, partners)
    first, second = order[first], order[second]
    differ = unpack(odd[first])[0] != unpack(odd[second])[0]
    first, second = first[differ], second[differ]
    merged = in_order(np.column_stack([shared[first], odd[first], odd[second]]))
    merged, which = np.unique(merged, axis=0, return_inverse=True)
    # Beating any one pair of parents is enough.
    to_beat = np.full(len(merged), np.inf)
    np.minimum.at(to_beat, which.ravel(), np.maximum(value[first], value[second]))
    return merged, to_beat, True
