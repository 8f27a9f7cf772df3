"""Which causes are new, and which are gone, since a schedule's last run."""

import numpy as np

from unskew_engine.arrays import Mask
from unskew_engine.errors import InputError
from unskew_engine.search.analysis import Analysis
from unskew_engine.search.trials import run_trials
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Table
from unskew_schemas.explain import CauseChanges, ExplainResult
from unskew_schemas.patterns import Described

# The Jaccard similarity of their rows from which two wordings are the same cause.
SAME_CAUSE = 0.5
MAX_CARRIED = 10


def cause_changes(
    analysis: Analysis, result: ExplainResult, previous: list[Described]
) -> CauseChanges:
    """A cause that has only dropped out of the top k is not gone, so it is retrained to see."""
    table = analysis.model.training.table
    found = [Described(**dict(e)) for e in result.explanations if e.confirmed is not False]
    ours, theirs = ([_rows(each, table) for each in causes] for causes in (found, previous))
    unmatched = [c for c, rows in zip(previous, theirs, strict=True) if not _is_among(rows, ours)]
    tested = [cause for cause in unmatched if _rows(cause, table).any()][:MAX_CARRIED]
    trials = run_trials(analysis, [tuple(cause.pattern) for cause in tested])
    effects = [analysis.holdout.effect(trial.scores) for trial in trials]
    carried = [
        cause
        for cause, effect in zip(tested, effects, strict=True)
        if effect and effect.responsibility_interval[0] > 0 and analysis.holdout.gap_exceeds_noise
    ]
    return CauseChanges(
        current=found + carried,
        new=[c.text for c, rows in zip(found, ours, strict=True) if not _is_among(rows, theirs)],
        gone=[cause.text for cause in unmatched if cause not in carried],
    )


def _is_among(rows: Mask, others: list[Mask]) -> bool:
    """A threshold that moves a little does not make a new cause, so rows decide and not words."""
    return any(np.sum(rows & each) > SAME_CAUSE * np.sum(rows | each) for each in others)


def _rows(cause: Described, table: Table) -> Mask:
    try:
        return covers(cause.pattern, table)
    except InputError:
        # The earlier run's column is gone, or has another type.
        return np.zeros(table.rows, dtype=bool)
