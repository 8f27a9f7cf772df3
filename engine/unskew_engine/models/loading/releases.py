"""Which releases of scikit-learn's files the worker reads, and on what condition."""

import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import sklearn
from sklearn.ensemble._forest import BaseForest
from sklearn.tree import BaseDecisionTree

from unskew_engine.errors import InputError

# For the worker's release, the earlier ones that it reads. `scripts/test-python` tests each pair.
READABLE_RELEASES = {"1.10": {"1.9"}}
TREE_CATEGORY_ATTRIBUTES = (
    "is_categorical_",
    "_categorical_encoder",
    "_categorical_counts",
    "_preprocessor",
)


def other_release(versions: set[str]) -> str | None:
    """Advice for the owner if a model from these versions fails, or None if they are the worker's.

    A model that another release fitted can load and then predict wrongly, so it has to be checked.
    """
    ours, advice = sklearn.__version__, None
    for theirs in sorted(versions):
        if (release := _release(theirs)) != _release(ours):
            advice = (
                f"The model was saved by scikit-learn {theirs[:40]}, and the worker has {ours}. "
                f"Fit and export it again under scikit-learn {ours}, or install the model's "
                "release on the worker."
            )
            if release not in READABLE_RELEASES.get(_release(ours), ()):
                raise InputError(advice, "file")
    return advice


@contextmanager
def blaming_release(advice: str | None) -> Iterator[None]:
    """Report a library's error as a mismatch of releases, and not as a damaged file."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if advice:
            raise InputError(advice, "file") from error
        raise


def add_new_attributes(estimator: Any) -> None:
    """Give default values to the attributes that the model's release did not have yet."""
    if isinstance(estimator, BaseDecisionTree | BaseForest) and "n_features_in_" in vars(estimator):
        for name in TREE_CATEGORY_ATTRIBUTES:
            vars(estimator).setdefault(name, None)
    for name, default in _defaults(estimator.__class__).items():
        if not hasattr(estimator, name):
            setattr(estimator, name, default)


@cache
def _defaults(kind: type) -> dict[str, Any]:
    if not kind.__module__.startswith("sklearn."):
        return {}
    parameters = inspect.signature(kind).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _release(version: str) -> str:
    return ".".join(re.findall(r"\d+", version)[:2])
