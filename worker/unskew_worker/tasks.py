"""Each kind of job as the engine's process sees it: files in, a result and files out."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from pydantic import BaseModel

from unskew_engine.evaluation import EvaluationSet
from unskew_engine.explain import explain
from unskew_engine.fairness.question import Question
from unskew_engine.models.base import Model
from unskew_engine.models.families import choose_device, describe, make_model
from unskew_engine.options import ExplainOptions, GapOptions, Recipe, SuspectsOptions, TableSpec
from unskew_engine.progress import Progress
from unskew_engine.results import ExplainResult, FitResult, SuspectsResult, TableProfile
from unskew_engine.tables.reading import read_table
from unskew_engine.tables.table import Column, Table
from unskew_engine.training import TrainingSet
from unskew_worker.messages import INFLUENCE_FILE, STATE_FILE, TABLE_FILE, Task

Options = TypeVar("Options", bound=GapOptions)

# The last model stays loaded, because the next job is usually about it.
_loaded: dict[tuple[str, str], Model] = {}


def run(task: Task, progress: Progress) -> BaseModel:
    return KINDS[task.kind](task, progress)


def _read(task: Task, progress: Progress) -> TableProfile:
    assert task.data
    progress(0.05, "reading")
    table = read_table(task.data, TableSpec.model_validate(task.request["spec"]))
    table.save(task.scratch / TABLE_FILE)
    return table.profile()


def _fit(task: Task, progress: Progress) -> FitResult:
    progress(0.05, "fitting")
    return describe(_model(task))


def _explain(task: Task, progress: Progress) -> ExplainResult:
    progress(0.05, "loading")
    options = _options(task, ExplainOptions)
    return explain(_question(task, options), options, progress)


def _suspects(task: Task, progress: Progress) -> SuspectsResult:
    # scikit-learn takes a second to import, which other jobs need not wait for.
    from unskew_engine.suspects import find_suspects

    progress(0.05, "loading")
    options = _options(task, SuspectsOptions)
    return find_suspects(_question(task, options), options, progress)


KINDS: dict[str, Callable[[Task, Progress], BaseModel]] = {
    "read": _read,
    "fit": _fit,
    "explain": _explain,
    "suspects": _suspects,
}


def _options(task: Task, kind: type[Options]) -> Options:
    return kind.model_validate(task.request, extra="ignore")


def _question(task: Task, options: GapOptions) -> Question:
    assert task.data
    model = _model(task)
    evaluation = EvaluationSet.of(Table.load(task.data), model.training, options)
    question = Question(model, evaluation, options)
    np.save(task.scratch / INFLUENCE_FILE, question.influence)
    return question


def _model(task: Task) -> Model:
    files = task.model
    assert files
    key = (files.cache_key, task.request["device"])
    if key not in _loaded:
        _loaded.clear()
        training = TrainingSet.of(Table.load(files.table), Recipe.model_validate(files.recipe))
        state = dict(np.load(files.cached_state)) if files.cached_state else None
        _loaded[key] = make_model(training, choose_device(task.request["device"], training), state)
    if not files.cached_state:
        np.savez(task.scratch / STATE_FILE, allow_pickle=False, **_loaded[key].state)
    return _loaded[key]


def warm_up() -> None:
    """A toy job compiles the sweep and starts the libraries ahead of the first real one."""
    values = np.random.default_rng(0).integers(3, size=(3, 60)).astype(np.float64)
    table = Table(Column(name, "numeric", row) for name, row in zip("xgy", values, strict=True))
    training = TrainingSet.of(table, Recipe(label="y", favorable=[1]))
    options = ExplainOptions.model_validate(
        {"privileged": [{"column": "g", "op": "=", "value": 1}], "basis": "probability", "k": 1}
    )
    model = make_model(training, choose_device("cpu", training))
    explain(Question(model, EvaluationSet.of(table, training, options), options), options)
