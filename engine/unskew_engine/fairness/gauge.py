"""Measure gap and accuracy on a set of evaluation rows, for a batch of models at once."""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.evaluation import EvaluationSet
from unskew_engine.fairness.disparity import Disparity
from unskew_engine.fairness.metrics import (
    FAVORABLE,
    PRIVILEGED,
    PROTECTED,
    UNFAVORABLE,
    UNLABELLED,
    gap_of,
    rate_gaps,
    responsibility,
)
from unskew_engine.numerics.matrix import Precisions
from unskew_schemas.explain import Estimator
from unskew_schemas.gaps import GapOptions

# Decisions have no gradient. A sigmoid this wide, in log-odds, stands in for the step.
STEP_WIDTH = 0.25


def cutoff_of(threshold: float) -> float:
    return log(threshold / (1 - threshold))


@dataclass(frozen=True)
class Impact:
    """What a batch of changed models does, compared with the original."""

    gap_change: Floats
    """NaN where the changed model is constant, or its gap undefined."""
    accuracy_drop: Floats

    def responsibility(self, gap: float) -> Floats:
        return responsibility(gap, gap + self.gap_change)

    @classmethod
    def joined(cls, parts: list["Impact"]) -> "Impact":
        return cls(
            np.concatenate([part.gap_change for part in parts]),
            np.concatenate([part.accuracy_drop for part in parts]),
        )


