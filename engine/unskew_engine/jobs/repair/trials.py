"""Retrain on plans and judge them on the search rows, with the real model or with a surrogate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.metrics.evaluator import Evaluator
from unskew_engine.metrics.rates import FAVORABLE, UNLABELLED
from unskew_engine.retraining.retrainer import Retrainer
from unskew_engine.tables.predicates import Pattern, covers, covers_where_known
from unskew_engine.tables.table import Table
from unskew_schemas.edits import Edit
from unskew_schemas.repair import Step, edit_of

Steps = tuple[Step, ...]
# Labels overrule the model's expectation only beyond this many standard errors.
CLEAR_SURPRISE = 2


@dataclass(frozen=True)
class Outcome:
    steps: Steps
    gap: float
    """On all rows, plus its change on the search rows. NaN if the retrain is degenerate."""
    accuracy_drop: float
    expected_drop: float
    """A less noisy estimate of the same, which plans are chosen by. See `PlanTrials.expect`."""
    touched: float
    """The share of training rows."""


class PlanTrials:
    def __init__(
        self, table: Table, retrainer: Retrainer, evaluator: Evaluator, overall: Evaluator
    ) -> None:
        """`table` is the retrainer's training table, and `overall` has the real model's rates."""
        self._table, self._retrainer = table, retrainer
        self._evaluator, self._overall = evaluator, overall
        self._offsets = np.zeros(3)
        self._gains = evaluator.scores.new_zeros(3, len(evaluator.scores))

    def expect(self, causes: Sequence[Pattern]) -> None:
        """Decide which decisions count as right, for `expected_drop`.

        Labels are so noisy that a search would fit them. So a model that is trained without the
        causes gives each row's chance of a favourable label, and the labels correct that only
        where they clearly disagree. Rows inside a cause often share its bad labels, and their
        labels are ignored.
        """
        evaluator, rows = self._evaluator, self._evaluator.rows
        scores = self._scores([Edit.removing(*causes)]) if causes else evaluator.scores
        scores = evaluator.scores if scores.isnan().any() else scores
        chance = (scores - evaluator.cutoff).sigmoid().cpu().numpy()[:, 0]
        is_trusted = rows.outcome != UNLABELLED
        for cause in causes:
            is_trusted &= ~covers_where_known(cause, rows.table)
        shares = rows.weights / rows.weights.sum()
        surprise = 2 * is_trusted * ((rows.outcome == FAVORABLE) - chance) * shares
        gains = np.stack([(2 * chance - 1) * shares, surprise, surprise**2])
        self._gains = scores.new_tensor(gains)

    def run(self, plans: Sequence[Steps]) -> list[Outcome]:
        if not plans:
            return []
        scores = self._scores(list(map(edit_of, plans)))
        impact, gaps = (
            self._evaluator.impact(scores),
            self._evaluator.gap_after(self._evaluator.predictions(scores), self._overall),
        )
        gaps[np.isnan(impact.gap_change)] = np.nan
        figures = np.column_stack([gaps, impact.accuracy_drop, self._expected_drops(scores)])
        return [
            Outcome(steps, gap, drop, expected, self._touched(steps))
            for steps, (gap, drop, expected) in zip(
                plans, (figures + self._offsets).tolist(), strict=True
            )
        ]

    def calibrate(self, real: Outcome) -> None:
        """Shift all later outcomes, so that this plan's is what the real model gave."""
        self._offsets = np.zeros(3)
        [own] = self.run([real.steps])
        pairs = [(each.gap, each.accuracy_drop, each.expected_drop) for each in (real, own)]
        self._offsets = np.nan_to_num(np.subtract(pairs[0], pairs[1]))

    def _scores(self, edits: list[Edit]) -> Tensor:
        return self._evaluator.select(self._retrainer.run(edits)).to(self._gains.device)

    def _expected_drops(self, scores: Tensor) -> Floats:
        flips = self._evaluator.decisions(self._evaluator.scores) - self._evaluator.decisions(
            scores
        )
        by_model, surprise = self._gains[:2] @ flips
        noise = CLEAR_SURPRISE * (self._gains[2] @ flips.abs()).sqrt()
        return np.asarray((by_model + surprise - surprise.clamp(-noise, noise)).cpu())

    def _touched(self, steps: Steps) -> float:
        return float(np.any([covers(step.pattern, self._table) for step in steps], axis=0).mean())
