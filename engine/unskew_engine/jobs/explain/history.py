"""Which causes are new, and which are gone, since a schedule's last run."""

import numpy as np

from unskew_engine.arrays import Mask
from unskew_engine.errors import InputError
from unskew_engine.search.analysis import Analysis
from unskew_engine.search.causes.confirming import confirm_causes
from unskew_engine.search.causes.finder import CauseFinder
from unskew_engine.search.causes.scan import SAME_SUBGROUP, jaccard
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Table
from unskew_schemas.explain import Cause, CauseChanges
from unskew_schemas.patterns import Described


def cause_changes(
    analysis: Analysis, causes: list[Cause], previous: list[Described]
) -> CauseChanges:
    """A known cause that the search missed is tested on its own before it is called gone."""
    table = analysis.model.training.table
    found = [Described(**dict(each)) for each in causes]
    ours, theirs = ([_rows(each, table) for each in own] for own in (found, previous))
    unmatched = [c for c, rows in zip(previous, theirs, strict=True) if not _is_among(rows, ours)]
    tested = [tuple(each.pattern) for each in unmatched if _rows(each, table).any()]
    standouts = CauseFinder(analysis).among(tested) if tested and analysis.pattern_columns else []
    remaining = [list(each.trial.pattern) for each in confirm_causes(analysis, standouts)]
    carried = [each for each in unmatched if each.pattern in remaining]
    return CauseChanges(
        current=found + carried,
        new=[c.text for c, rows in zip(found, ours, strict=True) if not _is_among(rows, theirs)],
        gone=[each.text for each in unmatched if each not in carried],
    )


def _is_among(rows: Mask, others: list[Mask]) -> bool:
    """A threshold that moves a little does not make a new cause, so rows decide and not words."""
    return any(jaccard(rows, each) > SAME_SUBGROUP for each in others)


def _rows(cause: Described, table: Table) -> Mask:
    try:
        return covers(cause.pattern, table)
    except InputError:
        # The earlier run's column is gone, or has another type.
        return np.zeros(table.rows, dtype=bool)
