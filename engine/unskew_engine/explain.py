"""The `explain` job: which parts of the training data cause the gap."""

from dataclasses import replace
from typing import Any

import numpy as np

from unskew_engine.evaluation import label_rates
from unskew_engine.fairness.question import Question
from unskew_engine.options import ExplainOptions
from unskew_engine.progress import Progress, silent
from unskew_engine.results import Candidate, ExplainResult, Explanation, Retrains, Skipped, Update
from unskew_engine.search.default import default_search
from unskew_engine.search.guide import Guide
from unskew_engine.search.lattice import lattice_search
from unskew_engine.search.pool import Pool
from unskew_engine.search.tree import tree_search
from unskew_engine.search.trials import Trial, retrain_without, run_trials
from unskew_engine.search.verify import Verifier
from unskew_engine.summary import explanations_summary, gap_result
from unskew_engine.tables.predicates import covers, pattern_text
from unskew_engine.tables.table import Table
from unskew_engine.updates.best_update import Updater
from unskew_engine.updates.changes import check_explain_options, mutable_columns

MOST_TWIN_EVALUATION_ROWS = 200_000
SEARCHES = {"auto": default_search, "lattice": lattice_search, "tree": tree_search}


def explain(
    question: Question, options: ExplainOptions, progress: Progress = silent
) -> ExplainResult:
    training, twin, searched = question.model.training, question.model.twin, question
    check_explain_options(training, options)
    if twin:
        rows = question.overall.rows.sample(MOST_TWIN_EVALUATION_ROWS, options.seed)
        searched = Question(twin, rows, options)
    guide = Guide(searched, options, training)
    trials: list[Trial] = []
    skipped: list[Skipped] = []
    complete, retrains = True, None
    if options.patterns:
        trials = run_trials(question, [tuple(given.pattern) for given in options.patterns])
    elif searched.search.gap:
        pool = Pool(guide, options)
        verifier = Verifier(searched, pool, training.table)
        complete = SEARCHES[options.search](pool, verifier, progress)
        progress(0.9, "verifying")
        trials, costly = verifier.top_k()
        if twin:
            trials = _retrained_for_real(question, trials, options)
            costly = [_counted(trial, training.table) for trial in costly]
        retrains = _retrains(verifier, lists_candidates=guide.is_stand_in)
        skipped = [
            Skipped(**_described(trial), reason="accuracy_drop", accuracy_drop=trial.accuracy_drop)
            for trial in costly
        ]

    progress(0.95, "updating" if options.updates else "confirming")
    explanations = []
    for place, trial in enumerate(trials):
        if explanation := _explanation(question, guide, options, trial, place):
            explanations.append(explanation)
        else:
            skipped.append(Skipped(**_described(trial), reason="degenerate"))
    finding = explanations_summary(explanations)
    return ExplainResult(
        **dict(gap_result(question, finding, searched=options.updates or not options.patterns)),
        explanations=explanations,
        joint_responsibility=_joint_responsibility(question, explanations),
        skipped=skipped,
        search_complete=complete,
        retrains=retrains,
    )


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
        Candidate(**_described(trial), search_responsibility=trial.responsibility)
        for trial in (tried if lists_candidates else [])
    ]
    return Retrains(budget=verifier.budget, used=len(verifier.trials), candidates=candidates)


def _explanation(
    question: Question, guide: Guide, options: ExplainOptions, trial: Trial, place: int
) -> Explanation | None:
    effect = question.effect(trial.scores)
    if effect is None or not np.isfinite(trial.responsibility):
        return None
    training = question.model.training
    rows = covers(trial.pattern, training.table)
    update: Update | None = None
    if options.patterns and (changes := options.patterns[place].changes):
        update = Updater(question, guide.row_scorer, rows).given(tuple(changes))
    elif options.updates:
        update = Updater(question, guide.row_scorer, rows).best(mutable_columns(training, options))
    return Explanation(
        id=str(place + 1),
        **_described(trial),
        **dict(effect),
        interestingness=effect.responsibility / trial.support,
        search_interestingness=trial.responsibility / trial.support,
        estimate=question.estimates(rows[None], options.estimator)[0],
        label_rates=label_rates(training, rows, options),
        update=update,
    )


def _joint_responsibility(question: Question, explanations: list[Explanation]) -> float | None:
    if len(explanations) < 2:
        return explanations[0].responsibility if explanations else None
    table = question.model.training.table
    removed = np.any([covers(each.pattern, table) for each in explanations], axis=0)
    effect = question.effect(retrain_without(question, removed[None]))
    return effect.responsibility if effect else None


def _described(trial: Trial) -> dict[str, Any]:
    text = pattern_text(trial.pattern)
    return {"pattern": trial.pattern, "text": text, "rows": trial.rows, "support": trial.support}
