"""Call the engine directly, on DataFrames that go through the real file reader."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from unskew.conditions import as_predicates
from unskew.exporting import bundle, export
from unskew.frames import coded_categories, to_parquet
from unskew.own_predictions import own_predictions
from unskew_engine.evaluation import EvaluationSet
from unskew_engine.explain import explain
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.fairness.question import Question
from unskew_engine.imports.imported import import_model
from unskew_engine.models.families import make_model
from unskew_engine.repair.repair import repair
from unskew_engine.suspects import find_suspects
from unskew_engine.tables.reading import read_table
from unskew_engine.tables.table import Table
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


def uploaded(frame, **spec):
    """As the client would register it."""
    spec["types"] = coded_categories(frame) | spec.get("types", {})
    return read(to_parquet(frame).getvalue(), **spec)


def fit(train, device="cpu", **recipe):
    training = TrainingSet.of(table_of(train), Recipe(**RECIPE | recipe))
    return make_model(training, torch.device(device))


def imported(model, train, state=None, *, spec=None, checked=False, **recipe):
    """`model` is a live model, a path or a file's content. `checked` sends its own predictions."""
    params = recipe.pop("params", {})
    content, params = (model, params) if isinstance(model, bytes) else export(model, params)
    recipe = RECIPE | recipe | {"params": params}
    if checked:
        content = bundle(content, own_predictions(model, train, recipe))
    table = train if isinstance(train, Table) else uploaded(train, **spec or {})
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "model").write_bytes(content)
        return import_model(path, table, ImportRecipe(**recipe), torch.device("cpu"), state)


def decisions(model, test):
    scores = model.view(uploaded(test)).scores[:, 0].numpy()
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
