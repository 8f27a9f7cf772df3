"""Refuse at submission what cannot start, with the checks that the job itself will run."""

from unskew_engine.audit.decisions import logged_decisions, scope_of
from unskew_engine.audit.groups import partitions
from unskew_engine.errors import InputError, quoted, suggestion
from unskew_engine.evaluation import EvaluationSet, labelled_rows
from unskew_engine.repair.plans import check_repair_options
from unskew_engine.tables.column_types import with_missing
from unskew_engine.tables.storage import loaded_bytes
from unskew_engine.tables.table import Table
from unskew_engine.tables.values import key_of
from unskew_engine.training import TrainingSet
from unskew_engine.updates.changes import check_explain_options
from unskew_schemas.audit import AuditOptions
from unskew_schemas.base import Device
from unskew_schemas.explain import ExplainOptions
from unskew_schemas.gaps import GapOptions
from unskew_schemas.models import ImportRecipe, Recipe
from unskew_schemas.repair import RepairOptions
from unskew_schemas.tables import TableProfile
from unskew_store.dispatch import is_watched
from unskew_store.records import Dataset, Model, now
from unskew_store.store import Store

# Of a larger table only the column names are checked here, so that the answer stays quick.
MOST_CELLS_CHECKED, MAX_BYTES_CHECKED = 10_000_000, 200_000_000


def check_device(store: Store, device: Device) -> None:
    if device == "cuda":
        with store.transaction() as session:
            if not is_watched(session, "gpu"):
                message = 'No GPU worker is running. Start `unskew worker --gpu`, or use "auto".'
                raise InputError(message, "device")


def check_recipe(store: Store, train: Dataset, recipe: Recipe) -> TrainingSet | None:
    _check_names(train, "label", [recipe.label])
    _check_names(train, "features", recipe.features or [])
    _check_names(train, "weight_column", [recipe.weight_column] if recipe.weight_column else [])
    table = _load_if_small(store, train)
    return TrainingSet.of(table, recipe) if table else None


def check_question(
    store: Store, train: Dataset, model: Model, evaluation: Dataset, options: GapOptions
) -> None:
    _check_names(evaluation, "privileged", [each.column for each in options.privileged])
    _check_names(evaluation, "protected", [each.column for each in options.protected or []])
    training = _training_set(store, train, model)
    if training and isinstance(options, ExplainOptions):
        check_explain_options(training, options)
    if training and isinstance(options, RepairOptions):
        check_repair_options(training, options)
    if training and (table := _load_if_small(store, evaluation, like=train)):
        EvaluationSet.of(table, training, options)


def check_audit(
    store: Store, train: Dataset | None, model: Model | None, data: Dataset, options: AuditOptions
) -> None:
    _check_names(data, "sensitive", [each.column for each in options.sensitive])
    _check_names(data, "entity_column", [options.entity_column] if options.entity_column else [])
    if not (table := _load_if_small(store, data, like=train)):
        return
    partitions(table, options)
    scope = scope_of(table, options, now(), data.created_at)
    if not (train and model):
        logged_decisions(table, scope.rows, options)
    elif training := _training_set(store, train, model):
        labelled_rows(table, training, needs_label=False)


def _training_set(store: Store, train: Dataset, model: Model) -> TrainingSet | None:
    if not model.sha256:
        return check_recipe(store, train, Recipe(**model.recipe))
    # Only the job that opens the file learns which columns an imported model reads.
    if not model.fit:
        return None
    recipe = ImportRecipe(**model.recipe).of_stand_in(features=model.fit["features"])
    return check_recipe(store, train, recipe)


def _check_names(dataset: Dataset, field: str, wanted: list[str]) -> None:
    if not dataset.profile:
        return
    names = [column.name for column in TableProfile(**dataset.profile).columns]
    keys = set(map(key_of, names))
    for name in wanted:
        if key_of(name) not in keys:
            raise InputError(f"There is no column {quoted(name)}. {suggestion(name, names)}", field)


def _load_if_small(store: Store, dataset: Dataset, like: Dataset | None = None) -> Table | None:
    profile = dataset.profile
    if profile and profile["rows"] * len(profile["columns"]) <= MOST_CELLS_CHECKED:
        with store.blobs.reading("tables", dataset.id) as path:
            if loaded_bytes(path) <= MAX_BYTES_CHECKED:
                return with_missing(Table.load(path), like.spec.get("missing", []) if like else [])
    return None
