"""Retrain candidates for real, and take the top k in their shortest wording."""

from functools import cached_property

import numpy as np

from unskew_engine.arrays import Ints
from unskew_engine.search.analysis import Analysis
from unskew_engine.search.climb import WORTH_A_CONDITION
from unskew_engine.search.neighbours import shortened
from unskew_engine.search.pattern_estimator import row_range
from unskew_engine.search.pool import Pool
from unskew_engine.search.row_sets import to_bits
from unskew_engine.search.trials import Trial, run_trials
from unskew_engine.tables.predicates import Pattern, covers
from unskew_engine.tables.table import Table
from unskew_schemas.edits import Edit

# Once the causes are gone, a pattern must keep this share of its effect.
MIN_OWN_EFFECT = 0.5


class Verifier:
    def __init__(self, analysis: Analysis, pool: Pool, table: Table, causes: list[Pattern]) -> None:
        """Limits on support and overlap hold on `table`, of which the model may have a sample."""
        self.trials: dict[int, Trial] = {}
        affordable = int(analysis.retrainer.budget * (1 + pool.options.k / 10))
        self.budget = pool.options.max_retrains or affordable
        """Retrains to spend on finding patterns. Wording the chosen ones may take a few more."""
        self._analysis = analysis
        self._pool = pool
        self._table = table
        self._causes = causes
        self._worded: set[int] = set()
        self._independent: set[int] = set()

    @property
    def retrains_left(self) -> int:
        return max(self.budget - len(self.trials), 0)

    def retrain(self, candidates: Ints) -> None:
        pool = self._pool
        new = np.unique(candidates[~pool.retrained[candidates]])
        is_excluded = pool.overlaps(pool.sets[new], pool.excluded)
        pool.retrained[new] = True
        pool.interestingness[new] = -np.inf
        patterns = {
            int(c): pool.estimator.space.predicates(pool.patterns[c]) for c in new[~is_excluded]
        }
        patterns = {c: pattern for c, pattern in patterns.items() if self._has_support(c, pattern)}
        trials = run_trials(self._analysis, list(patterns.values()), pool.options.guards)
        for candidate, trial in zip(patterns, trials, strict=True):
            self.trials[candidate] = trial
            pool.accuracy_drop[candidate] = trial.accuracy_drop
            pool.auc_drop[candidate] = trial.auc_drop
            pool.interestingness[candidate] = self._retrained_interestingness(candidate)

    def top_k(self) -> tuple[list[Trial], list[Trial]]:
        """The chosen candidates, and better ones that cost too much.

        Choose by the best that is known, retrain what was only estimated, and choose again.
        """
        pool = self._pool
        while True:
            chosen, costly, runners_up = self._choose()
            if unverified := [c for c in chosen + costly if not pool.retrained[c]]:
                self.retrain(np.array(unverified + runners_up)[: self.retrains_left])
            elif unworded := [c for c in chosen if c not in self._worded]:
                self._shorten(unworded)
            elif not (self._rule_out_overlaps(chosen) or self._rule_out_restatements(chosen)):
                return [self.trials[c] for c in chosen], [self.trials[c] for c in costly]

    def _has_support(self, candidate: int, pattern: Pattern) -> bool:
        """A sample of the rows may have put a pattern on the wrong side of a limit."""
        pool = self._pool
        fewest, most = row_range(self._table.rows, pool.options)
        is_sample = pool.estimator.is_sample
        rows = (
            np.count_nonzero(covers(pattern, self._table)) if is_sample else pool.sizes[candidate]
        )
        return bool(fewest <= rows <= most)

    def _choose(self) -> tuple[list[int], list[int], list[int]]:
        pool, k = self._pool, self._pool.options.k
        ranked = pool.best(pool.retrained | (self.retrains_left > 0))
        is_affordable = pool.is_affordable
        chosen: list[int] = []
        costly: list[int] = []
        runners_up: list[int] = []
        while len(ranked) and len(chosen) < k:
            first, ranked = int(ranked[0]), ranked[1:]
            dropped = pool.overlaps(pool.sets, pool.sets[[first]])[ranked]
            if is_affordable[first]:
                chosen.append(first)
                runners_up += ranked[is_affordable[ranked] & ~pool.retrained[ranked]][:2].tolist()
            else:
                # One costly pattern stands for its variants, and k of them are enough to list.
                costly.append(first)
                dropped = (dropped | (len(costly) == k)) & ~is_affordable[ranked]
            ranked = ranked[~dropped]
        return chosen, costly, runners_up

    def _shorten(self, candidates: list[int]) -> None:
        pool = self._pool
        edits = [
            shortened(pool.estimator.space, pool.patterns[candidate]) for candidate in candidates
        ]
        wordings = pool.add_wordings(np.concatenate(edits))
        self.retrain(wordings)
        ends = np.cumsum(list(map(len, edits)))
        for candidate, shorter in zip(candidates, np.split(wordings, ends[:-1]), strict=True):
            self._worded.add(candidate)
            best = max(map(self._retrained_interestingness, shorter), default=-np.inf)
            if best >= (1 - WORTH_A_CONDITION) * pool.interestingness[candidate]:
                pool.interestingness[candidate] = -np.inf

    def _retrained_interestingness(self, candidate: int) -> float:
        trial = self.trials.get(candidate)
        if trial and trial.responsibility > self._analysis.search_noise:
            return trial.responsibility / trial.support
        return -np.inf

    def _rule_out_overlaps(self, chosen: list[int]) -> bool:
        """Check on the whole table what was judged on a sample. True if one had to go."""
        if not (chosen and self._pool.estimator.is_sample):
            return False
        sets = to_bits(np.stack([covers(self.trials[c].pattern, self._table) for c in chosen]))
        for place, candidate in enumerate(chosen):
            if self._pool.overlaps(sets[[place]], sets[:place])[0]:
                self._pool.interestingness[candidate] = -np.inf
                return True
        return False

    def _rule_out_restatements(self, chosen: list[int]) -> bool:
        """Drop the patterns that only offset a cause. True if one had to go."""
        new = [c for c in chosen if c not in self._independent]
        if not (self._causes and new):
            return False
        analysis, trials = self._analysis, [self.trials[c] for c in new]
        edits = [Edit.removing(*self._causes, trial.pattern) for trial in trials]
        shares = analysis.impact(analysis.retrainer.run(edits), True).responsibility(
            analysis.search.gap
        )
        for candidate, trial, share in zip(
            new, trials, shares - self._share_of_causes, strict=True
        ):
            if share >= MIN_OWN_EFFECT * trial.responsibility:
                self._independent.add(candidate)
            else:
                self._pool.interestingness[candidate] = -np.inf
        return not self._independent.issuperset(new)

    @cached_property
    def _share_of_causes(self) -> float:
        scores = self._analysis.retrainer.run([Edit.removing(*self._causes)])
        return float(
            self._analysis.impact(scores, True).responsibility(self._analysis.search.gap)[0]
        )
