"""Apply a plan's steps to a table. The job and the client both use this, so no torch here."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from unskew_engine.arrays import Floats, Mask
from unskew_engine.errors import InputError, blaming, quoted
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.table import Column, Table
from unskew_engine.training import TrainingSet
from unskew_engine.updates.changes import changed, mutable_columns
from unskew_schemas.repair import Plan, RepairOptions, Step
from unskew_schemas.tables import TableSpec

NEW_WEIGHTS = "sample_weight"


def apply_steps(original: Table, steps: Sequence[Step]) -> tuple[Table, Floats, list[Mask]]:
    """The changed values, each row's factor (0 if it is removed), and each step's rows."""
    table, factors, touched = original, np.ones(original.rows), []
    for step in steps:
        touched.append(rows := covers(step.pattern, table) & (factors > 0))
        if step.changes:
            table = changed(table, rows, step.changes, original)
        else:
            factors[rows] *= step.factor or 0
    return table, factors, touched


def repaired_training(training: TrainingSet, steps: Sequence[Step]) -> TrainingSet:
    table, factors, _ = apply_steps(training.table, steps)
    return training.with_table(table).reweighted(factors)


def plan_of(training: TrainingSet, steps: Sequence[Step]) -> Plan:
    table, own = training.table, training.recipe.weight_column
    weight = table[own].name if own else None
    if not weight and any(step.factor for step in steps):
        names = (f"{NEW_WEIGHTS}_{number}" if number > 1 else NEW_WEIGHTS for number in count(1))
        weight = next(name for name in names if not table.find(name))
    named = [table[each.column] for step in steps for each in (*step.pattern, *step.changes)]  # type: ignore[attr-defined]
    spec = TableSpec(types={column.name: column.type for column in named})
    return Plan(steps=list(steps), weight_column=weight, spec=spec)


def repaired_table(original: Table, plan: Plan) -> Table:
    table, factors, _ = apply_steps(original, plan.steps)
    if name := plan.weight_column:
        weights = own.values * factors if (own := table.find(name)) else factors
        table = table.replacing([Column(name, "numeric", weights)])
    return table.take(factors > 0)


def pattern_columns(training: TrainingSet, options: RepairOptions) -> list[str]:
    usable = [*training.pattern_columns, training.label]
    chosen = [training.table[name].name for name in options.pattern_columns or usable]
    for name in set(chosen) - {*usable, *training.leaks}:
        raise InputError(f"Patterns cannot test {quoted(name)}: it is an id, text or the weight.")
    return list(dict.fromkeys(chosen))


def check_repair_options(training: TrainingSet, options: RepairOptions) -> None:
    with blaming("pattern_columns"):
        pattern_columns(training, options)
    with blaming("mutable"):
        mutable_columns(training, options)