class Gauge:
    """Scores are log-odds of the favourable outcome, shaped [rows, batch]."""

    def __init__(
        self, rows: EvaluationSet, scores: Tensor, threshold: float, options: GapOptions
    ) -> None:
        self.rows = rows
        self.scores = scores
        self.metric = options.metric
        self.on_decisions = options.basis == "decision"
        self.cutoff = cutoff_of(threshold)
        cells = [
            (rows.outcome == outcome) & (rows.group == group)
            for outcome in (UNFAVORABLE, FAVORABLE, UNLABELLED)
            for group in (PRIVILEGED, PROTECTED)
        ]
        self.cell_weights = self._on_device(np.stack(cells) * rows.weights)
        self._labelled = self._on_device(rows.weights * (rows.outcome != UNLABELLED))
        # Turning a decision favourable gains this much correct weight.
        self._gain = self._on_device(
            rows.weights * ((rows.outcome == FAVORABLE) * 1.0 - (rows.outcome == UNFAVORABLE))
        )
        self._decisions = self.decisions(scores)
        self.weight = self.totals(torch.ones_like(scores))
        self.predicted = self.totals(self.predictions(scores))
        self.gap = float(gap_of(self.metric, self.predicted, self.weight)[0])
        self.is_constant = bool(self._decisions.min() == self._decisions.max())

    def decisions(self, scores: Tensor) -> Tensor:
        return torch.gt(scores, self.cutoff, out=torch.empty_like(scores))

    def predictions(self, scores: Tensor) -> Tensor:
        return self.decisions(scores) if self.on_decisions else scores.sigmoid()

    def disparity(self) -> Disparity:
        rows, scores = self.rows, self.scores[:, 0]
        predicted = (scores > self.cutoff if self.on_decisions else scores.sigmoid()).cpu().numpy()
        entity = rows.entities.codes if rows.entities else None
        return Disparity(predicted, rows.outcome, rows.weights, rows.group, 2, entity)

    def totals(self, values: Tensor) -> Floats:
        """Weighted sums, shaped [outcome, group, batch]."""
        sums = self.cell_weights[values.dtype] @ values
        return np.asarray(sums.cpu(), dtype=np.float64).reshape(3, 2, -1)

    def gaps(self, scores: Tensor) -> Floats:
        return gap_of(self.metric, self.totals(self.predictions(scores)), self.weight)

    def rate_gaps(self, scores: Tensor) -> Floats:
        return rate_gaps(self.metric, self.totals(self.predictions(scores)), self.weight)

    def accuracy(self, scores: Tensor) -> Floats:
        gained = (self._gain[scores.dtype] @ self.decisions(scores)).cpu().numpy()
        weights, outcome = self.rows.weights, self.rows.outcome
        correct = gained + weights[outcome == UNFAVORABLE].sum()
        accuracy: Floats = correct / weights[outcome != UNLABELLED].sum()
        return accuracy

    def impact(self, scores: Tensor, outside: Tensor | None = None) -> Impact:
        """`outside` is 1 for the rows that accuracy is compared on, and 0 for the rest."""
        outside = torch.ones_like(scores) if outside is None else outside
        decisions = self.decisions(scores)
        predictions = decisions if self.on_decisions else scores.sigmoid()
        after = gap_of(self.metric, self.totals(predictions), self.weight)
        favorable = decisions.sum(dim=0).cpu().numpy()
        constant = ((favorable == 0) | (favorable == len(scores))) & (not self.is_constant)
        failed = scores[0].isnan().cpu().numpy()
        flips = decisions.sub_(self._decisions.to(scores.dtype)).mul_(outside)
        lost = -(self._gain[scores.dtype] @ flips)
        drop = (lost / (self._labelled[scores.dtype] @ outside)).nan_to_num()
        return Impact(np.where(constant | failed, np.nan, after - self.gap), drop.cpu().numpy())

    def estimated_impact(
        self, scores: Tensor, estimator: Estimator, outside: Tensor | None = None
    ) -> Impact:
        """The Newton step is judged by the real gap, and the others through its gradient."""
        impact = self.impact(scores, outside)
        if estimator in ("auto", "newton"):
            return impact
        moved = scores - self.scores.to(scores.dtype)
        change = self.gap_gradient.T.to(scores.dtype) @ moved
        return Impact(change[0].cpu().numpy(), impact.accuracy_drop)

    @cached_property
    def gap_gradient(self) -> Tensor:
        """How the gap moves with each row's score, shaped [rows, 1]."""
        # The gap depends on six totals, so a central difference in each is exact enough.
        steps = 1e-6 * np.maximum(self.weight.ravel(), 1e-9)
        nudges = np.diag(steps).reshape(3, 2, 6)
        higher = gap_of(self.metric, self.predicted + nudges, self.weight)
        lower = gap_of(self.metric, self.predicted - nudges, self.weight)
        by_total = self._on_device((higher - lower) / (2 * steps))[torch.float64]
        width, centre = (STEP_WIDTH, self.cutoff) if self.on_decisions else (1.0, 0.0)
        smooth = ((self.scores - centre) / width).sigmoid()
        by_row = by_total @ self.cell_weights[torch.float64]
        return by_row[:, None] * smooth * (1 - smooth) / width

    def _on_device(self, values: Floats) -> Precisions:
        return Precisions(torch.tensor(values, dtype=torch.float64, device=self.scores.device))


def stand_in_gauge(rows: EvaluationSet, scores: Tensor, real: Gauge, options: GapOptions) -> Gauge:
    """Its threshold favours as many rows as the real model does, whatever its class weights."""
    favoured = np.average(real.decisions(real.scores).cpu()[:, 0], weights=real.rows.weights)
    cutoff = np.quantile(
        scores.cpu()[:, 0], np.clip(1 - favoured, 0, 1), weights=rows.weights, method="inverted_cdf"
    )
    return steering_gauge(rows, scores, 1 / (1 + exp(-np.clip(cutoff, -30, 30))), options)


def steering_gauge(
    rows: EvaluationSet, scores: Tensor, threshold: float, options: GapOptions
) -> Gauge:
    """Scores that never cross the threshold still point the way as probabilities."""
    gauge = Gauge(rows, scores, threshold, options)
    if gauge.is_constant or np.isnan(gauge.gap):
        return Gauge(rows, scores, threshold, options.model_copy(update={"basis": "probability"}))
    return gauge
