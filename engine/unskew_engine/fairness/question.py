"""One model's gap on one evaluation set: what the search may see, and how effects are checked."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.entities import Entities, find_entities
from unskew_engine.errors import InputError
from unskew_engine.evaluation import GROUP_FIELDS, EvaluationSet, group_text
from unskew_engine.fairness import intervals
from unskew_engine.fairness.bootstrap import RESAMPLES, Bootstrap, interval_of
from unskew_engine.fairness.gauge import Gauge, stand_in_gauge
from unskew_engine.fairness.intervals import Z_95, Bounded, z_for
from unskew_engine.fairness.metrics import (
    METRICS,
    OTHER,
    PRIVILEGED,
    PROTECTED,
    RATES,
    UNKNOWN,
    largest,
    rate_gaps,
    responsibility,
)
from unskew_engine.models.base import Model, remaining_weights
from unskew_schemas.base import Interval
from unskew_schemas.explain import Estimator
from unskew_schemas.gaps import Effect, GapOptions, GroupRates, Measured

GROUP_NAMES = GROUP_FIELDS | {UNKNOWN: "unknown", OTHER: "other"}


class Question:
    def __init__(self, model: Model, evaluation: EvaluationSet, options: GapOptions) -> None:
        self.model = model
        self.options = options
        self.view = model.view(evaluation.table)
        self.overall = Gauge(evaluation, self.view.scores, model.training.recipe.threshold, options)
        self.baseline = self.overall
        """Effects compare a retrain with a retrain, and an upload may not equal its own."""
        if self.view.baseline is not self.view.scores:
            threshold = model.training.recipe.threshold
            self.baseline = Gauge(evaluation, self.view.baseline, threshold, options)
        self.search_rows = ~evaluation.held_out
        self._checked_rows = evaluation.held_out if options.holdout else self.search_rows
        self.search = self._gauge_on(self.search_rows)
        self.checked = self._gauge_on(self._checked_rows)
        self._require_defined_gap()
        self._bootstrap = Bootstrap(self.overall, self._checked_rows, options.seed)
        weight = self._bootstrap.totals(torch.ones_like(self.view.scores))
        predicted = self._bootstrap.totals(self.overall.predictions(self.view.scores))
        self.disparity = self.overall.disparity()
        self._resampled_gaps = self._widened(
            rate_gaps(options.metric, predicted.overall, weight.overall)
        )
        self._resampled_gap = largest(self._resampled_gaps)
        self._resampled_weight = weight.checked
        self._resampled_before = self._resampled_after(self.view.baseline)

    @property
    def gap(self) -> float:
        return self.overall.gap

    @property
    def gap_interval(self) -> Interval:
        gap = max(self._rate_gaps(), key=lambda each: abs(float(each.value)))
        return float(gap.low), float(gap.high)

    @cached_property
    def pattern_columns(self) -> list[str]:
        entities = self._training_entities
        columns = self.model.training.pattern_columns
        return [name for name in columns if not (entities and name == entities.column)]

    @cached_property
    def _training_entities(self) -> Entities | None:
        table, known = self.model.training.table, self.overall.rows.entities
        if known and (column := table.find(known.column)):
            return Entities.of(column)
        return None if self.options.entity_column is False else find_entities(table, None, [], [])

    def _rate_gaps(self, z: float = Z_95) -> list[Bounded]:
        rates = (self.disparity.rates(rate, z) for rate in METRICS[self.options.metric])
        return [intervals.difference(each[PRIVILEGED], each[PROTECTED]) for each in rates]

    def _widened(self, resampled: Floats) -> Floats:
        """Resampling a small group, or one at a rate of 0 or 1, shows too little of its noise."""
        draws = np.random.default_rng([self.options.seed, 4]).normal(size=resampled.shape)
        for gaps, draw, gap in zip(resampled, draws, self._rate_gaps(), strict=True):
            spread = np.where(draw < 0, gap.value - gap.low, gap.high - gap.value) / Z_95
            gaps += draw * np.sqrt((spread**2 - np.nanvar(gaps)).clip(min=0))
        return resampled

    @cached_property
    def influence(self) -> Floats:
        """To first order, the change in the gap if each training row were removed."""
        training = self.model.training
        rows = training.distinct
        gradient = self._estimating(self.overall, self.view.estimated).gap_gradient
        per_weight = self.view.influence(gradient)(rows.table, rows.favorable)
        return per_weight[rows.index] * training.weights

    @cached_property
    def search_noise(self) -> float:
        """The share of the gap, on the search rows, that random training alone can move."""
        spread = self._training_spread(self.search, self.search_rows)
        return 1.96 * spread / (abs(self.search.gap) or 1)

    @cached_property
    def retraining_noise(self) -> float:
        """The same on the rows that check effects."""
        return 1.96 * self._training_spread(self.checked, self._checked_rows) / (abs(self.gap) or 1)

    @cached_property
    def gap_exceeds_noise(self) -> bool:
        entities, z = self._training_entities, z_for(len(METRICS[self.options.metric]))
        influence = np.bincount(entities.codes, self.influence) if entities else self.influence
        gap = max(self._rate_gaps(z), key=lambda each: abs(float(each.value)))
        towards_zero = gap.value - gap.low if self.gap > 0 else gap.high - gap.value
        return bool(abs(self.gap) > np.hypot(towards_zero, z * np.linalg.norm(influence)))

    def estimates(self, removed: Mask, estimator: Estimator, *, smooth: bool = False) -> Floats:
        """The model's own estimate of each removal's responsibility, on the search rows.

        `smooth` judges through the gap's gradient, which also sees effects that flip no decision.
        """
        training = self.model.training
        weights = remaining_weights(training, removed, self.model.device)
        scores = self.view.estimate(weights.float(), estimator)
        judged_as: Estimator = "first_order" if smooth else estimator
        gauge = self._estimating(self.search, self.on_search_rows(self.view.estimated))
        impact = gauge.estimated_impact(self.on_search_rows(scores), judged_as)
        return np.nan_to_num(impact.responsibility(self.search.gap), nan=0, neginf=0)

    def on_search_rows(self, scores: Tensor) -> Tensor:
        return scores[torch.from_numpy(self.search_rows)]

    def effect(self, scores: Tensor) -> Effect | None:
        """Check a retrained model's scores on the held-out rows. None if its gap is undefined."""
        checked_scores = self.on_checked_rows(scores)
        after = self.checked.gaps(checked_scores)
        if np.isnan(after[0]) or not self.gap or scores.isnan().any():
            return None
        change = largest(self._resampled_after(scores)) - largest(self._resampled_before)
        resampled = responsibility(
            self._resampled_gap, self._resampled_gap + change + self._resampled_noise
        )
        # A resample with no gap, or an undefined one, is no evidence of an effect.
        share = responsibility(self.gap, self.gap + (after - self.checked.gap))[0]
        interval = interval_of(np.nan_to_num(resampled, nan=0, neginf=0), share)
        return Effect(
            responsibility=share,
            responsibility_interval=interval,
            confirmed=interval[0] > 0 and self.gap_exceeds_noise if self.options.holdout else None,
            measured=self.measured(scores),
        )

    def measured(self, scores: Tensor) -> Measured:
        checked, scores = self.checked, self.on_checked_rows(scores)
        return Measured(
            rows=len(scores),
            gap_before=checked.gap,
            gap_after=checked.gaps(scores)[0],
            accuracy_before=checked.accuracy(checked.scores)[0],
            accuracy_after=checked.accuracy(scores)[0],
        )

    def gap_after(self, scores: Tensor) -> tuple[float, Interval]:
        """The gap on all rows plus its change on the held-out ones, with an interval.

        Rate by rate, because a change this large can make another of them the widest.
        """
        overall, checked = self.overall, self.checked
        change = checked.rate_gaps(self.on_checked_rows(scores)) - checked.rate_gaps(checked.scores)
        resampled = self._resampled_gaps + self._resampled_after(scores) - self._resampled_before
        value = largest(overall.rate_gaps(overall.scores) + change)[0]
        return float(value), interval_of(largest(resampled) + self._resampled_noise, value)

    def _resampled_after(self, scores: Tensor) -> Floats:
        predicted = self._bootstrap.totals(self.overall.predictions(scores))
        return rate_gaps(self.options.metric, predicted.checked, self._resampled_weight)

    @cached_property
    def _resampled_noise(self) -> Floats:
        spread = self.retraining_noise * abs(self.gap) / 1.96
        if self.checked.on_decisions:
            # No resample shows the changed decision that a few more rows would have had.
            disparity = self.checked.disparity()
            rows = [disparity.sample(rate)[1] for rate in METRICS[self.options.metric]]
            spread = np.hypot(spread, np.linalg.norm(1 / np.min(rows, axis=0)))
        return np.random.default_rng([self.options.seed, 3]).normal(0, spread, RESAMPLES)

    def on_checked_rows(self, scores: Tensor) -> Tensor:
        return scores[torch.from_numpy(self._checked_rows)]

    def groups(self) -> list[GroupRates]:
        sizes = np.bincount(self.overall.rows.group, minlength=len(GROUP_NAMES))
        return [
            GroupRates.model_validate(
                {"name": name, "text": group_text(group, self.options), "rows": sizes[group]}
                | (self._rates_of(group) if group in GROUP_FIELDS else {})
            )
            for group, name in GROUP_NAMES.items()
            if sizes[group]
        ]

    def _rates_of(self, group: int) -> dict[str, object]:
        found: dict[str, object] = {}
        for rate in RATES:
            own = self.disparity.rates(rate)[group]
            if np.isfinite(own.value):
                found |= {rate.name: own.value, f"{rate.name}_interval": (own.low, own.high)}
        return found

    @cached_property
    def _placebos(self) -> Tensor | None:
        return self.view.placebos()

    def _estimating(self, real: Gauge, estimated: Tensor) -> Gauge:
        if self.view.estimated is self.view.scores:
            return real
        return stand_in_gauge(real.rows, estimated, real, self.options)

    def _training_spread(self, gauge: Gauge, rows: Mask) -> float:
        if self._placebos is None:
            return 0.0
        changes = gauge.gaps(self._placebos[torch.from_numpy(rows)]) - gauge.gap
        return float(np.sqrt(np.mean(np.nan_to_num(changes, nan=gauge.gap) ** 2)))

    def _gauge_on(self, rows: Mask) -> Gauge:
        if rows.all():
            return self.baseline
        scores = self.view.baseline[torch.from_numpy(rows)]
        threshold = self.model.training.recipe.threshold
        return Gauge(self.overall.rows.take(rows), scores, threshold, self.options)

    def _require_defined_gap(self) -> None:
        if self.overall.on_decisions and not self.overall.predicted.any():
            raise InputError(
                "The model makes no favourable decision in either group, so their rates cannot be "
                'compared. Lower the model\'s threshold, or set basis to "probability".',
                "basis",
            )
        if np.isnan(self.gap):
            raise InputError(
                f"{self.options.metric} is undefined, because one group gets no favourable "
                'decision. Choose another metric, or set basis to "probability".',
                "metric",
            )
        if np.isnan(self.search.gap + self.checked.gap):
            raise InputError(
                f"One group gets too few favourable decisions to measure {self.options.metric} "
                "on both parts of the evaluation data. Add rows, or set holdout to 0.",
                "holdout",
            )
