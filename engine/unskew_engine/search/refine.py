"""Improve a search's best candidates, one place of the top k after another."""

from collections.abc import Callable

import numpy as np

from unskew_engine.arrays import Floats, Ints
from unskew_engine.search.climb import climb
from unskew_engine.search.neighbours import added_or_swapped, moved, shortened
from unskew_engine.search.pool import Pool
from unskew_engine.search.row_sets import count_rows, similarity, varied
from unskew_engine.search.verify import Verifier

# Climbs for the first place and for each later one, and the steps of one climb.
FIRST_STARTS, LATER_STARTS = 3, 1
MAX_CLIMB_STEPS = 8
MIN_GAIN = 0.005
# Adding or swapping a condition must keep this Jaccard similarity, or it is a jump and no step.
CLOSEST_EDIT = 0.4
MAX_LARGE_EDITS = 64
LAZY_ROUNDS = 3
# An estimate that is further than this from its retrain cannot steer the climb.
TRUSTED_ERROR = 0.05
RETRAINS_PER_STEP = 12


class Refiner:
    """Improves the best candidates for each place of the top k, given the places before it."""

    def __init__(self, pool: Pool, verifier: Verifier) -> None:
        self._pool = pool
        self._verifier = verifier
        self._conditions = pool.frequent_conditions()
        self._taken: list[int] = []

    def fill_next_place(self) -> bool:
        """False if no candidate is left for it."""
        pool = self._pool
        starts = LATER_STARTS if self._taken else FIRST_STARTS
        for start in varied(pool.sets, self._ranked(), starts, 0.3):
            self._climb(start, self._edits, lambda edits: pool.estimate[edits])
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
        return True

    def _climb_by_retraining(self, start: Ints) -> Ints:
        """Where estimates have proved wrong, only retrains can tell which edit is better."""
        pool = self._pool

        def retrained_edits(candidate: Ints) -> Ints:
            edits = self._edits(candidate)
            count = min(RETRAINS_PER_STEP, self._verifier.retrains_left // 4)
            edits = edits[np.argsort(-pool.estimate[edits], kind="stable")[:count]]
            self._verifier.retrain(edits)
            return edits[pool.is_affordable[edits]]

        return self._climb(start, retrained_edits, lambda edits: pool.interestingness[edits])

    def _climb(
        self, start: Ints, edits: Callable[[Ints], Ints], score: Callable[[Ints], Floats]
    ) -> Ints:
        *_, (best, _) = climb(start, float(score(start)), edits, score, MIN_GAIN, MAX_CLIMB_STEPS)
        return best

    def _edits(self, candidate: Ints) -> Ints:
        """Estimate the allowed patterns one edit away."""
        pool, space = self._pool, self._pool.estimator.space
        pattern = pool.patterns[candidate]
        small = np.concatenate([shortened(space, pattern), moved(space, pattern)])
        patterns = np.concatenate([small, added_or_swapped(pattern, self._conditions)])
        sets = pool.estimator.rows.of(patterns)
        sizes, is_clear = count_rows(sets), ~pool.overlaps(sets, pool.sets[self._taken])
        allowed = np.flatnonzero(pool.in_support_range(sizes) & is_clear)
        closeness = similarity(sets, pool.sets[candidate])[allowed]
        large = allowed[(allowed >= len(small)) & (closeness >= CLOSEST_EDIT)]
        if len(large) > MAX_LARGE_EDITS:
            shares = 1 - np.abs(1 + pool.estimator.first_order_effects(patterns[large]))
            large = large[np.argsort(-shares / sizes[large])[:MAX_LARGE_EDITS]]
        edits = pool.add(patterns[np.append(allowed[allowed < len(small)], large)])
        return np.unique(edits[pool.is_affordable[edits]])

    def _ranked(self) -> Ints:
        pool = self._pool
        is_clear = ~pool.overlaps(pool.sets, pool.sets[self._taken])
        is_clear[self._taken] = False
        return pool.best(is_clear & pool.is_affordable)
