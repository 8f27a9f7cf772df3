"""Which changes are valid in a table's domain, and how they are applied. No torch here."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unskew_engine.arrays import Mask
from unskew_engine.errors import InputError, blaming, quoted
from unskew_engine.tables.predicates import covers, is_in, require_spelling, require_values
from unskew_engine.tables.table import Column, Table
from unskew_engine.tables.values import as_number, key_of
from unskew_engine.training import TrainingSet
from unskew_schemas.explain import ExplainOptions
from unskew_schemas.patterns import Change
from unskew_schemas.repair import RepairOptions


def changed(table: Table, rows: Mask, changes: Sequence[Change], domain: Table) -> Table:
    """`domain` is the whole training table, of which `table` may be a part."""
    return table.replacing(
        _changed_column(table[change.column], rows, change, domain[change.column])
        for change in changes
    )


def mutable_columns(training: TrainingSet, options: ExplainOptions | RepairOptions) -> list[Column]:
    table = training.table
    if options.mutable:
        columns = list(dict.fromkeys(_changeable(training, name) for name in options.mutable))
    else:
        defining = [
            table.find(each.column) for each in options.privileged + (options.protected or [])
        ]
        plain = (table[name] for name in training.features if name not in training.encoded)
        columns = [column for column in plain if column not in defining and column.type != "date"]
    locked = _one_hot_columns(table)
    return [column for column in columns if column not in locked]


def check_explain_options(training: TrainingSet, options: ExplainOptions) -> None:
    with blaming("mutable"):
        for name in options.mutable or []:
            _changeable(training, name)
    for place, given in enumerate(options.patterns or []):
        with blaming(f"patterns.{place}"):
            require_spelling(given.pattern, training.table)
            if not covers(given.pattern, training.table).any():
                raise InputError("No training row matches this pattern.")
            columns = [_changeable(training, change.column) for change in given.changes]
            if len(set(columns)) < len(columns):
                raise InputError("A column is changed twice. Give one change for each column.")
            for column, change in zip(columns, given.changes, strict=True):
                _require_valid(column, change, is_label=column.name == training.label)


def _changed_column(column: Column, rows: Mask, change: Change, domain: Column) -> Column:
    values = column.values.copy()
    if change.set is None:
        low, high = domain.distinct_numbers[[0, -1]]
        values[rows] = np.clip(values[rows] + change.shift, low, high)
    elif column.is_numeric:
        values[rows] = as_number(change.set)
    else:
        if key_of(change.set) not in domain.keys:
            require_values(domain, [change.set])
        values[rows] = domain.keys.index(key_of(change.set))
    return replace(column, values=values)


def _changeable(training: TrainingSet, name: str) -> Column:
    column = training.table[name]
    if column.name not in (*training.features, training.label):
        raise InputError(f"Changing {quoted(name)} has no effect: the model does not use it.")
    if column.type == "date":
        raise InputError(f"Column {quoted(name)} holds dates, which updates do not change.")
    return column


def _require_valid(column: Column, change: Change, *, is_label: bool) -> None:
    name = quoted(column.name)
    if is_label or not column.is_numeric or column.missing.all():
        if change.set is None:
            raise InputError(f"Column {name} cannot be shifted. Use 'set'.")
        require_values(column, [change.set])
        return
    number = as_number(change.set if change.set is not None else change.shift or 0)
    low, high = column.distinct_numbers[[0, -1]]
    if number is None or (change.set is not None and not low <= number <= high):
        raise InputError(f"Column {name} holds numbers from {low:g} to {high:g}. Stay within them.")
    if column.is_whole and not number.is_integer():
        raise InputError(f"Column {name} holds whole numbers, so the change must be one too.")


def _one_hot_columns(table: Table) -> list[Column]:
    """Indicators such as `housing_own` and `housing_rent`. Changing one alone makes no real row."""
    families = defaultdict(list)
    for column in table:
        if column.is_numeric and "_" in column.name and is_in(column, [0, 1]).all():
            families[column.name.rpartition("_")[0]].append(column)
    return [
        column
        for family in families.values()
        if len(family) > 1 and np.sum([each.values for each in family], axis=0).max() == 1
        for column in family
    ]
