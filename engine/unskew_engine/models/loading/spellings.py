"""Find how a model spells one column's categories and its missing cells."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unskew_engine.errors import InputError, quoted
from unskew_engine.models.frames import Input, identity, is_nan
from unskew_engine.models.loading.readers import Reader
from unskew_engine.tables.reading.numbers import MISSING_KEYS
from unskew_engine.tables.table import Column


def spelled(given: Input, place: int, readers: list[Reader]) -> Input:
    """`given` has any categories that a booster knows. `place` is its position among the inputs."""
    if (column := given.trained) is None:
        return given
    steps = [(each.step, each.places.index(place)) for each in readers if place in each.places]
    encoders = [(step, at) for step, at in steps if hasattr(step, "categories_")]
    imputers = [(step, at) for step, at in steps if hasattr(step, "missing_values")]
    encoded = [_plain(each) for step, at in encoders for each in step.categories_[at]]
    # NaN is unequal to itself, so it is replaced by one object before repeats are dropped.
    known = list(dict.fromkeys(np.nan if is_nan(each) else each for each in encoded))
    known = known or list(given.categories or [])
    _require_distinct(column, known)

    markers = [_plain(step.missing_values) for step, _ in imputers]
    # The first imputer decides how missing cells are spelled, except that an imputer of NaN lets
    # None through.
    blanks = [None] if None in markers else [each for each in markers[:1] if not is_nan(each)]
    if not blanks:
        fills = [step.statistics_[at] for step, at in imputers if hasattr(step, "statistics_")]
        were_met = any(isinstance(step.categories, str) for step, _ in encoders)
        unfilled = [each for each in known if each not in fills]
        blanks = _blanks(column, unfilled, were_met=were_met, is_imputed=bool(imputers))
    if known:
        known += [each for each in markers if isinstance(each, str) and each not in known]
    if len(blanks) > 1 and column.missing.any():
        raise InputError(
            f"The model tells {len(blanks)} kinds of missing value in column "
            f"{quoted(column.name)} apart, such as None, NaN and empty text, and a dataset has "
            "only one. Give each kind a word of its own and declare the column categorical in "
            "spec.types, or make them the same and fit the model again.",
            "file",
        )
    return replace(
        given,
        categories=known or None,
        keeps_unseen=bool(encoders),
        holds_objects=any(step.categories_[at].dtype == object for step, at in encoders),
        blank=blanks[0] if len(blanks) == 1 else np.nan,
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64):
        return np.nan if np.isnat(value) else pd.Timestamp(value)
    return value.item() if isinstance(value, np.generic) else value


def _blanks(column: Column, known: list[Any], *, were_met: bool, is_imputed: bool) -> list[Any]:
    """The model's categories that the dataset holds as missing cells.

    `were_met` is false for categories that the owner listed, which no row need have had.
    """
    nulls = [each for each in known if pd.isna(each)]
    if not known or not column.missing.any():
        return nulls
    held = {identity(each, column) for each in column.distinct_values()}
    absent = [each for each in known if not pd.isna(each) and identity(each, column) not in held]
    # By default a dataset reads words such as `?` as missing only among numbers.
    missing_keys = MISSING_KEYS if were_met or column.is_numeric else {""}
    blanks = nulls + [each for each in absent if identity(each, column) in missing_keys]
    # An encoder records every value that it was fitted on. If none of them is missing, the missing
    # cells must have had a marker.
    return absent if were_met and not (is_imputed or blanks) and len(absent) == 1 else blanks


def _require_distinct(column: Column, known: list[Any]) -> None:
    """Each of the dataset's values must stand for one category of the model."""
    keys = [identity(each, column) for each in known if not pd.isna(each)]
    if not keys or not (held := {identity(each, column) for each in column.distinct_values()}):
        return
    matched = [key for key in keys if key in held]
    if len(set(matched)) < len(matched):
        raise InputError(
            f"The model tells apart categories of column {quoted(column.name)} that differ only "
            "in letter case, spaces or the spelling of a number, and a dataset holds those as "
            "one. Spell each category in one way and fit the model again.",
            "file",
        )
    if not matched and not held <= MISSING_KEYS:
        raise InputError(
            f"The model knows none of the values in column {quoted(column.name)}, which the "
            f"dataset holds as {column.type}. Register the table as the model was given it. If "
            "the values are labels, declare the column categorical in spec.types.",
            "file",
        )
