"""Find which columns of a dataset an uploaded model reads, and how it spells their values."""

import re
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline

from unskew_engine.errors import InputError, blaming, listing, quoted, suggestion
from unskew_engine.imports.boosters import lightgbm_fit_arguments
from unskew_engine.imports.disarming import final_step
from unskew_engine.imports.upload import Upload
from unskew_engine.models.frames import Input, holds_words
from unskew_engine.tables.table import Column, Table
from unskew_engine.training import TrainingSet

Categories = dict[int, list[Any]]
"""For an input's position, the categories that the model was trained on."""
COMPARED_ROWS = 5000


def model_inputs(upload: Upload, training: TrainingSet) -> list[Input]:
    """`training` has the user's `features`, or else every usable column."""
    width, names = upload.fitted.n_features_in_, upload.names
    unused = _dropped(upload.fitted)
    with blaming("features"):
        columns = _columns(training, names, width, unused)
    encoded = _encoder_categories(upload.fitted, list(range(width)))
    native = _booster_categories(upload, columns)
    return [
        Input(
            name=names[place] if names else None,
            trained=column,
            categories=encoded.get(place) or native.get(place),
            keeps_unseen=place in encoded,
        )
        for place, column in enumerate(columns)
    ]


def encoded_columns(training: TrainingSet) -> list[str]:
    """Features that only restate a readable column: its indicators, codes or scaled values."""
    table = training.table.take(slice(None, None, training.table.rows // COMPARED_ROWS + 1))
    sources = [table[name] for name in training.readable if name not in training.features]
    return [
        name
        for name in training.features
        if table[name].is_numeric and any(_restates(table[name], each) for each in sources)
    ]


def _restates(feature: Column, source: Column) -> bool:
    known = ~(feature.missing | source.missing)
    order = np.argsort(source.values[known], kind="stable")
    rises, steps = np.diff(source.values[known][order]) > 0, np.diff(feature.values[known][order])
    if steps[~rises].any() or len(steps) == 0:
        return False
    is_indicator = len(feature.distinct_numbers) <= 2 and rises.mean() < 0.5
    return bool(is_indicator or (steps[rises] > 0).all())


def _columns(
    training: TrainingSet, names: list[str] | None, width: int, unused: set[int]
) -> list[Column | None]:
    """None for an input that the model takes and drops."""
    table, given = training.table, training.recipe.features
    if names:
        found = [_find(table, name) for name in names]
        absent = [n for place, n in enumerate(names) if not found[place] and place not in unused]
        if not absent:
            return [None if place in unused else column for place, column in enumerate(found)]
        if not given:
            raise InputError(
                f"The model reads {listing(absent)}, which the training data lacks. "
                f"{suggestion(absent[0], table.names)} Register the table that the model was "
                f"trained on, or list its {width} input columns in order in features."
            )
    if len(training.features) != width:
        source = "features lists" if given else "the training data has"
        raise InputError(
            f"The model takes {width} inputs, and {source} {len(training.features)}. List the "
            "model's input columns in order in features."
        )
    return [table[name] for name in training.features]


def _find(table: Table, name: str) -> Column | None:
    """LightGBM stores a name's spaces as underscores."""
    respelt = (column for column in table if re.sub(r"\s", "_", column.name) == name)
    return table.find(name) or next(respelt, None)


def _steps(model: Any) -> list[Any]:
    if not isinstance(model, Pipeline):
        return [model]
    return [each for _, step in model.steps for each in _steps(step)]


def _dropped(model: Any) -> set[int]:
    first = _steps(model)[0]
    if not isinstance(first, ColumnTransformer):
        return set()
    used = [places for step, places in _branches(first) if step != "drop"]
    return set(range(first.n_features_in_)).difference(*used)


def _branches(transformer: ColumnTransformer) -> list[tuple[Any, list[int]]]:
    places = transformer._transformer_to_input_indices
    return [(step, places[name]) for name, step, _ in transformer.transformers_]


def _encoder_categories(model: Any, places: list[int]) -> Categories:
    """Follow the inputs through the steps, for as long as each keeps its position."""
    for step in _steps(model):
        # Histogram boosting encodes categories with a transformer of its own.
        step = getattr(step, "_preprocessor", None) or step
        if isinstance(step, ColumnTransformer) and step.n_features_in_ == len(places):
            return {
                place: categories
                for branch, chosen in _branches(step)
                for place, categories in _encoder_categories(
                    branch, [places[each] for each in chosen]
                ).items()
            }
        if hasattr(step, "categories_"):
            return {p: each.tolist() for p, each in zip(places, step.categories_, strict=False)}
        if not type(step).__name__.endswith("Imputer"):
            break
    return {}


def _booster_categories(upload: Upload, columns: list[Column | None]) -> Categories:
    """Those of pandas category columns that reach XGBoost or LightGBM as they are."""
    model = final_step(upload.fitted)
    booster = getattr(model, "_Booster", None) or getattr(model, "booster_", None)
    if booster is None:
        return {}
    is_xgboost = hasattr(booster, "get_categories")
    own_names = booster.feature_names if is_xgboost else booster.feature_name()
    if model is upload.fitted:
        places = list(range(len(columns)))
    else:
        place_of = {re.sub(r"\s", "_", name): at for at, name in enumerate(upload.names or [])}
        bare = [re.sub(r"\s", "_", name).split("__", 1)[-1] for name in own_names or []]
        places = [place_of.get(name, -1) for name in bare]

    if is_xgboost:
        if "c" not in (booster.feature_types or []):
            return {}
        stored = booster.get_categories(export_to_arrow=True).to_arrow()
        return {p: each.to_pylist() for p, (_, each) in zip(places, stored, strict=False) if each}
    lists = booster.pandas_categorical or []
    declared = lightgbm_fit_arguments(model).get("categorical_feature", [])
    words = [p for p in places if p >= 0 and (column := columns[p]) and holds_words(column)]
    either = [p for own, p in enumerate(places) if own in declared or p in words]
    for chosen in (either, words):
        if len(chosen) == len(lists):
            return dict(zip(chosen, lists, strict=True))
    return {}


def require_numbers(upload: Upload, inputs: list[Input]) -> None:
    if isinstance(upload.fitted, Pipeline) or hasattr(upload.fitted, "estimator"):
        return
    for each in inputs:
        if each.trained and holds_words(each.trained) and not each.categories:
            raise InputError(
                f"Column {quoted(each.trained.name)} holds words, and this model file has no "
                "encoder for them. Import the whole Pipeline, or add the encoded columns to the "
                "dataset and list them in order in features.",
                "features",
            )
