"""Retrain on plans and judge them on the search rows: for real, or in rehearsal."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.fairness.gauge import Gauge, stand_in_gauge
from unskew_engine.fairness.metrics import FAVORABLE, UNLABELLED, largest
from unskew_engine.fairness.question import Question
from unskew_engine.models.base import View
from unskew_engine.models.linear import LinearModel
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.repair.plans import apply_steps, repaired_training
from unskew_engine.search.guide import MOST_EVALUATION_ROWS
from unskew_engine.tables.predicates import Pattern, covers, covers_where_known
from unskew_engine.training import TrainingSet
from unskew_schemas.repair import Step

Steps = tuple[Step, ...]
PLANS_PER_BATCH = 16
# In standard errors.
CLEAR_SURPRISE = 2


@dataclass(frozen=True)
class Outcome:
    steps: Steps
    gap: float
    """On all rows, plus its change on the search rows. NaN if the retrain is degenerate."""
    accuracy_drop: float
    expected_drop: float
    """The same by `Bench.trust`, which plans are chosen by."""
    touched: float
    """The share of training rows."""


class Bench:
    def __init__(self, training: TrainingSet, gauge: Gauge, overall: Gauge) -> None:
        self.training = training
        self.gauge = gauge
        self._anchor = overall.rate_gaps(overall.scores) - gauge.rate_gaps(gauge.scores)
        self._offsets = np.zeros(3)
        self._gains = gauge.scores.new_zeros(3, len(gauge.scores))

    def trust(self, causes: Sequence[Pattern]) -> None:
        """Set what a right decision is. Labels are so noisy that a search would fit them.

        So a model that never saw the causes says, and labels correct it as far as they clearly
        disagree. Rows inside a cause often share its bad labels, so theirs do not count.
        """
        rows = self.gauge.rows
        removals = tuple(Step(action="remove", pattern=list(cause)) for cause in causes)
        scores = self._scores([removals]) if causes else self.gauge.scores
        scores = self.gauge.scores if scores.isnan().any() else scores
        chance = (scores - self.gauge.cutoff).sigmoid().cpu().numpy()[:, 0]
        is_trusted = rows.outcome != UNLABELLED
        for cause in causes:
            is_trusted &= ~covers_where_known(cause, rows.table)
        shares = rows.weights / rows.weights.sum()
        surprise = 2 * is_trusted * ((rows.outcome == FAVORABLE) - chance) * shares
        self._gains = scores.new_tensor(
            np.stack([(2 * chance - 1) * shares, surprise, surprise**2])
        )

    def try_out(self, plans: Sequence[Steps]) -> list[Outcome]:
        def judge(part: slice) -> list[Outcome]:
            scores, gauge = self._scores(plans[part]), self.gauge
            impact = gauge.impact(scores)
            gaps = largest(self._anchor + gauge.rate_gaps(scores))
            gaps[np.isnan(impact.gap_change)] = np.nan
            figures = np.column_stack([gaps, impact.accuracy_drop, self._expected_drops(scores)])
            rows = zip(plans[part], (figures + self._offsets).tolist(), strict=True)
            return [
                Outcome(steps, gap, drop, expected, self._touched(steps))
                for steps, (gap, drop, expected) in rows
            ]

        parts = in_parallel(judge, batches(len(plans), self._batch_size(plans)))
        return [outcome for part in parts for outcome in part]

    def _expected_drops(self, scores: Tensor) -> Floats:
        flips = self.gauge.decisions(self.gauge.scores) - self.gauge.decisions(scores)
        by_model, surprise = self._gains[:2] @ flips
        noise = CLEAR_SURPRISE * (self._gains[2] @ flips.abs()).sqrt()
        return np.asarray((by_model + surprise - surprise.clamp(-noise, noise)).cpu())

    def agree_with(self, real: Outcome) -> None:
        """Shift all later outcomes, so that this plan's is what the real model gave."""
        self._offsets = np.zeros(3)
        [own] = self.try_out([real.steps])
        pairs = [(each.gap, each.accuracy_drop, each.expected_drop) for each in (real, own)]
        self._offsets = np.nan_to_num(np.subtract(pairs[0], pairs[1]))

    def _touched(self, steps: Steps) -> float:
        table = self.training.table
        return float(np.any([covers(step.pattern, table) for step in steps], axis=0).mean())

    def _scores(self, plans: Sequence[Steps]) -> Tensor:
        raise NotImplementedError

    def _batch_size(self, plans: Sequence[Steps]) -> int:
        return 1


class RealBench(Bench):
    def __init__(self, question: Question) -> None:
        super().__init__(question.model.training, question.search, question.overall)
        self._question = question
        self._retrained: dict[str, Tensor] = {}

    def scores_after(self, steps: Steps) -> Tensor:
        """On all evaluation rows."""
        if not steps:
            return self._question.view.baseline
        if (key := repr(steps)) not in self._retrained:
            self._retrained[key] = _retrain(self._question.view, self.training, [steps])
        return self._retrained[key]

    def _scores(self, plans: Sequence[Steps]) -> Tensor:
        return self._question.on_search_rows(torch.cat(list(map(self.scores_after, plans)), dim=1))


class Rehearsal(Bench):
    """A linear model of at most a sample of the rows. It can try hundreds of plans a second."""

    def __init__(self, question: Question) -> None:
        model, options = question.model.steered_by("auto"), question.options
        assert isinstance(model, LinearModel)
        rows = question.search.rows.sample(MOST_EVALUATION_ROWS, options.seed)
        self.model = model
        self._view = model.view(rows.table)
        self.is_real = model is question.model and rows is question.search.rows
        gauge = question.search
        if not self.is_real:
            gauge = stand_in_gauge(rows, self._view.scores, gauge, options)
        super().__init__(model.training, gauge, question.overall)
        self._options = options

    def question_after(self, steps: Steps) -> Question:
        """About the model that is retrained on these steps, on the search rows alone."""
        training, gauge = repaired_training(self.training, steps), self.gauge
        threshold = float(torch.tensor(gauge.cutoff).sigmoid().clamp(1e-6, 1 - 1e-6))
        training = replace(
            training, recipe=training.recipe.model_copy(update={"threshold": threshold})
        )
        rows = replace(gauge.rows, held_out=np.zeros(gauge.rows.table.rows, dtype=bool))
        basis = "decision" if gauge.on_decisions else "probability"
        options = self._options.model_copy(update={"holdout": 0, "basis": basis})
        state = None if steps else self.model.state
        return Question(LinearModel(training, self.model.device, state), rows, options)

    def _scores(self, plans: Sequence[Steps]) -> Tensor:
        return _retrain(self._view, self.training, plans)

    def _batch_size(self, plans: Sequence[Steps]) -> int:
        """Plans that only change weights share one table, and so one pass over it."""
        return 1 if any(step.changes for steps in plans for step in steps) else PLANS_PER_BATCH


def _retrain(view: View, training: TrainingSet, plans: Sequence[Steps]) -> Tensor:
    """Plans that change values come one at a time. NaN after a plan that leaves one class."""
    applied = [apply_steps(training.table, steps) for steps in plans]
    table, factors = applied[0][0], np.stack([each[1] for each in applied])
    changed = training if table is training.table else training.with_table(table)
    is_viable = np.array([changed.keeps_both_classes(each == 0) for each in factors])
    if changed is training:
        scores = view.reweight(np.where(is_viable[:, None], factors, 1))
    else:
        scores = view.retrain_on(changed.reweighted(factors[0]) if is_viable[0] else training)
    scores[:, ~is_viable] = np.nan
    return scores
