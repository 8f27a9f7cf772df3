"""Compare the groups of one partition with each other, and hold them to the limits."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from unskew_engine.audit.decisions import Decisions
from unskew_engine.audit.groups import Partition
from unskew_engine.fairness import intervals
from unskew_engine.fairness.intervals import Bounded, z_for
from unskew_engine.fairness.metrics import (
    FAVORABLE,
    FAVORABLE_RATE,
    METRICS,
    RATES,
    UNFAVORABLE,
    Rate,
)
from unskew_engine.tables.table import MISSING
from unskew_schemas.audit import AuditedGroup, AuditOptions, Breakdown, Check, Gap, Verdict

# A group is held against this many of those that are most surely treated well.
MOST_RIVALS = 20


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    order: list[Verdict] = ["pass", "insufficient_evidence", "fail"]
    return max(verdicts, key=order.index, default="insufficient_evidence")


def rates_of(measure: Any) -> tuple[Rate, ...]:
    return METRICS.get(measure, (FAVORABLE_RATE,))


class Comparison:
    def __init__(self, partition: Partition, decisions: Decisions, options: AuditOptions) -> None:
        self.partition = partition
        self._limits = options.limits.model_dump(exclude_none=True)
        self._has_labels = decisions.has_labels
        size, weights = len(partition.groups), decisions.weights
        cell = (decisions.outcome * 2 + decisions.favorable) * (size + 1) + partition.codes + 1
        sums = [np.bincount(cell, each, 6 * (size + 1)) for each in (None, weights, weights**2)]
        self._sums = np.reshape(sums, (3, 3, 2, size + 1))[..., 1:]
        """Rows, weight and squared weight, by outcome, decision and group."""
        self._rows, weight, _ = self._sums.sum(axis=(1, 2))
        self.assessed = (self._rows >= options.min_group_rows) & (weight > 0)
        named = partition.named
        self.named = named if named is not None and self.assessed[named] else None
        self._known_rates: dict[tuple[Rate, float], Bounded] = {}

    @property
    def count(self) -> int:
        """The best-treated group is picked by looking, so every pair counts as compared."""
        groups = int(self.assessed.sum())
        pairs = groups * (groups - 1) // 2 if self.named is None else groups - 1
        return pairs * sum(len(rates_of(measure)) for measure in self._limits)

    def breakdown(self) -> Breakdown:
        reference = self._references[FAVORABLE_RATE]
        return Breakdown(
            columns=self.partition.columns,
            unknown_rows=np.count_nonzero(self.partition.codes == MISSING),
            reference=None if reference is None else self.partition.groups[reference].text,
        )

    def groups(self, comparisons: int) -> list[AuditedGroup]:
        return [self._group(place, z_for(comparisons)) for place in range(len(self._rows))]

    def _group(self, place: int, adjusted_z: float) -> AuditedGroup:
        group = self.partition.groups[place]
        fields: dict[str, Any] = {}
        undefined = {}
        for rate in RATES:
            own = self._rates(rate)[place]
            if np.isnan(own.value):
                undefined[rate.name] = self._why_undefined(rate, place)
            else:
                fields |= {rate.name: own.value, f"{rate.name}_interval": (own.low, own.high)}

        if self.assessed[place] and self.assessed.sum() > 1:
            fields["gaps"] = gaps = {metric: self._gap(metric, place) for metric in METRICS}
            for metric in (metric for metric, gap in gaps.items() if gap is None):
                reasons = (undefined.get(rate.name) for rate in METRICS[metric])
                undefined[metric] = next(filter(None, reasons), self._why_no_reference)
            if ratio := self._against_reference("impact_ratio", FAVORABLE_RATE, place):
                high = ratio.high if np.isfinite(ratio.high) else None
                fields |= {"impact_ratio": ratio.value, "impact_ratio_interval": (ratio.low, high)}
            else:
                undefined["impact_ratio"] = self._why_no_reference
            fields["checks"] = checks = [
                self._check(measure, rate, place, adjusted_z)
                for measure in self._limits
                for rate in rates_of(measure)
            ]
            fields["verdict"] = worst(check.verdict for check in checks)
        else:
            few = "No other group has enough rows." if self.assessed[place] else "Too few rows."
            undefined["impact_ratio"] = few
        return AuditedGroup(
            group=group.values,
            text=group.text,
            pattern=group.pattern,
            rows=self._rows[place],
            assessed=self.assessed[place],
            is_reference=place == self._references[FAVORABLE_RATE],
            undefined=undefined,
            **fields,
        )

    def _gap(self, metric: Any, place: int) -> Gap | None:
        gaps = []
        for rate in METRICS[metric]:
            gap, reference = self._against_reference(metric, rate, place), self._references[rate]
            if gap is None or reference is None:
                return None
            text = self.partition.groups[reference].text
            gaps.append(Gap(value=gap.value, interval=(gap.low, gap.high), reference=text))
        return max(gaps, key=lambda gap: abs(gap.value))

    def _check(self, measure: Any, rate: Rate, place: int, adjusted_z: float) -> Check:
        """It fails on a widened interval against any rival, and passes on its plain one."""
        limit = self._limits[measure]
        low, high = (limit, 1 / limit) if measure == "impact_ratio" else (-limit, limit)
        rates = self._rates(rate, adjusted_z)
        rivals = self._rivals(rates)
        compared = _compared(measure, rates[place], rates[rivals])
        below, above = low - compared.high, compared.low - high
        # Without a named reference, a gap counts against the group that it disadvantages.
        beyond = below if measure == "impact_ratio" else above
        beyond = beyond if self.named is None else np.fmax(below, above)
        if (beyond > 0).any():
            rival = int(np.nanargmax(beyond))
            clearest = compared[rival]
            is_finite = bool(np.isfinite(clearest.high))
            return Check(
                measure=measure,
                limit=limit,
                verdict="fail",
                against=self.partition.groups[rivals[rival]].text,
                value=clearest.value if is_finite else None,
                adjusted_interval=(clearest.low, clearest.high) if is_finite else None,
            )
        plain = self._against_reference(measure, rate, place)
        passes = plain is not None and low <= plain.low and plain.high <= high
        verdict: Verdict = "pass" if passes else "insufficient_evidence"
        return Check(measure=measure, limit=limit, verdict=verdict, value=plain and plain.value)

    def _rivals(self, rates: Bounded) -> Any:
        """A small group with a lucky rate must not hide a clear gap between two large ones."""
        if self.named is not None:
            return np.array([self.named])
        eligible = np.flatnonzero(self.assessed)
        return eligible[np.argsort(-rates.low[eligible], kind="stable")[:MOST_RIVALS]]

    def _against_reference(self, measure: Any, rate: Rate, place: int) -> Bounded | None:
        rates, reference = self._rates(rate), self._references[rate]
        if reference is None or not self._rates(FAVORABLE_RATE).value[self.assessed].any():
            return None
        compared = _compared(measure, rates[place], rates[reference])
        if not np.isfinite(compared.value):
            return None
        return Bounded(*[compared.value] * 3) if place == reference else compared

    @cached_property
    def _references(self) -> dict[Rate, int | None]:
        found = {}
        for rate in RATES:
            values = np.where(self.assessed, self._rates(rate).value, np.nan)
            best = None if np.isnan(values).all() else int(np.nanargmax(values))
            found[rate] = best if self.named is None else self.named
        return found

    def _rates(self, rate: Rate, z: float = z_for(1)) -> Bounded:
        if (rate, z) not in self._known_rates:
            sums = self._sums.astype(np.float64)
            if rate.among_predicted:
                hits, misses = sums[:, FAVORABLE, 1], sums[:, UNFAVORABLE, 1]
            else:
                misses, hits = sums[:, list(rate.outcomes)].sum(axis=1).swapaxes(0, 1)
            self._known_rates[rate, z] = intervals.rate(hits, misses, z)
        return self._known_rates[rate, z]

    def _why_undefined(self, rate: Rate, place: int) -> str:
        if not self._rows[place]:
            return "The group has no rows."
        if rate is not FAVORABLE_RATE and not self._has_labels:
            return "The data has no true labels."
        lacking = (
            "favourable decision on a labelled row" if rate.among_predicted else rate.population
        )
        return f"The group has no {lacking}."

    _why_no_reference = "The reference group has no favourable decision, or lacks this rate."


def _compared(measure: Any, own: Bounded, reference: Bounded) -> Bounded:
    if measure == "impact_ratio":
        return intervals.ratio(own, reference)
    return intervals.difference(reference, own)
