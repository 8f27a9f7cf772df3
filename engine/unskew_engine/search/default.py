"""The default search: sweep, score by Newton step, climb, and retrain what looks best."""

import numpy as np

from unskew_engine.arrays import Ints
from unskew_engine.progress import Progress
from unskew_engine.search.pool import Pool
from unskew_engine.search.refine import Refiner
from unskew_engine.search.row_sets import varied
from unskew_engine.search.space import unpack
from unskew_engine.search.sweep import sweep
from unskew_engine.search.verify import Verifier

BEST_OF_SWEEP = 64
VARIED_OF_SWEEP = 128
MAX_SHORT_PATTERNS = 2000
MAX_PAIRED_CONDITIONS = 300
VARIED_RETRAINS = 40


def default_search(pool: Pool, verifier: Verifier, progress: Progress) -> bool:
    """Fill the pool with good candidates. Returns whether the sweep saw every pattern."""
    estimator, k = pool.estimator, pool.options.k
    progress(0.1, "sweeping")
    counts = np.bincount(estimator.training.distinct.index)
    swept = sweep(
        estimator.space,
        estimator.distinct_rows.bins,
        counts,
        estimator.row_effects,
        estimator.row_range,
    )

    progress(0.2, "scoring")
    pool.add(short_patterns(pool))
    best = swept.patterns[:2000]
    unlike = varied(estimator.rows.of(best), np.arange(len(best)), VARIED_OF_SWEEP, 0.7)
    pool.add(np.concatenate([best[:BEST_OF_SWEEP], best[unlike]]))

    # A single Newton step can miss much of an effect, so look past its favourites.
    ranked = pool.best(pool.is_affordable)
    verifier.retrain(varied(pool.sets, ranked, min(VARIED_RETRAINS, verifier.budget // 2), 0.6))

    refiner = Refiner(pool, verifier)
    for place in range(k):
        progress(0.5 + 0.4 * place / k, "climbing")
        if not refiner.fill_next_place():
            break
    return swept.complete


def short_patterns(pool: Pool) -> Ints:
    """All patterns of one or two conditions, with thresholds as fine as the budget allows.

    First-order scores are blind to a subgroup that the model has learned, so these are not
    filtered by them.
    """
    space = pool.estimator.space
    singles = space.padded(space.conditions()[:, None])
    singles = singles[pool.in_support_range(pool.sizes_of(singles))]
    if len(singles) > MAX_SHORT_PATTERNS:
        singles = singles[:0]
    for quantiles in (8, 6, 4, 3, 2) if space.width > 1 else ():
        conditions = pool.frequent_conditions(quantiles)
        if len(conditions) > MAX_PAIRED_CONDITIONS:
            continue
        pairs = conditions[np.column_stack(np.triu_indices(len(conditions), 1))]
        pairs = space.padded(pairs[unpack(pairs[:, 0])[0] != unpack(pairs[:, 1])[0]])
        pairs = pairs[pool.in_support_range(pool.sizes_of(pairs))]
        if len(pairs) <= MAX_SHORT_PATTERNS:
            return np.concatenate([singles, pairs])
    return singles
