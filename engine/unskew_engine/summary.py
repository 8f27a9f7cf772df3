"""Say what was found in plain words, doubts first."""

from unskew_engine.drift import doubts_about
from unskew_engine.evaluation import group_text
from unskew_engine.fairness.metrics import METRICS, PRIVILEGED, PROTECTED
from unskew_engine.fairness.question import Question
from unskew_schemas.base import Notice
from unskew_schemas.explain import Explanation
from unskew_schemas.gaps import Effect, GapResult
from unskew_schemas.suspects import Cluster

# As a share of the gap, beyond the retraining noise.
MOST_GAP_MISMATCH = 0.1


def gap_result(question: Question, finding: str, *, searched: bool = True) -> GapResult:
    doubts = _doubts(question)
    training, options = question.model.training, question.options
    warnings = [
        *doubts,
        *training.notices,
        *(notice for notice in question.model.notices() if notice not in doubts),
        *question.overall.rows.notices(training),
    ]
    if searched and not options.holdout:
        message = "Effects were measured on the rows that chose them, so they are likely too high."
        warnings.append(Notice(code="not_held_out", message=message))
    sentences = [doubt.message for doubt in doubts] + [_gap_sentence(question), finding]
    return GapResult(
        summary=" ".join(sentences),
        metric=options.metric,
        basis=options.basis,
        gap=question.gap,
        gap_interval=question.gap_interval,
        gap_exceeds_noise=question.gap_exceeds_noise,
        retraining_noise=question.retraining_noise,
        reproduction=question.model.reproduction,
        entity_column=entities.column if (entities := question.overall.rows.entities) else None,
        accuracy=question.overall.accuracy(question.overall.scores)[0],
        groups=question.groups(),
        warnings=warnings,
        provenance={"device": question.model.device.type},
    )


def explanations_summary(explanations: list[Explanation]) -> str:
    if not explanations:
        return "No pattern within the limits shrinks it."
    best = next((each for each in explanations if each.confirmed is not False), None)
    if best is None:
        return "No pattern was confirmed as a cause on held-out rows."
    return _effect_sentence(f"the rows where {best.text} ({best.support:.1%} of rows)", best)


def clusters_summary(clusters: list[Cluster]) -> str:
    if not clusters:
        return "No cluster of training rows was found whose removal would shrink it."
    worst = clusters[0]
    subject = (
        f"The most suspect cluster has {worst.rows:,} rows near {worst.text}. "
        "Clean data has dense clusters too, so check where these rows came from."
    )
    if worst.confirmed is False:
        return f"{subject} Its effect on the gap was not confirmed on held-out rows."
    return f"{subject} {_effect_sentence('them', worst)}"


def _effect_sentence(rows: str, effect: Effect) -> str:
    low, high = effect.responsibility_interval
    check = (
        f"95% interval {low:.0%} to {high:.0%}" if effect.confirmed else "not checked on new rows"
    )
    share = f"{abs(effect.responsibility):.0%}"
    outcome = (
        f"removes {share} of the gap"
        if effect.responsibility >= 0
        else f"widens the gap by {share}"
    )
    return f"Retraining without {rows} {outcome} ({check})."


def _doubts(question: Question) -> list[Notice]:
    low, high = question.gap_interval
    doubts = _reproduction_doubts(question)
    if low <= 0 <= high:
        doubts["gap_within_noise"] = "There may be no gap: its 95% interval includes zero."
    elif not question.gap_exceeds_noise:
        doubts["gap_within_noise"] = (
            "The gap may be noise: another sample of training rows could have removed it."
        )
    if question.gap < 0:
        doubts["gap_favors_protected"] = (
            "The gap favours the protected group, not the privileged one."
        )
    rows, gauge = question.overall.rows, question.overall
    decisions = (gauge.scores[:, 0] > gauge.cutoff).cpu().numpy()
    about_data = [
        each
        for each in doubts_about(rows.table, decisions, question.model.training)
        if gauge.on_decisions or each.code != "same_decision"
    ]
    return about_data + [Notice(code=code, message=text) for code, text in doubts.items()]


def _reproduction_doubts(question: Question) -> dict[str, str]:
    code = "poor_reproduction"
    doubts = {each.code: each.message for each in question.model.notices() if each.code == code}
    gap, retrained = question.gap, question.baseline.gap
    if abs(retrained - gap) > (MOST_GAP_MISMATCH + 2 * question.retraining_noise) * abs(gap) + 0.01:
        doubts.setdefault(
            code,
            f"A retrain of the uploaded model has a gap of {retrained * 100:.1f} points, not "
            f"{gap * 100:.1f}, so causes may not hold for the upload.",
        )
    return doubts


def _gap_sentence(question: Question) -> str:
    options, gauge = question.options, question.overall
    rates = {
        rate.words: rate.of(gauge.predicted, gauge.weight)[:, 0] for rate in METRICS[options.metric]
    }
    words = max(rates, key=lambda words: abs(rates[words][PRIVILEGED] - rates[words][PROTECTED]))
    privileged, protected = rates[words]
    basis = "" if gauge.on_decisions else ", by predicted probability,"
    return (
        f"The {words}{basis} is {privileged:.1%} for {group_text(PRIVILEGED, options)} and "
        f"{protected:.1%} for {group_text(PROTECTED, options)}, a gap of "
        f"{abs(question.gap) * 100:.1f} points."
    )
