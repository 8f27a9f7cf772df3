"""The default search: sweep, score by Newton step, climb, and retrain what looks best."""

import numpy as np

from unskew_engine.arrays import Ints, Mask
from unskew_engine.progress import Progress
from unskew_engine.search.neighbours import added_or_swapped, moved, shortened
from unskew_engine.search.pool import Pool, similarity, varied
from unskew_engine.search.space import count_rows, unpack
from unskew_engine.search.sweep import sweep
from unskew_engine.search.verify import Verifier

BEST_OF_SWEEP = 64
VARIED_OF_SWEEP = 128
MOST_SHORT_PATTERNS = 2000
MOST_PAIRED_CONDITIONS = 300
VARIED_RETRAINS = 40
FIRST_STARTS = 3
LATER_STARTS = 1
MOST_STEPS = 8
LAZY_ROUNDS = 3
CLOSEST_EDIT = 0.4
SMALLEST_GAIN = 0.005
TRUSTED_ERROR = 0.05
RETRAINS_PER_STEP = 12


def default_search(pool: Pool, verifier: Verifier, progress: Progress) -> bool:
    """Fill the pool with good candidates. Returns whether the sweep saw every pattern."""
    guide, k = pool.guide, pool.options.k
    progress(0.1, "sweeping")
    counts = np.bincount(guide.training.distinct.index)
    effects = guide.row_effects()
    swept = sweep(guide.space, guide.distinct_rows.bins, counts, effects, guide.row_range)

    progress(0.2, "scoring")
    pool.add(short_patterns(pool))
    best = swept.patterns[:2000]
    unlike = varied(guide.rows.of(best), np.arange(len(best)), VARIED_OF_SWEEP, 0.7)
    pool.add(np.concatenate([best[:BEST_OF_SWEEP], best[unlike]]))

    # A single Newton step can miss much of an effect, so look past its favourites.
    ranked = pool.best(pool.keeps_accuracy)
    verifier.retrain(varied(pool.sets, ranked, min(VARIED_RETRAINS, verifier.budget // 2), 0.6))

    climber = Climber(pool, verifier)
    for place in range(k):
        progress(0.5 + 0.4 * place / k, "climbing")
        if not climber.fill_next_place(LATER_STARTS if place else FIRST_STARTS):
            break
    return swept.complete


def short_patterns(pool: Pool) -> Ints:
    """All patterns of one or two conditions, with thresholds as fine as the budget allows.

    First-order scores are blind to a subgroup that the model has learned, so these are not
    filtered by them.
    """
    space = pool.guide.space
    singles = space.padded(space.conditions()[:, None])
    singles = singles[pool.in_support_range(pool.sizes_of(singles))]
    if len(singles) > MOST_SHORT_PATTERNS:
        singles = singles[:0]
    for quantiles in (8, 6, 4, 3, 2) if space.width > 1 else ():
        conditions = pool.frequent_conditions(quantiles)
        if len(conditions) > MOST_PAIRED_CONDITIONS:
            continue
        pairs = conditions[np.column_stack(np.triu_indices(len(conditions), 1))]
        pairs = space.padded(pairs[unpack(pairs[:, 0])[0] != unpack(pairs[:, 1])[0]])
        pairs = pairs[pool.in_support_range(pool.sizes_of(pairs))]
        if len(pairs) <= MOST_SHORT_PATTERNS:
            return np.concatenate([singles, pairs])
    return singles


class Climber:
    """Improves the best candidates for each place of the top k, given the places before it."""

    def __init__(self, pool: Pool, verifier: Verifier) -> None:
        self._pool = pool
        self._verifier = verifier
        self._conditions = pool.frequent_conditions()
        self._taken: list[int] = []
        self._is_clear: Mask = np.ones(0, dtype=bool)

    def fill_next_place(self, starts: int) -> bool:
        pool = self._pool
        for start in varied(pool.sets, self._ranked(), starts, 0.3):
            self._climb(start)
        ranked = self._ranked()
        for _ in range(LAZY_ROUNDS):
            if len(ranked) and not pool.retrained[ranked[0]]:
                self._verifier.retrain(ranked[: min(4, self._verifier.retrains_left // 4)])
                ranked = self._ranked()
        if len(ranked) == 0:
            return False
        winner = ranked[0]
        if abs(pool.estimate[winner] / pool.interestingness[winner] - 1) > TRUSTED_ERROR:
            winner = self._climb_by_retraining(winner)
        self._taken.append(winner)
        self._is_clear &= ~pool.overlaps(pool.sets[: len(self._is_clear)], winner)
        self._is_clear[winner : winner + 1] = False
        return True

    def _climb(self, candidate: int) -> None:
        pool = self._pool
        for _ in range(MOST_STEPS):
            edits = self._edits(candidate)
            if len(edits) == 0:
                return
            best = edits[pool.estimate[edits].argmax()]
            if pool.estimate[best] <= pool.estimate[candidate] * (1 + SMALLEST_GAIN):
                return
            candidate = best

    def _climb_by_retraining(self, candidate: int) -> int:
        """Where estimates have proved wrong, only retrains can tell which edit is better."""
        pool = self._pool
        for _ in range(MOST_STEPS):
            edits = self._edits(candidate)
            count = min(RETRAINS_PER_STEP, self._verifier.retrains_left // 4)
            edits = edits[np.argsort(-pool.estimate[edits], kind="stable")[:count]]
            self._verifier.retrain(edits)
            edits = np.append(candidate, edits[pool.keeps_accuracy[edits]])
            best = edits[pool.interestingness[edits].argmax()]
            if pool.interestingness[best] <= pool.interestingness[candidate] * (1 + SMALLEST_GAIN):
                break
            candidate = best
        return candidate

    def _edits(self, candidate: int) -> Ints:
        """Estimate the allowed patterns one edit away."""
        pool, space = self._pool, self._pool.guide.space
        pattern = pool.patterns[candidate]
        small = np.concatenate([shortened(space, pattern), moved(space, pattern)])
        patterns = np.concatenate([small, added_or_swapped(pattern, self._conditions)])
        sets = pool.guide.rows.of(patterns)
        allowed = np.flatnonzero(pool.in_support_range(count_rows(sets)))
        for taken in self._taken:
            allowed = allowed[~pool.overlaps(sets[allowed], taken)]
        closeness = similarity(sets[allowed], pool.sets[candidate])
        allowed = allowed[(allowed < len(small)) | (closeness >= CLOSEST_EDIT)]
        edits = pool.add(patterns[allowed])
        return np.unique(edits[pool.keeps_accuracy[edits]])

    def _ranked(self) -> Ints:
        pool = self._pool
        new_sets = pool.sets[len(self._is_clear) :]
        is_clear = np.ones(len(new_sets), dtype=bool)
        for taken in self._taken:
            is_clear &= ~pool.overlaps(new_sets, taken)
        self._is_clear = np.append(self._is_clear, is_clear)
        return pool.best(self._is_clear & pool.keeps_accuracy)
