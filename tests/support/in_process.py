"""Call the engine directly, on DataFrames that go through the real file reader."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from unskew.conditions import as_predicates
from unskew.exporting import export
from unskew_engine.evaluation import EvaluationSet
from unskew_engine.explain import explain
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.fairness.question import Question
from unskew_engine.imports.imported import import_model
from unskew_engine.models.families import make_model
from unskew_engine.repair.repair import repair
from unskew_engine.suspects import find_suspects
from unskew_engine.tables.reading import read_table
from unskew_engine.training import TrainingSet
from unskew_schemas.explain import ExplainOptions
from unskew_schemas.models import ImportRecipe, Recipe
from unskew_schemas.repair import RepairOptions
from unskew_schemas.suspects import SuspectsOptions
from unskew_schemas.tables import TableSpec

RECIPE = {"label": "y", "favorable": [1]}
OPTIONS = {"privileged": as_predicates("group=a")}


def read(content, **spec):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableSpec(**spec), Path(folder))[0]


def table_of(frame, **spec):
    return read(frame.to_parquet(index=False), **spec)


def fit(train, device="cpu", **recipe):
    training = TrainingSet.of(table_of(train), Recipe(**RECIPE | recipe))
    return make_model(training, torch.device(device))


def imported(model, train, state=None, *, spec=None, **recipe):
    """`model` is a live model, a path or a file's content."""
    params = recipe.pop("params", {})
    content, params = (model, params) if isinstance(model, bytes) else export(model, params)
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "model").write_bytes(content)
        recipe = ImportRecipe(**RECIPE | recipe, params=params)
        return import_model(path, table_of(train, **spec or {}), recipe, torch.device("cpu"), state)


def decisions(model, test):
    scores = model.view(table_of(test)).scores[:, 0].numpy()
    return scores > cutoff_of(model.training.recipe.threshold)


def ask(model, test, kind=ExplainOptions, **options):
    options = kind(**OPTIONS | options)
    return Question(model, EvaluationSet.of(table_of(test), model.training, options), options)


def run_explain(model, test, **options):
    question = ask(model, test, **options)
    return explain(question, question.options)


def run_repair(model, test, **options):
    """The result and the repaired table, as a DataFrame."""
    question = ask(model, test, RepairOptions, **options)
    result, table = repair(question, question.options)
    return result, table.to_arrow().to_pandas()


def run_suspects(model, test, **options):
    question = ask(model, test, SuspectsOptions, **options)
    return find_suspects(question, question.options)
