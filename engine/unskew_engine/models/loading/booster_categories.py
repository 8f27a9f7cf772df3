"""Find which inputs reach XGBoost or LightGBM as pandas categories, and in which order."""

from dataclasses import replace
from typing import Any

import numpy as np

from unskew_engine.models.frames import Input, identity
from unskew_engine.models.loading.boosters import lightgbm_fit_arguments
from unskew_engine.models.loading.readers import Reader
from unskew_engine.tables.reading.limits import MAX_CATEGORIES
from unskew_engine.tables.table import Column


def with_booster_categories(inputs: list[Input], reader: Reader) -> list[Input]:
    booster = getattr(reader.step, "_Booster", None) or getattr(reader.step, "booster_", None)
    if booster is None:
        return inputs
    if hasattr(booster, "get_categories"):
        lists = _xgboost_lists(booster)
        unordered = list(lists)
    else:
        unordered = lightgbm_fit_arguments(reader.step).get("categorical_feature", [])
        columns = [None if place is None else inputs[place].trained for place in reader.places]
        lists = _lightgbm_lists(booster, columns, unordered)
    changed = list(inputs)
    for own, categories in lists.items():
        if (place := reader.places[own]) is not None:
            plain = [each.item() if isinstance(each, np.generic) else each for each in categories]
            is_ordered = own not in unordered
            changed[place] = replace(inputs[place], categories=plain, is_ordered=is_ordered)
    return changed


def _xgboost_lists(booster: Any) -> dict[int, list[Any]]:
    if "c" not in (booster.feature_types or []):
        return {}
    stored = booster.get_categories(export_to_arrow=True).to_arrow()
    return {own: each.to_pylist() for own, (_, each) in enumerate(stored) if each}


def _lightgbm_lists(
    booster: Any, columns: list[Column | None], unordered: list[int]
) -> dict[int, list[Any]]:
    """Find the column of each of LightGBM's lists of categories.

    LightGBM keeps the lists in the order of their columns, but does not record which columns those
    are. This aligns lists with columns so that the total evidence for the matches is greatest.
    """
    if not (lists := booster.pandas_categorical):
        return {}
    seen = booster.dump_model(num_iteration=1)["feature_infos"]
    # For each count of lists that have been placed, the best sum and their columns.
    best: dict[int, tuple[float, list[int]]] = {0: (0, [])}
    for own, (name, column) in enumerate(zip(booster.feature_name(), columns, strict=False)):
        held = _held(column)
        is_coded = own in unordered or _was_coded(column, seen.get(name))
        for count, (total, chosen) in list(best.items()):
            if count < len(lists):
                known = {identity(each, column) for each in lists[count]} if column else set()
                share = len(held & known) / max(len(held), 1)
                is_category = bool(column and not column.is_numeric)
                total += share * (1 + 2 * is_coded + is_category)
                if total > best.get(count + 1, (-1, []))[0]:
                    best[count + 1] = total, [*chosen, own]
    return dict(zip(best[len(lists)][1], lists, strict=True))


def _held(column: Column | None) -> set[str | float]:
    if column is None or (column.is_numeric and len(column.distinct_numbers) > MAX_CATEGORIES):
        return set()
    return {identity(each, column) for each in column.distinct_values()}


def _was_coded(column: Column | None, seen: dict[str, Any] | None) -> bool:
    """Whether the booster was trained on codes, which shows as a range unlike the column's own."""
    if not (column and seen and column.is_numeric and len(column.distinct_numbers)):
        return False
    return not np.allclose(column.distinct_numbers[[0, -1]], [seen["min_value"], seen["max_value"]])
