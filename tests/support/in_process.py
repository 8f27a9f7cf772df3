"""Call the engine directly, on DataFrames that go through the real file reader."""

from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from unskew.conditions import as_predicates
from unskew_engine.evaluation import EvaluationSet
from unskew_engine.explain import explain
from unskew_engine.fairness.question import Question
from unskew_engine.models.families import make_model
from unskew_engine.options import ExplainOptions, Recipe, SuspectsOptions, TableSpec
from unskew_engine.suspects import find_suspects
from unskew_engine.tables.reading import read_table
from unskew_engine.training import TrainingSet

RECIPE = {"label": "y", "favorable": [1]}
OPTIONS = {"privileged": as_predicates("group=a")}


def read(content, **spec):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "file"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableSpec(**spec))


def table_of(frame, **spec):
    return read(frame.to_parquet(index=False), **spec)


def fit(train, device="cpu", **recipe):
    training = TrainingSet.of(table_of(train), Recipe(**RECIPE | recipe))
    return make_model(training, torch.device(device))


def ask(model, test, kind=ExplainOptions, **options):
    options = kind(**OPTIONS | options)
    return Question(model, EvaluationSet.of(table_of(test), model.training, options), options)


def run_explain(model, test, **options):
    question = ask(model, test, **options)
    return explain(question, question.options)


def run_suspects(model, test, **options):
    question = ask(model, test, SuspectsOptions, **options)
    return find_suspects(question, question.options)
