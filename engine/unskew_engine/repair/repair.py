"""Make a plan on the search rows, and report it step by step on the held-out rows."""

import numpy as np
from torch import Tensor

from unskew_engine.arrays import Floats
from unskew_engine.errors import InputError
from unskew_engine.evaluation import GROUP_FIELDS
from unskew_engine.fairness.metrics import METRICS, PRIVILEGED, PROTECTED, RATES, Rate, largest
from unskew_engine.fairness.question import Question
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.progress import Progress, silent
from unskew_engine.repair.planner import Planner
from unskew_engine.repair.plans import apply_steps, check_repair_options, plan_of, repaired_table
from unskew_engine.summary import gap_result
from unskew_engine.tables.table import Table
from unskew_schemas.base import Notice
from unskew_schemas.repair import RepairOptions, RepairResult, RepairStep, Standing


def repair(
    question: Question, options: RepairOptions, progress: Progress = silent
) -> tuple[RepairResult, Table]:
    training = question.model.training
    check_repair_options(training, options)
    planner = Planner(question, options)
    outcome = planner.plan(progress)

    progress(0.9, "confirming")
    steps = outcome.steps
    scores = in_parallel(planner.real.scores_after, [steps[:n] for n in range(len(steps) + 1)])
    before, *after = standings = [_standing(question, each) for each in scores]
    last = standings[-1]
    if before.gap is None or last.gap is None:
        raise InputError(
            "After the plan the held-out rows have no gap to measure. Add rows.", "holdout"
        )
    touched = apply_steps(training.table, steps)[2]
    gap_after, (low, high) = question.gap_after(scores[-1])
    effect = question.effect(scores[-1]) if steps else None
    plan = plan_of(training, steps)
    result = RepairResult(
        **dict(gap_result(question, "", searched=bool(steps))),
        target_gap=options.target_gap,
        target_reached=abs(gap_after) <= options.target_gap,
        gap_after=gap_after,
        gap_after_interval=(low, high),
        confirmed=bool(effect and effect.confirmed) if options.holdout else None,
        measured=question.measured(scores[-1]),
        before=before,
        steps=[
            RepairStep(
                **dict(step),
                text=str(step),
                rows=rows.sum(),
                support=rows.mean(),
                is_cause=planner.is_cause(step),
                after=standing,
            )
            for step, rows, standing in zip(steps, touched, after, strict=True)
        ],
        rows_touched=np.any(touched, axis=0).sum(),
        plan=plan,
        weight_column=plan.weight_column,
    )
    notices = _notices(result, options, not planner.goal.shortfall(outcome))
    doubts = [
        each.message
        for each in notices
        if each.code in ("target_not_reached", "not_confirmed", "over_budget")
    ]
    result.summary += " ".join([_finding(result), *doubts])
    result.warnings += notices
    return result, repaired_table(training.table, plan)


def _standing(question: Question, scores: Tensor) -> Standing:
    """Figures on all rows plus their change on the held-out rows, as `gap_after` is."""
    overall, checked, scores = question.overall, question.checked, question.on_checked_rows(scores)
    after = checked.totals(checked.predictions(scores))

    def moved(rate: Rate) -> Floats:
        change = rate.of(after, checked.weight) - rate.of(checked.predicted, checked.weight)
        return rate.of(overall.predicted, overall.weight) + change

    def defined(value: float) -> float | None:
        return float(value) if np.isfinite(value) else None

    rates = {rate: moved(rate) for rate in RATES}
    gaps = {
        metric: defined(
            largest(np.stack([rates[r][PRIVILEGED] - rates[r][PROTECTED] for r in own]))[0]
        )
        for metric, own in METRICS.items()
    }
    change = checked.accuracy(scores) - checked.accuracy(checked.scores)
    return Standing(
        gap=gaps[overall.metric],
        accuracy=np.clip(overall.accuracy(overall.scores) + change, 0, 1)[0],
        rates={
            name: {rate.name: defined(each[group, 0].clip(0, 1)) for rate, each in rates.items()}
            for group, name in GROUP_FIELDS.items()
        },
        gaps=gaps,
    )


def _finding(result: RepairResult) -> str:
    target = f"the target of {result.target_gap * 100:g} points"
    if not result.steps:
        if result.target_reached:
            return f"That is within {target}, so there is nothing to repair."
        return f"No plan within the limits was found that brings it closer to {target}."
    low, high = (100 * end for end in result.gap_after_interval)
    count, before, after = len(result.steps), result.before, result.steps[-1].after
    verdict = (
        f"The plan meets {target}"
        if result.target_reached
        else f"The best plan found does not reach {target}"
    )
    return (
        f"{verdict}. After {count} step{'s' * (count > 1)} on {result.rows_touched:,} rows, the "
        f"gap is {result.gap_after * 100:z.1f} points (95% interval {low:z.1f} to {high:z.1f}), "
        f"and accuracy goes from {before.accuracy:.1%} to {after.accuracy:.1%}."
    )


def _notices(result: RepairResult, options: RepairOptions, was_met_in_search: bool) -> list[Notice]:
    measured, widest = result.measured, max(map(abs, result.gap_after_interval))
    drop = measured.accuracy_before - measured.accuracy_after
    last = result.steps[-1].after if result.steps else result.before
    gains = [
        (last.rates[name]["favorable_rate"] or 0) - (own["favorable_rate"] or 0)
        for name, own in result.before.rates.items()
    ]
    messages = {
        "target_not_reached": not result.target_reached
        and (
            "The plan met the target only on the rows that chose it. Set a lower target."
            if was_met_in_search
            else "To get further, allow a larger max_accuracy_drop, or more steps, rows or actions."
        ),
        "target_uncertain": result.target_reached
        and widest > options.target_gap
        and f"The true gap may be as large as {widest * 100:.1f} points. For a safety margin, set "
        "a lower target.",
        "not_confirmed": result.steps
        and result.confirmed is False
        and "The held-out rows do not confirm that the plan shrinks the gap.",
        "over_budget": drop > options.max_accuracy_drop
        and f"On the held-out rows the plan costs {drop * 100:.1f} points of accuracy, which is "
        "over the budget that it kept on the other rows.",
        "levelling_down": min(gains) < -0.01
        and max(gains) < -min(gains) / 4
        and "The gap closes mostly because one group gets fewer favourable decisions.",
    }
    return [Notice(code=code, message=text) for code, text in messages.items() if text]
