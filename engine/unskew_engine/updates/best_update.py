"""Find the best change of one or two columns for a pattern's rows.

First-order scores propose: categories are scored directly, and shifts follow Gopher's projected
gradient. Real retrains decide.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Floats, Mask
from unskew_engine.fairness.metrics import responsibility
from unskew_engine.fairness.question import Question
from unskew_engine.models.base import RowScorer
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.tables.predicates import is_in
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import Value, plain_number
from unskew_engine.training import has_label
from unskew_engine.updates.changes import changed
from unskew_schemas.explain import Update
from unskew_schemas.patterns import Change

Changes = tuple[Change, ...]

SCORED_ROWS = 256
CHANGES_PER_CHUNK = 256
MOST_CATEGORIES = 50
# A number with this few values is a code, and a shift could land between two of them.
MOST_CODES = 10
GRADIENT_STEPS = 6
# A longer shift would pile every row up at one end of the column.
MOST_DEVIATIONS = 2
PAIRED_FIRSTS = 4
# A second column has to earn its place, as a condition does.
WORTH_A_COLUMN = 0.02


@dataclass(frozen=True)
class Attempt:
    changes: Changes
    scores: Tensor
    responsibility: float


class Updater:
    """Updates of one set of training rows."""

    def __init__(self, question: Question, scorer: RowScorer, rows: Mask) -> None:
        self._question = question
        self._scorer = scorer
        self._rows = rows
        self._training = training = question.model.training
        members = np.flatnonzero(rows)
        sample = np.random.default_rng(question.options.seed).permutation(members)[:SCORED_ROWS]
        self._sample = Table(
            training.table[name] for name in [*training.features, training.label]
        ).take(sample)
        self._weights = training.weights[sample] * len(members) / len(sample)
        self._unchanged = self._influence([()])[0]

    def given(self, changes: Changes) -> Update | None:
        return self._report(self._retrain(changes))

    def best(self, mutable: list[Column]) -> Update | None:
        """None if no change shrinks the gap."""
        count = max(self._question.model.affordable_retrains // 25, 2)
        singles = self._proposals((), mutable)
        tried = self._try(singles, count)
        firsts = [attempt.changes for attempt in tried[:PAIRED_FIRSTS]]
        pairs = [pair for first in firsts for pair in self._proposals(first, mutable)]
        tried += self._try(list({frozenset(pair): pair for pair in pairs}.values()), count)
        best = max(
            (each for each in tried if each.responsibility > self._question.search_noise),
            key=lambda each: each.responsibility * (1 - WORTH_A_COLUMN) ** len(each.changes),
            default=None,
        )
        return self._report(best) if best else None

    def _proposals(self, first: Changes, mutable: list[Column]) -> list[Changes]:
        """`first`, followed by one change of another column."""
        free = [column for column in mutable if all(column.name != each.column for each in first)]
        shifted = [column for column in free if self._is_shifted(column)]
        sets = [
            Change(column=column.name, set=value)
            for column in free
            if column not in shifted
            for value in _common_values(column)
            if not is_in(self._sample[column.name], [value]).all()
        ]
        return [(*first, change) for change in sets + self._shifts(first, shifted)]

    def _shifts(self, first: Changes, columns: list[Column]) -> list[Change]:
        """Every stop of a gradient ascent in each column, projected onto the valid shifts."""
        if not columns:
            return []
        deviations = np.array([np.nanstd(column.values) for column in columns])
        spans, steps = MOST_DEVIATIONS * deviations, deviations / 2
        shifts, heading = np.zeros(len(columns)), np.zeros(len(columns))
        stops: list[Change] = []

        def gains(at: Floats) -> Floats:
            moves = zip(columns, at.tolist(), strict=True)
            return self._estimates([(*first, Change(column=c.name, shift=by)) for c, by in moves])

        for _ in range(GRADIENT_STEPS):
            uphill = np.sign(gains(shifts + steps / 8) - gains(shifts - steps / 8))
            steps = np.where(uphill * heading < 0, steps / 2, steps)
            shifts, heading = np.clip(shifts + uphill * steps, -spans, spans), uphill
            stops += map(_valid_shift, columns, shifts)
        return [stop for stop in dict.fromkeys(stops) if stop.shift]

    def _try(self, proposals: list[Changes], count: int) -> list[Attempt]:
        """Retrain the most promising, one for each choice of columns, and rank them."""
        if not proposals:
            return []
        by_columns: dict[frozenset[str], Changes] = {}
        for place in np.argsort(-self._estimates(proposals), kind="stable"):
            by_columns.setdefault(frozenset(c.column for c in proposals[place]), proposals[place])
        attempts = in_parallel(self._retrain, list(by_columns.values())[:count])
        return sorted(attempts, key=lambda attempt: -attempt.responsibility)

    def _retrain(self, changes: Changes) -> Attempt:
        question, table = self._question, self._training.table
        training = self._training.with_table(changed(table, self._rows, changes, table))
        if not training.keeps_both_classes(np.zeros(table.rows, dtype=bool)):
            return Attempt(changes, question.view.scores * np.nan, -np.inf)
        scores = question.view.retrain_on(training)
        impact = question.search.impact(question.on_search_rows(scores))
        share = np.nan_to_num(impact.responsibility(question.search.gap)[0], nan=-np.inf)
        return Attempt(changes, scores, float(share))

    def _report(self, attempt: Attempt) -> Update | None:
        effect = self._question.effect(attempt.scores)
        if effect is None or attempt.responsibility == -np.inf:
            return None
        return Update(
            **dict(effect),
            changes=list(attempt.changes),
            text=" and ".join(map(str, attempt.changes)),
            estimate=self._estimates([attempt.changes])[0],
        )

    def _estimates(self, proposals: list[Changes]) -> Floats:
        """Taking the old rows out and putting the new ones in, to first order."""
        starts = range(0, len(proposals), CHANGES_PER_CHUNK)
        new = np.concatenate(
            [self._influence(proposals[at : at + CHANGES_PER_CHUNK]) for at in starts]
        )
        gap = self._question.search.gap
        return np.nan_to_num(responsibility(gap, gap + self._unchanged - new), neginf=0)

    def _influence(self, proposals: list[Changes]) -> Floats:
        """The summed influence of the rows under each proposal, from one stacked table."""
        training, everyone = self._training, np.ones(self._sample.rows, dtype=bool)
        versions = [changed(self._sample, everyone, each, training.table) for each in proposals]
        stacked = Table(
            replace(column, values=np.concatenate([each[column.name].values for each in versions]))
            for column in self._sample
        )
        per_row = self._scorer(
            stacked, has_label(stacked[training.label], training.recipe.favorable)
        )
        totals: Floats = per_row.reshape(len(proposals), -1) @ self._weights
        return totals

    def _is_shifted(self, column: Column) -> bool:
        is_measurement = column.is_numeric and len(column.distinct_numbers) > MOST_CODES
        return is_measurement and column.name != self._training.label


def _common_values(column: Column) -> list[Value]:
    counts = np.unique(column.values[~column.missing], return_counts=True)[1]
    values = column.distinct_values()
    return [values[place] for place in np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]]


def _valid_shift(column: Column, shift: float) -> Change:
    """Two significant digits, and whole where the column is."""
    rounded = float(f"{shift:.2g}")
    return Change(
        column=column.name, shift=plain_number(round(rounded) if column.is_whole else rounded)
    )
