"""Run a search and verify its top k, on a twin of the model where that is far cheaper."""

from dataclasses import dataclass, field, replace

import numpy as np

from unskew_engine.fairness.question import Question
from unskew_engine.progress import Progress
from unskew_engine.search.default import default_search
from unskew_engine.search.guide import Guide
from unskew_engine.search.lattice import lattice_search
from unskew_engine.search.pool import Pool
from unskew_engine.search.tree import tree_search
from unskew_engine.search.trials import Trial, run_trials
from unskew_engine.search.verify import Verifier
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Table
from unskew_schemas.explain import Candidate, ExplainOptions, Retrains, Skipped

MOST_TWIN_EVALUATION_ROWS = 200_000
SEARCHES = {"auto": default_search, "lattice": lattice_search, "tree": tree_search}


@dataclass(frozen=True)
class Found:
    trials: list[Trial]
    skipped: list[Skipped] = field(default_factory=list)
    complete: bool = True
    retrains: Retrains | None = None


class Search:
    def __init__(self, question: Question, options: ExplainOptions) -> None:
        self._question = self._searched = question
        self._options = options
        if twin := question.model.twin:
            rows = question.overall.rows.sample(MOST_TWIN_EVALUATION_ROWS, options.seed)
            self._searched = Question(twin, rows, options)
        self.guide = Guide(
            self._searched, options, question.model.training, question.pattern_columns
        )

    def run(self, progress: Progress) -> Found:
        if not (self._searched.search.gap and self.guide.space.bins):
            return Found([])
        table, pool = self._question.model.training.table, Pool(self.guide, self._options)
        verifier = Verifier(self._searched, pool, table)
        complete = SEARCHES[self._options.search](pool, verifier, progress)
        progress(0.9, "verifying")
        chosen, costly = verifier.top_k()
        if self._searched is not self._question:
            chosen = _retrained_for_real(self._question, chosen, self._options)
            costly = [_counted(trial, table) for trial in costly]
        skipped = [
            Skipped(**trial.described(), reason="accuracy_drop", accuracy_drop=trial.accuracy_drop)
            for trial in costly
        ]
        retrains = _retrains(verifier, lists_candidates=self.guide.is_stand_in)
        return Found(chosen, skipped, complete, retrains)


def _retrained_for_real(
    question: Question, chosen: list[Trial], options: ExplainOptions
) -> list[Trial]:
    """A twin's choice and order stand, but what is reported comes from the model's own recipe."""
    real = run_trials(question, [trial.pattern for trial in chosen])
    return [
        replace(own, responsibility=ranked.responsibility / ranked.support * own.support)
        for ranked, own in zip(chosen, real, strict=True)
        if own.responsibility > 0 and own.accuracy_drop <= options.max_accuracy_drop + 1e-9
    ]


def _counted(trial: Trial, table: Table) -> Trial:
    rows = int(np.count_nonzero(covers(trial.pattern, table)))
    return replace(trial, rows=rows, support=rows / table.rows)


def _retrains(verifier: Verifier, *, lists_candidates: bool) -> Retrains:
    tried = [trial for trial in verifier.trials.values() if np.isfinite(trial.responsibility)]
    tried.sort(key=lambda trial: -trial.responsibility / trial.support)
    candidates = [
        Candidate(**trial.described(), search_responsibility=trial.responsibility)
        for trial in (tried if lists_candidates else [])
    ]
    return Retrains(budget=verifier.budget, used=len(verifier.trials), candidates=candidates)
