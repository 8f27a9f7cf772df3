"""Refuse a `repair` job that cannot work."""

from unskew_engine.errors import InputError, blaming, quoted
from unskew_engine.jobs import Inputs
from unskew_engine.metrics.evaluation import EvaluationSet
from unskew_engine.tables.changes import mutable_columns
from unskew_engine.tables.training import TrainingSet
from unskew_schemas.repair import RepairOptions


def check(options: RepairOptions, inputs: Inputs) -> None:
    if inputs.training:
        check_columns(inputs.training, options)
        EvaluationSet.of(inputs.table, inputs.training, options)


def check_columns(training: TrainingSet, options: RepairOptions) -> None:
    with blaming("pattern_columns"):
        pattern_columns(training, options)
    with blaming("mutable"):
        mutable_columns(training, options)


def pattern_columns(training: TrainingSet, options: RepairOptions) -> list[str]:
    usable = [*training.pattern_columns, training.label]
    chosen = [training.table[name].name for name in options.pattern_columns or usable]
    for name in set(chosen) - {*usable, *training.leaks}:
        raise InputError(f"Patterns cannot test {quoted(name)}: it is an id, text or the weight.")
    return list(dict.fromkeys(chosen))
