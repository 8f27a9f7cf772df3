"""Each kind of job as the engine's process sees it: files in, a result and files out."""

import gc
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TypeVar

import numpy as np
from pydantic import BaseModel

from unskew_engine.audit.audit import audit
from unskew_engine.audit.decisions import logged_decisions, scope_of
from unskew_engine.audit.of_model import audit_model
from unskew_engine.evaluation import EvaluationSet
from unskew_engine.explain import explain
from unskew_engine.fairness.question import Question
from unskew_engine.history import cause_changes
from unskew_engine.models.base import Model
from unskew_engine.models.families import choose_device, describe, make_model
from unskew_engine.progress import Progress
from unskew_engine.repair.repair import repair
from unskew_engine.tables.column_types import with_missing
from unskew_engine.tables.reading import read_table
from unskew_engine.tables.table import Column, Table
from unskew_engine.training import TrainingSet
from unskew_schemas.audit import AuditOptions, AuditResult
from unskew_schemas.base import Device
from unskew_schemas.explain import CauseChanges, ExplainOptions, ExplainResult
from unskew_schemas.gaps import GapOptions, GapResult
from unskew_schemas.models import FitResult, ImportRecipe, Recipe
from unskew_schemas.repair import RepairOptions, RepairResult
from unskew_schemas.suspects import SuspectsOptions, SuspectsResult
from unskew_schemas.tables import TableProfile, TableSpec
from unskew_worker.messages import (
    INFLUENCE_FILE,
    PROFILE_FILE,
    STATE_FILE,
    TABLE_FILE,
    ModelFiles,
    Task,
)

Options = TypeVar("Options", bound=BaseModel)
# Only some jobs need these, so they are imported where they are used.
SLOW_IMPORTS = ("pandas", "sklearn.base", "skops.io", "unskew_engine.imports.imported")

# The last model stays loaded, because the next job is usually about it.
_loaded: dict[tuple[str, str], Model] = {}


def run(task: Task, progress: Progress) -> BaseModel:
    result = KINDS[task.kind](task, progress)
    if isinstance(result, GapResult):
        result.summary = " ".join([*(each.message for each in task.doubts), result.summary])
        result.warnings[:0] = task.doubts
    return result


def unload() -> None:
    _loaded.clear()
    gc.collect()


def _read(task: Task, progress: Progress) -> TableProfile:
    assert task.data
    progress(0.05, "reading")
    table, detected = read_table(task.data, TableSpec(**task.request["spec"]), task.scratch)
    table.save(task.scratch / TABLE_FILE)
    return table.profile(detected)


def _fit(task: Task, progress: Progress) -> FitResult:
    progress(0.05, "fitting")
    return describe(_model(task))


def _explain(task: Task, progress: Progress) -> ExplainResult:
    progress(0.05, "loading")
    options = _options(task, ExplainOptions)
    return _explained(task, progress, _evaluation(task), options)


def _explained(
    task: Task, progress: Progress, table: Table, options: ExplainOptions
) -> ExplainResult:
    question = _question(task, table, options)
    result = explain(question, options, progress)
    if task.previous_causes is not None:
        result.since_last_run = cause_changes(question, result, task.previous_causes)
    return result


def _repair(task: Task, progress: Progress) -> RepairResult:
    assert task.model
    progress(0.05, "loading")
    options = _options(task, RepairOptions)
    result, table = repair(_question(task, _evaluation(task), options), options, progress)
    result.plan.spec = task.model.table_spec.model_copy(update={"types": result.plan.spec.types})
    if result.steps:
        table.save(task.scratch / TABLE_FILE)
        (task.scratch / PROFILE_FILE).write_text(table.profile().model_dump_json())
    return result


def _audit(task: Task, progress: Progress) -> AuditResult:
    assert task.submitted_at and task.data_uploaded_at
    progress(0.05, "auditing")
    options, table = _options(task, AuditOptions), _evaluation(task)
    scope = scope_of(table, options, task.submitted_at, task.data_uploaded_at)
    scope = replace(scope, notices=task.doubts + scope.notices)
    if not task.model:
        return audit(table, scope, logged_decisions(table, scope.rows, options), options)
    result = audit_model(_model(task), table, scope, options, partial(_explained, task, progress))
    result.since_last_run = result.explanation.since_last_run if result.explanation else None
    # A run that proves nothing either way must not report the known causes as gone.
    if result.verdict == "pass" and task.previous_causes is not None:
        gone = [cause.text for cause in task.previous_causes]
        result.since_last_run = CauseChanges(current=[], new=[], gone=gone)
    return result


def _suspects(task: Task, progress: Progress) -> SuspectsResult:
    from unskew_engine.suspects import find_suspects

    progress(0.05, "loading")
    options = _options(task, SuspectsOptions)
    return find_suspects(_question(task, _evaluation(task), options), options, progress)


KINDS: dict[str, Callable[[Task, Progress], BaseModel]] = {
    "read": _read,
    "fit": _fit,
    "explain": _explain,
    "suspects": _suspects,
    "audit": _audit,
    "repair": _repair,
}


def _options(task: Task, kind: type[Options]) -> Options:
    return kind.model_validate(task.request, extra="ignore")


def _evaluation(task: Task) -> Table:
    assert task.data
    words = task.model.table_spec.missing if task.model else []
    return with_missing(Table.load(task.data), words)


def _question(task: Task, table: Table, options: GapOptions) -> Question:
    model = _model(task)
    evaluation = EvaluationSet.of(table, model.training, options)
    question = Question(model, evaluation, options)
    np.save(task.scratch / INFLUENCE_FILE, question.influence)
    return question


def _model(task: Task) -> Model:
    files = task.model
    assert files
    key = (files.cache_key, task.request["device"])
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = _load(files, task.request["device"])
    if not files.cached_state:
        np.savez(task.scratch / STATE_FILE, allow_pickle=False, **_loaded[key].state)
    return _loaded[key]


def _load(files: ModelFiles, asked: Device) -> Model:
    table = Table.load(files.table)
    device = choose_device(asked, table)
    state = dict(np.load(files.cached_state)) if files.cached_state else None
    if not files.upload:
        return make_model(TrainingSet.of(table, Recipe(**files.recipe)), device, state)
    from unskew_engine.imports.imported import import_model

    return import_model(files.upload, table, ImportRecipe(**files.recipe), device, state)


def warm_up(is_idle: Callable[[], bool]) -> None:
    """Compile and import ahead of the first job, for as long as none is waiting."""
    if is_idle():
        _run_toy_job()
    for module in SLOW_IMPORTS:
        if is_idle():
            import_module(module)


def _run_toy_job() -> None:
    values = np.random.default_rng(0).integers(3, size=(3, 60)).astype(np.float64)
    table = Table(Column(name, "numeric", row) for name, row in zip("xgy", values, strict=True))
    training = TrainingSet.of(table, Recipe(label="y", favorable=[1]))
    options = ExplainOptions.model_validate(
        {"privileged": [{"column": "g", "op": "=", "value": 1}], "basis": "probability", "k": 1}
    )
    model = make_model(training, choose_device("cpu", table))
    explain(Question(model, EvaluationSet.of(table, training, options), options), options)
