"""A scikit-learn recipe: fit it on some rows of a training set, and score other rows."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from unskew_engine.arrays import Floats, Ints
from unskew_engine.errors import InputError, first_line
from unskew_engine.models.frames import Input, frame_of
from unskew_engine.tables.table import Table
from unskew_engine.tables.training import TrainingSet

# Probabilities stay this far from 0 and 1, so that their log-odds are finite.
MIN_PROBABILITY = 1e-12
# Their `predict` takes the likelier class, so a second pass over the rows would add nothing.
PREDICT_BY_PROBABILITY = {
    *("RandomForestClassifier", "ExtraTreesClassifier", "HistGradientBoostingClassifier"),
    *("LGBMClassifier", "NativeBooster", "TorchClassifier"),
}
# liblinear, libsvm and torch each have one random generator for the whole process. Fits that ran at
# the same time would share it, and would not be repeatable.
_global_generator = threading.Lock()

# The model's owner has already seen these warnings. They would repeat for every retrain, and they
# can quote row values.
warnings.filterwarnings("ignore", module=r"(sklearn|lightgbm|xgboost)\.")


@dataclass(frozen=True, eq=False)
class SklearnLearner:
    template: Any
    inputs: list[Input]
    classes: Any
    favorable: int
    """The position of the good outcome in `classes`."""
    fit_arguments: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def description(self) -> str:
        return type(self._last_step[1]).__name__

    @cached_property
    def takes_weights(self) -> bool:
        return _takes_weights(self._last_step[1])

    def fit(
        self, training: TrainingSet, seed: int = 0, rows: Ints | None = None
    ) -> "SklearnPredictor":
        """`rows` can give a part of the labelled rows, in any order."""
        rows = np.flatnonzero(~training.table[training.label].missing) if rows is None else rows
        estimator = clone(self.template)
        for name, own in estimator.get_params().items():
            # LightGBM is repeatable without a seed, and a seed of 0 would give a different model.
            is_unseeded = own is None and self.description != "LGBMClassifier"
            if name.endswith("random_state") and (seed or is_unseeded):
                estimator.set_params(**{name: 7919 * seed})
        arguments = dict(self.fit_arguments)
        if training.recipe.weight_column or (training.weights[rows] != 1).any():
            arguments["sample_weight"] = training.weights[rows]
        prefix, frame = self._last_step[0], frame_of(self.inputs, training.table).take(rows)
        labels = self.classes[(training.favorable[rows] == bool(self.favorable)).astype(int)]
        with self.one_thread(), _global_generator if self._draws_globally else nullcontext():
            estimator.fit(frame, labels, **{prefix + k: v for k, v in arguments.items()})
        return SklearnPredictor(self, estimator, training.cutoff)

    @cached_property
    def _last_step(self) -> tuple[str, Any]:
        prefix, step = "", self.template
        while isinstance(step, Pipeline):
            prefix, step = f"{prefix}{step.steps[-1][0]}__", step.steps[-1][1]
        return prefix, step

    @cached_property
    def _draws_globally(self) -> bool:
        parts = [self.template, *self.template.get_params().values()]
        return any(
            type(part).__module__.startswith(("sklearn.svm", "unskew_engine"))
            or getattr(part, "solver", None) == "liblinear"
            for part in parts
            if isinstance(part, BaseEstimator)
        )

    @cached_property
    def _thread_pools(self) -> Any:
        return ThreadpoolController().select(user_api="openmp")

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        """Retrains run side by side, one to a core."""
        with self._thread_pools.limit(limits=1):
            yield


@dataclass(frozen=True, eq=False)
class SklearnPredictor:
    learner: SklearnLearner
    fitted: Any
    cutoff: float

    def predict(self, table: Table) -> Floats:
        """The scores lie above the cutoff exactly where the model's own decision is favourable."""
        learner, cutoff = self.learner, self.cutoff
        try:
            with learner.one_thread():
                both, chosen = predictions(self.fitted, frame_of(learner.inputs, table))
        except (ValueError, TypeError) as error:
            raise CannotScoreError(error) from error
        favorable = both[:, learner.favorable].astype(float)
        scores = logit(favorable.clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        decided = scores > cutoff if cutoff else chosen == learner.favorable
        return np.asarray(
            np.where(decided, scores.clip(min=cutoff + 1e-9), scores.clip(max=cutoff))
        )


class CannotScoreError(InputError, ValueError):
    def __init__(self, cause: Exception) -> None:
        message = f"The model cannot score these rows ({first_line(cause)}). Correct them."
        super().__init__(message, "eval_dataset_id")


def _takes_weights(estimator: Any) -> bool:
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        # These take any argument, and hand the weights to each member.
        members = [each for _, each in estimator.estimators if each != "drop"]
        final = getattr(estimator, "final_estimator", None)
        return all(map(_takes_weights, members if final is None else [*members, final]))
    return bool(has_fit_parameter(estimator, "sample_weight"))


def predictions(fitted: Any, frame: pd.DataFrame) -> tuple[Floats, Ints]:
    """The probabilities, and the position of each row's class as `predict` gives it.

    The two can disagree. A support vector machine fits its probabilities apart from its margin.
    """
    rows: Any = frame
    while isinstance(fitted, Pipeline):
        *steps, (_, fitted) = fitted.steps
        for _, step in steps:
            rows = rows if step in (None, "passthrough") else step.transform(rows)
    both = probabilities(fitted, rows)
    if type(fitted).__name__ in PREDICT_BY_PROBABILITY:
        return both, both.argmax(axis=1)
    return both, np.asarray(fitted.predict(rows) == fitted.classes_[1], dtype=np.intp)


def probabilities(fitted: Any, frame: pd.DataFrame) -> Floats:
    """A column for each class. A margin's probability is its sigmoid, as for the built-in SVM."""
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(frame))
    if hasattr(fitted, "decision_function"):
        margins = fitted.decision_function(frame)
        return np.column_stack([expit(-margins), expit(margins)])
    return np.asarray(np.equal.outer(fitted.predict(frame), fitted.classes_), dtype=float)
