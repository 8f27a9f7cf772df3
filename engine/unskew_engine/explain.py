"""The `explain` job: which parts of the training data cause the gap."""

import numpy as np

from unskew_engine.evaluation import label_rates
from unskew_engine.fairness.question import Question
from unskew_engine.progress import Progress, silent
from unskew_engine.search.finding import Found, Search
from unskew_engine.search.guide import Guide
from unskew_engine.search.trials import Trial, retrain_without, run_trials
from unskew_engine.summary import explanations_summary, gap_result
from unskew_engine.tables.predicates import covers
from unskew_engine.updates.best_update import Updater
from unskew_engine.updates.changes import check_explain_options, mutable_columns
from unskew_schemas.explain import ExplainOptions, ExplainResult, Explanation, Skipped, Update


def explain(
    question: Question, options: ExplainOptions, progress: Progress = silent
) -> ExplainResult:
    check_explain_options(question.model.training, options)
    search = Search(question, options)
    if options.patterns:
        found = Found(run_trials(question, [tuple(given.pattern) for given in options.patterns]))
    else:
        found = search.run(progress)

    progress(0.95, "updating" if options.updates else "confirming")
    explanations = []
    for place, trial in enumerate(found.trials):
        if explanation := _explanation(question, search.guide, options, trial, place):
            explanations.append(explanation)
        else:
            found.skipped.append(Skipped(**trial.described(), reason="degenerate"))
    finding = explanations_summary(explanations)
    return ExplainResult(
        **dict(gap_result(question, finding, searched=options.updates or not options.patterns)),
        explanations=explanations,
        joint_responsibility=_joint_responsibility(question, explanations),
        skipped=found.skipped,
        search_complete=found.complete,
        retrains=found.retrains,
    )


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
        **trial.described(),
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
