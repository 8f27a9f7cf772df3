"""Load a skops file against a fixed list of types."""

import json
import re
from collections.abc import Iterator
from typing import Any

import sklearn
import skops.io
from sklearn.base import clone, is_classifier, is_regressor

from unskew_engine.errors import InputError, listing
from unskew_engine.imports.boosters import lightgbm_fit_arguments
from unskew_engine.imports.disarming import disarm, final_step, with_fixed_columns
from unskew_engine.imports.structure import check_lightgbm_text
from unskew_engine.imports.upload import Upload, not_a_classifier, open_archive, optional_library

# skops trusts all of scikit-learn, but its text vectorisers open files, its clusterers write
# caches, and its parameter searches multiply each retrain.
SKLEARN_PACKAGES = {
    *("_loss", "calibration", "compose", "decomposition", "discriminant_analysis", "dummy"),
    *("ensemble", "feature_selection", "impute", "isotonic", "kernel_approximation"),
    *("linear_model", "multiclass", "naive_bayes", "neighbors", "neural_network", "pipeline"),
    *("preprocessing", "svm", "tree"),
}
# What ordinary models hold beyond skops's own list. skops would also call a trusted type with the
# file's arguments, and a booster's constructor takes a path, so each is tied to how it may load.
TYPES_BY_LOADER = {
    "ObjectNode": (
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.impute._iterative.IterativeImputer",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.model_selection._split.KFold",
        "sklearn.model_selection._split.StratifiedKFold",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
        "unskew_engine.imports.torch_networks.TorchClassifier",
    ),
    "TreeNode": ("sklearn.tree._tree.Tree",),
    "DTypeNode": ("numpy.dtype",),
    "DictNode": ("collections.OrderedDict", "sklearn.utils._bunch.Bunch"),
    "TupleNode": ("sklearn.impute._iterative._ImputerTriplet",),
    "TypeNode": (
        "builtins.object",
        "collections.OrderedDict",
        "numpy.number",
        "numpy.integer",
        "numpy.floating",
    ),
    "PartialNode": ("functools.partial",),
    "FunctionNode": (
        "sklearn.utils.validation.check_array",
        "sklearn.feature_selection._univariate_selection.chi2",
        "sklearn.feature_selection._univariate_selection.f_classif",
    ),
}
EXTRA_TYPES = {name for names in TYPES_BY_LOADER.values() for name in names}
WRAPPER = re.compile(r"SearchCV|Threshold(Classifier|ClassifierCV)$")

Node = dict[str, Any]


def open_skops(content: bytes, params: dict[str, Any]) -> Upload:
    if params:
        raise InputError("A skops file holds its own parameters. Remove params.", "params")
    fitted = load_skops(content)
    if not hasattr(fitted, "__sklearn_tags__") or not is_classifier(fitted):
        is_regression = hasattr(fitted, "__sklearn_tags__") and is_regressor(fitted)
        raise not_a_classifier("a regression" if is_regression else f"a {type(fitted).__name__}")
    if not hasattr(fitted, "classes_"):
        raise InputError("The model has not been fitted. Fit it, then export it.", "file")
    names = getattr(fitted, "feature_names_in_", None)
    return Upload(
        fitted,
        with_fixed_columns(clone(fitted), fitted),
        None if names is None else list(map(str, names)),
        lightgbm_fit_arguments(final_step(fitted)),
    )


def load_skops(content: bytes) -> Any:
    nodes = list(_nodes(json.loads(open_archive(content).read("schema.json"))))
    _require_our_version(nodes)
    _require_allowed(content, nodes)
    for library in {_type_of(node).split(".")[0] for node in nodes} & {"lightgbm", "xgboost"}:
        optional_library(library)
    for node in nodes:
        if _type_of(node) == "lightgbm.basic.Booster":
            # LightGBM ends the process on some errors in this text, so it is checked first.
            check_lightgbm_text(json.loads(node["content"]["content"]["_handle"]["content"]))
    loaded = skops.io.loads(content, trusted=list(EXTRA_TYPES))
    disarm(loaded)
    return loaded


def _nodes(schema: Any) -> Iterator[Node]:
    waiting = [schema]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            if "__loader__" in item:
                yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


def _type_of(node: Node) -> str:
    return f"{node.get('__module__')}.{node.get('__class__')}"


def _require_our_version(nodes: list[Node]) -> None:
    """Across releases, scikit-learn's fitted models can load and then predict wrongly."""
    ours = sklearn.__version__
    for node in nodes:
        if node["__loader__"] == "DictNode" and "_sklearn_version" in node["content"]:
            theirs = str(json.loads(node["content"]["_sklearn_version"]["content"]))[:40]
            if theirs.split(".")[:2] != ours.split(".")[:2]:
                raise InputError(
                    f"The model was saved by scikit-learn {theirs}, and the worker has {ours}. "
                    f"Fit and export it again under scikit-learn {ours}.",
                    "file",
                )


def _require_allowed(content: bytes, nodes: list[Node]) -> None:
    refused = set(skops.io.get_untrusted_types(data=content)) - EXTRA_TYPES
    for node in nodes:
        name = _type_of(node)
        library, package, *_ = name.split(".")
        if name in EXTRA_TYPES:
            refused |= {name}.difference(TYPES_BY_LOADER.get(node["__loader__"], ()))
        elif library == "sklearn" and package not in SKLEARN_PACKAGES:
            refused.add(name)
    if any(name.endswith(("XGBRegressor", "LGBMRegressor")) for name in refused):
        raise not_a_classifier("a regression")
    if wrappers := [name.rpartition(".")[2] for name in refused if WRAPPER.search(name)]:
        raise InputError(
            f"The model is wrapped in {wrappers[0]}. Import its best_estimator_ or estimator_, "
            "and give any decision threshold as threshold.",
            "file",
        )
    if refused:
        raise InputError(
            f"The model holds {listing(sorted(refused))}, which Unskew does not load, because it "
            "could run code or open files. Replace that step with one of scikit-learn's, or add "
            "its output to the dataset as columns and import the rest.",
            "file",
        )
