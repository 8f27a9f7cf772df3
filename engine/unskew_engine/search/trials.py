"""Real retrains without the rows of patterns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from unskew_engine.arrays import Floats
from unskew_engine.numerics.threads import batches, in_parallel
from unskew_engine.search.analysis import Analysis
from unskew_engine.tables.predicates import Pattern, covers, covers_where_known, pattern_text
from unskew_schemas.edits import Edit


@dataclass(frozen=True)
class Trial:
    """One real retrain, judged on the rows that the search may see."""

    pattern: Pattern
    rows: int
    support: float
    scores: Floats
    """Of all evaluation rows."""
    responsibility: float
    """Under the guards, the smaller of the two. NaN if the retrain left one class, a constant
    model or an undefined gap."""
    accuracy_drop: float
    auc_drop: float

    def described(self) -> dict[str, Any]:
        text = pattern_text(self.pattern)
        return {"pattern": self.pattern, "text": text, "rows": self.rows, "support": self.support}


def run_trials(analysis: Analysis, patterns: list[Pattern], guards: bool = False) -> list[Trial]:
    table, search = analysis.model.training.table, analysis.search
    retrained = analysis.retrainer.run([Edit.removing(each) for each in patterns])

    def judge(part: slice) -> list[Trial]:
        inside = np.stack([covers_where_known(p, search.rows.table) for p in patterns[part]])
        impact = analysis.impact(retrained[part], guards, torch.from_numpy(~inside * 1.0).T)
        sizes = [int(np.count_nonzero(covers(each, table))) for each in patterns[part]]
        figures = [impact.responsibility(search.gap), impact.accuracy_drop, impact.auc_drop]
        return [
            Trial(pattern, rows, rows / table.rows, scores, *own)
            for pattern, rows, scores, own in zip(
                patterns[part], sizes, retrained[part], np.transpose(figures).tolist(), strict=True
            )
        ]

    parts = in_parallel(judge, batches(len(patterns), 8, table.rows))
    return [trial for part in parts for trial in part]
