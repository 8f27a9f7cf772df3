"""Audit a model's decisions, and explain its worst gap if it fails."""

from collections.abc import Callable

import numpy as np

from unskew_engine.audit.audit import audit, worst_check
from unskew_engine.audit.decisions import Decisions, Scope
from unskew_engine.drift import doubts_about
from unskew_engine.errors import InputError
from unskew_engine.evaluation import labelled_rows, table_notices
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.models.base import Model
from unskew_engine.tables.table import Table
from unskew_schemas.audit import AuditOptions, AuditResult
from unskew_schemas.base import Notice
from unskew_schemas.explain import ExplainOptions, ExplainResult

Explainer = Callable[[Table, ExplainOptions], ExplainResult]


def audit_model(
    model: Model, table: Table, scope: Scope, options: AuditOptions, explain: Explainer
) -> AuditResult:
    training = model.training
    typed, outcome, weights = labelled_rows(table, training, needs_label=False)
    typed, outcome, weights = typed.take(scope.rows), outcome[scope.rows], weights[scope.rows]
    scores = model.view(typed).scores.cpu().numpy()[:, 0] if typed.rows else np.zeros(0)
    poor_match = [each for each in model.notices() if each.code == "poor_reproduction"]
    favorable = scores > cutoff_of(training.recipe.threshold)
    notices = poor_match + doubts_about(typed, favorable, training)
    notices += table_notices(typed, outcome, training)
    result = audit(table, scope, Decisions(favorable, outcome, weights, notices), options)
    result.reproduction = model.reproduction

    if options.explain and (question := _worst_gap(result, options.seed)):
        try:
            result.explanation = explain(table.take(scope.rows), question)
        except InputError as error:
            message = f"The worst gap could not be explained. {error.message}"
            result.warnings.append(Notice(code="not_explained", message=message))
    return result


def _worst_gap(result: AuditResult, seed: int) -> ExplainOptions | None:
    if not (found := worst_check(result.groups, "fail")):
        return None
    group, check = found
    rival = next(each for each in result.groups if each.text == check.against)
    is_ratio = check.measure == "impact_ratio"
    if check.value is None or (check.value > 1 if is_ratio else check.value < 0):
        group, rival = rival, group
    return ExplainOptions(
        privileged=rival.pattern,
        protected=group.pattern,
        metric="statistical_parity" if check.measure == "impact_ratio" else check.measure,
        entity_column=result.entity_column or False,
        seed=seed,
    )
