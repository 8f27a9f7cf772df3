"""Real retrains without the rows of patterns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Mask
from unskew_engine.fairness.question import Question
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.tables.predicates import Pattern, covers, covers_where_known, pattern_text

CELLS_PER_BATCH = {"cpu": 1 << 19, "cuda": 1 << 26}
RETRAIN_PASSES = 6
MOST_PER_BATCH = 32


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

    def described(self) -> dict[str, Any]:
        text = pattern_text(self.pattern)
        return {"pattern": self.pattern, "text": text, "rows": self.rows, "support": self.support}


def run_trials(question: Question, patterns: list[Pattern]) -> list[Trial]:
    table, search = question.model.training.table, question.search

    def run_batch(part: slice) -> list[Trial]:
        removed = np.stack([covers(pattern, table) for pattern in patterns[part]])
        scores = retrain_without(question, removed)
        inside = np.stack([covers_where_known(p, search.rows.table) for p in patterns[part]])
        impact = search.impact(question.on_search_rows(scores), scores.new_tensor(~inside.T))
        rows, shares = removed.sum(axis=1).tolist(), impact.responsibility(search.gap).tolist()
        return [
            Trial(pattern, rows[i], rows[i] / table.rows, scores[:, [i]], shares[i], drop)
            for i, (pattern, drop) in enumerate(
                zip(patterns[part], impact.accuracy_drop.tolist(), strict=True)
            )
        ]

    done = in_parallel(run_batch, retrain_batches(question, len(patterns)))
    return [trial for batch in done for trial in batch]


def retrain_without(question: Question, removed: Mask) -> Tensor:
    """Scores after each removal, and NaN after one that leaves a single class."""
    viable = np.array([question.model.training.keeps_both_classes(mask) for mask in removed])
    scores = question.view.retrain(removed & viable[:, None])
    scores[:, ~viable] = np.nan
    return scores


def retrain_batches(question: Question, count: int) -> list[slice]:
    if not question.model.retrains_in_batches:
        return batches(count, 1)
    rows = question.model.training.distinct.table.rows
    # A few at once share each pass over the table, as long as their row weights fit in memory.
    fewest = 4 if rows < 2_500_000 else 1
    size = CELLS_PER_BATCH[question.model.device.type] // rows
    return batches(count, int(np.clip(size, fewest, MOST_PER_BATCH)), RETRAIN_PASSES * rows)
