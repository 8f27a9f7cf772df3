"""Between DataFrames and the service's tables."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from unskew_engine.tables.edits import apply_edit
from unskew_engine.tables.reading.typing import typed_table
from unskew_engine.tables.table import Column
from unskew_engine.tables.values import key_of
from unskew_schemas.repair import Plan, edit_of


def coded_categories(frame: pd.DataFrame) -> dict[str, str]:
    """Numbers that pandas holds as categories, which the service would take for measurements."""
    return {
        str(name): "categorical"
        for name, dtype in frame.dtypes.items()
        if isinstance(dtype, pd.CategoricalDtype)
        and pd.api.types.is_numeric_dtype(dtype.categories)
    }


def to_parquet(frame: pd.DataFrame) -> io.BytesIO:
    pq.write_table(_as_arrow(frame), file := io.BytesIO())
    file.seek(0)
    return file


def apply_plan(plan: Plan | dict[str, Any] | Path | str, frame: pd.DataFrame) -> pd.DataFrame:
    """A repaired copy of the frame, with its index kept. This needs no server.

    `plan` is a repair's plan, the same as JSON data, or the path of a file with that JSON.
    """
    if isinstance(plan, Path | str):
        plan = Plan.model_validate_json(Path(plan).read_bytes())
    plan, repaired = Plan.model_validate(plan), frame.copy()
    if not plan.steps:
        return repaired
    own_name = {key_of(name): name for name in frame.columns}
    used = [own_name[key] for key in map(key_of, plan.spec.types) if key in own_name]
    before = typed_table(_as_arrow(frame[used] if used else frame), plan.spec)
    edited = apply_edit(before, edit_of(plan.steps))
    after, factors = edited.table, edited.factors
    for column in after:
        if column is not before[column.name]:
            name = own_name[key_of(column.name)]
            repaired[name] = _changed(frame[name], before[column.name], column)
    if weight := plan.weight_column:
        name = own_name.get(key_of(weight), weight)
        repaired[name] = repaired.get(name, 1) * factors
    return repaired.loc[factors > 0]


def _changed(own: "pd.Series[Any]", before: Column, after: Column) -> "pd.Series[Any]":
    """The column with the change applied.

    The new value is copied from a row that has it, so that it keeps the frame's own spelling and
    type.
    """
    differs = (before.values != after.values) & ~after.missing
    if after.is_numeric and pd.api.types.is_numeric_dtype(own):
        numbers: pd.Series[Any] = pd.Series(
            np.where(differs, after.values, before.values), own.index
        )
        return numbers.astype(own.dtype) if after.is_whole else numbers
    source, rows = np.arange(len(own)), np.flatnonzero(differs)
    for value in np.unique(after.values[rows]):
        source[rows[after.values[rows] == value]] = np.argmax(before.values == value)
    copied = own.iloc[source].set_axis(own.index)
    is_new = before.values[source] != after.values
    return (
        copied.astype(object).mask(differs & is_new, after.values)
        if (differs & is_new).any()
        else copied
    )


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    """Column by column, since names can repeat."""
    columns = [pa.array(_of_one_type(cells), from_pandas=True) for _, cells in frame.items()]
    return pa.table(columns, [str(name) for name in frame.columns])


def _of_one_type(cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """The service types text itself. Numbers stay numbers, so that it never has to guess."""
    if cells.dtype not in ("object", "category"):
        return cells
    if pd.api.types.infer_dtype(cells) in ("floating", "mixed-integer-float", "decimal"):
        return pd.to_numeric(cells)
    return cells.astype("string")
