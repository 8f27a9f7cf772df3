"""Retrain candidates for real, and take the top k in their shortest wording."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Ints
from unskew_engine.fairness.question import Question
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.search.guide import row_range
from unskew_engine.search.neighbours import shortened
from unskew_engine.search.pool import Pool
from unskew_engine.search.space import count_rows, to_bits
from unskew_engine.tables.predicates import Pattern, covers, covers_where_known

# A condition stays only if the pattern loses more than this share without it.
WORTH_A_CONDITION = 0.02
CELLS_PER_BATCH = 1 << 19


@dataclass(frozen=True)
class Trial:
    """One real retrain, judged on the rows that the search may see."""

    pattern: Pattern
    rows: int
    support: float
    scores: Tensor
    """On all evaluation rows."""
    responsibility: float
    """NaN if the retrain left one class, a constant model or an undefined gap."""
    accuracy_drop: float


def run_trials(question: Question, patterns: list[Pattern]) -> list[Trial]:
    training, search = question.model.training, question.search

    def run_batch(part: slice) -> list[Trial]:
        removed = np.stack([covers(pattern, training.table) for pattern in patterns[part]])
        viable = np.array([training.keeps_both_classes(mask) for mask in removed])
        scores = question.view.retrain(removed & viable[:, None])
        viable &= ~scores[0].isnan().cpu().numpy()
        inside = np.stack([covers_where_known(p, search.rows.table) for p in patterns[part]])
        change = search.change(question.on_search_rows(scores), scores.new_tensor(~inside.T))
        responsibility = np.where(viable, change.responsibility, np.nan)
        return [
            Trial(pattern, rows, rows / training.table.rows, scores[:, [i]], share, drop)
            for i, (pattern, rows, share, drop) in enumerate(
                zip(
                    patterns[part],
                    removed.sum(axis=1).tolist(),
                    responsibility.tolist(),
                    change.accuracy_drop.tolist(),
                    strict=True,
                )
            )
        ]

    size = int(np.clip(CELLS_PER_BATCH // training.distinct.table.rows, 1, 32))
    done = in_parallel(run_batch, batches(len(patterns), size))
    return [trial for batch in done for trial in batch]


class Verifier:
    def __init__(self, question: Question, pool: Pool, budget: int) -> None:
        self.trials: dict[int, Trial] = {}
        self.budget = budget
        """Retrains to spend on finding patterns. Wording the chosen ones may take a few more."""
        self._question = question
        self._pool = pool
        self._table = question.model.training.table
        self._worded: set[int] = set()

    @property
    def retrains_left(self) -> int:
        return max(self.budget - len(self.trials), 0)

    def retrain(self, candidates: Ints) -> None:
        pool = self._pool
        new = np.unique(candidates[~pool.retrained[candidates]])
        pool.retrained[new] = True
        pool.interestingness[new] = -np.inf
        patterns = {int(c): pool.guide.space.predicates(pool.patterns[c]) for c in new}
        # A sample of the rows may have put a pattern on the wrong side of a support limit.
        fewest, most = row_range(self._table.rows, pool.options)
        patterns = {
            candidate: pattern
            for candidate, pattern in patterns.items()
            if fewest <= np.count_nonzero(covers(pattern, self._table)) <= most
        }
        trials = run_trials(self._question, list(patterns.values()))
        for candidate, trial in zip(patterns, trials, strict=True):
            self.trials[candidate] = trial
            pool.accuracy_drop[candidate] = trial.accuracy_drop
            if not np.isnan(trial.responsibility):
                pool.interestingness[candidate] = trial.responsibility / trial.support

    def top_k(self) -> tuple[list[int], list[int]]:
        """The chosen candidates, and better ones that cost too much accuracy.

        Choose by the best that is known, retrain what was only estimated, and choose again.
        """
        pool = self._pool
        while True:
            chosen, costly, runners_up = self._choose()
            if unverified := [c for c in chosen + costly if not pool.retrained[c]]:
                self.retrain(np.array(unverified + runners_up)[: self.retrains_left])
            elif unworded := [c for c in chosen if c not in self._worded]:
                self._shorten(unworded)
            elif not self._rule_out_overlaps(chosen):
                return chosen, costly

    def _choose(self) -> tuple[list[int], list[int], list[int]]:
        pool, k = self._pool, self._pool.options.k
        ranked = pool.best(pool.retrained | (self.retrains_left > 0))
        keeps_accuracy = pool.keeps_accuracy
        chosen: list[int] = []
        costly: list[int] = []
        runners_up: list[int] = []
        while len(ranked) and len(chosen) < k:
            first, ranked = int(ranked[0]), ranked[1:]
            dropped = pool.overlaps(pool.sets[ranked], first)
            if keeps_accuracy[first]:
                chosen.append(first)
                runners_up += ranked[keeps_accuracy[ranked] & ~pool.retrained[ranked]][:2].tolist()
            else:
                # One costly pattern stands for its variants, and k of them are enough to list.
                costly.append(first)
                dropped = (dropped | (len(costly) == k)) & ~keeps_accuracy[ranked]
            ranked = ranked[~dropped]
        return chosen, costly, runners_up

    def _shorten(self, candidates: list[int]) -> None:
        pool = self._pool
        wordings = {
            candidate: pool.add_wordings(shortened(pool.guide.space, pool.patterns[candidate]))
            for candidate in candidates
        }
        self.retrain(np.concatenate(list(wordings.values())))
        best_shorter = {
            candidate: max(map(self._retrained_interestingness, shorter), default=-np.inf)
            for candidate, shorter in wordings.items()
        }
        for candidate, shorter in best_shorter.items():
            self._worded.add(candidate)
            if shorter >= (1 - WORTH_A_CONDITION) * pool.interestingness[candidate]:
                pool.interestingness[candidate] = -np.inf

    def _retrained_interestingness(self, candidate: int) -> float:
        trial = self.trials.get(candidate)
        if trial is None or np.isnan(trial.responsibility):
            return -np.inf
        return trial.responsibility / trial.support

    def _rule_out_overlaps(self, chosen: list[int]) -> bool:
        """Check on the whole table what was judged on a sample. True if one had to go."""
        if not (chosen and self._pool.guide.is_sample):
            return False
        sets = to_bits(np.stack([covers(self.trials[c].pattern, self._table) for c in chosen]))
        for place, candidate in enumerate(chosen):
            limit = self._pool.options.max_overlap * self.trials[candidate].rows
            if (count_rows(sets[:place] & sets[place]) > limit + 1e-9).any():
                self._pool.interestingness[candidate] = -np.inf
                return True
        return False
