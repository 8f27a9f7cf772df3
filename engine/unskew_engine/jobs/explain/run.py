"""Search for patterns, and confirm their effects on the held-out rows."""

import numpy as np

from unskew_engine.jobs import Inputs, Outputs
from unskew_engine.jobs.explain.check import check_patterns
from unskew_engine.jobs.explain.history import cause_changes
from unskew_engine.jobs.summary import effect_sentence, gap_result
from unskew_engine.metrics.evaluation import EvaluationSet, label_rates
from unskew_engine.models.model import Model
from unskew_engine.progress import Progress
from unskew_engine.search.analysis import Analysis
from unskew_engine.search.finding import Found, Search
from unskew_engine.search.pattern_estimator import PatternEstimator
from unskew_engine.search.trials import Trial, run_trials
from unskew_engine.search.updates import Updater
from unskew_engine.tables.changes import mutable_columns
from unskew_engine.tables.predicates import covers
from unskew_schemas.edits import Edit
from unskew_schemas.explain import ExplainOptions, ExplainResult, Explanation, Skipped, Update


def run(options: ExplainOptions, inputs: Inputs, model: Model, progress: Progress) -> Outputs:
    check_patterns(model.training, options)
    analysis = Analysis(model, EvaluationSet.of(inputs.table, model.training, options), options)
    search = Search(analysis, options)
    if options.patterns:
        found = Found(run_trials(analysis, [tuple(given.pattern) for given in options.patterns]))
    else:
        found = search.run(progress)

    progress(0.95, "updating" if options.updates else "confirming")
    explanations = []
    for place, trial in enumerate(found.trials):
        if explanation := _explanation(analysis, search.estimator, options, trial, place):
            explanations.append(explanation)
        else:
            found.skipped.append(Skipped(**trial.described(), reason="degenerate"))
    finding = _summary(explanations)
    result = ExplainResult(
        **dict(
            gap_result(analysis, inputs, finding, searched=options.updates or not options.patterns)
        ),
        explanations=explanations,
        joint_responsibility=_joint_responsibility(analysis, explanations),
        skipped=found.skipped,
        search_complete=found.complete,
        retrains=found.retrains,
    )
    if inputs.previous_causes is not None:
        result.since_last_run = cause_changes(analysis, result, inputs.previous_causes)
    return Outputs(result, analysis.influence)


def _explanation(
    analysis: Analysis,
    estimator: PatternEstimator,
    options: ExplainOptions,
    trial: Trial,
    place: int,
) -> Explanation | None:
    effect = analysis.holdout.effect(trial.scores)
    if effect is None or not np.isfinite(trial.responsibility):
        return None
    training = analysis.model.training
    rows = covers(trial.pattern, training.table)
    update: Update | None = None
    if options.patterns and (changes := options.patterns[place].changes):
        update = Updater(analysis, estimator.influence, trial.pattern).given(tuple(changes))
    elif options.updates:
        update = Updater(analysis, estimator.influence, trial.pattern).best(
            mutable_columns(training, options)
        )
    return Explanation(
        id=str(place + 1),
        **trial.described(),
        **dict(effect),
        interestingness=effect.responsibility / trial.support,
        search_interestingness=trial.responsibility / trial.support,
        estimate=analysis.estimates(rows[None], options.estimator)[0],
        label_rates=label_rates(training, rows, options),
        update=update,
    )


def _joint_responsibility(analysis: Analysis, explanations: list[Explanation]) -> float | None:
    if len(explanations) < 2:
        return explanations[0].responsibility if explanations else None
    [scores] = analysis.retrainer.run([Edit.removing(*(each.pattern for each in explanations))])
    effect = analysis.holdout.effect(scores)
    return effect.responsibility if effect else None


def _summary(explanations: list[Explanation]) -> str:
    if not explanations:
        return "No pattern within the limits shrinks it."
    best = next((each for each in explanations if each.confirmed is not False), None)
    if best is None:
        return "No pattern was confirmed as a cause on held-out rows."
    return effect_sentence(f"the rows where {best.text} ({best.support:.1%} of rows)", best)
