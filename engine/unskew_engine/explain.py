"""The `explain` job: which parts of the training data cause the gap."""

from typing import Any

import numpy as np

from unskew_engine.fairness.question import Question
from unskew_engine.options import ExplainOptions
from unskew_engine.progress import Progress, silent
from unskew_engine.results import ExplainResult, Explanation, Skipped
from unskew_engine.search.default import default_search
from unskew_engine.search.guide import Guide
from unskew_engine.search.pool import Pool
from unskew_engine.search.verify import Trial, Verifier
from unskew_engine.summary import explanations_summary, gap_result
from unskew_engine.tables.predicates import covers, pattern_text

RETRAIN_BUDGET = 200
RETRAINS_PER_PLACE = 20


def explain(
    question: Question, options: ExplainOptions, progress: Progress = silent
) -> ExplainResult:
    pool = Pool(Guide(question, options), options)
    verifier = Verifier(question, pool, RETRAIN_BUDGET + RETRAINS_PER_PLACE * options.k)
    # No pattern can shrink a gap of zero.
    complete = default_search(pool, verifier, progress) if question.search.gap else True

    progress(0.9, "verifying")
    chosen, costly = verifier.top_k()
    skipped = [_skipped(verifier.trials[candidate], "accuracy_drop") for candidate in costly]
    explanations: list[Explanation] = []
    for candidate in chosen:
        trial = verifier.trials[candidate]
        if effect := question.effect(trial.scores):
            explanations.append(
                Explanation(
                    id=str(len(explanations) + 1),
                    **_described(trial),
                    **dict(effect),
                    interestingness=effect.responsibility / trial.support,
                    search_interestingness=trial.responsibility / trial.support,
                    estimate=np.nan_to_num(pool.estimate[candidate], neginf=0) * trial.support,
                )
            )
        else:
            skipped.append(_skipped(trial, "undefined_gap"))

    return ExplainResult(
        **dict(gap_result(question, explanations_summary(explanations))),
        explanations=explanations,
        joint_responsibility=_joint_responsibility(question, explanations),
        skipped=skipped,
        search_complete=complete,
    )


def _joint_responsibility(question: Question, explanations: list[Explanation]) -> float | None:
    training = question.model.training
    removed = np.zeros(training.table.rows, dtype=bool)
    for explanation in explanations:
        removed |= covers(explanation.pattern, training.table)
    if not (explanations and training.keeps_both_classes(removed)):
        return None
    effect = question.effect(question.view.retrain(removed[None]))
    return effect.responsibility if effect else None


def _described(trial: Trial) -> dict[str, Any]:
    text = pattern_text(trial.pattern)
    return {"pattern": trial.pattern, "text": text, "rows": trial.rows, "support": trial.support}


def _skipped(trial: Trial, reason: str) -> Skipped:
    details = {"reason": reason, "accuracy_drop": trial.accuracy_drop}
    return Skipped.model_validate(_described(trial) | details)
