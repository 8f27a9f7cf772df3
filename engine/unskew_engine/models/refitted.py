"""A model without usable derivatives: a logistic stand-in estimates, and real refits decide."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import skops.io
import torch
from torch import Tensor

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.errors import InputError
from unskew_engine.fairness.gauge import cutoff_of
from unskew_engine.imports.skops_files import load_skops
from unskew_engine.imports.upload import first_line
from unskew_engine.models.base import PLACEBOS, RowScorer, State, nest, nested, placebo_removals
from unskew_engine.models.frames import frame_of
from unskew_engine.models.learner import Learner
from unskew_engine.models.linear import LinearModel, LinearView, logistic_stand_in
from unskew_engine.models.reproduction import compare, distance, poor_match
from unskew_engine.numerics.threads import in_parallel
from unskew_engine.tables.table import Table
from unskew_engine.training import TrainingSet
from unskew_schemas.base import Notice
from unskew_schemas.explain import Estimator
from unskew_schemas.models import Reproduction

AFFORDABLE_RETRAINS = 20
COMPARED_ROWS = 10_000
# The mean difference in probability within which the stand-in is the same model.
TWIN_DISTANCE = 0.005
# Enough to send a chaotic fit down another path, and too few to move a stable one.
JOSTLED_SHARE = 0.001
# On this many evaluation rows, the few decisions that a solver's tolerance moves do not matter.
FEWEST_ROWS_FOR_EXACT_SOLVER = 10_000


class RefittedModel:
    parameter_count = None
    affordable_retrains = AFFORDABLE_RETRAINS
    retrains_in_batches = False

    def __init__(
        self,
        training: TrainingSet,
        learner: Learner,
        device: torch.device,
        state: State | None,
        uploaded: Any = None,
    ) -> None:
        self.training = training
        self.learner = learner
        self.device = device
        self.description = learner.description
        self.takes_weights = learner.takes_weights
        self.reproduction: Reproduction | None = None
        self.import_notices: list[Notice] = []
        self._uploaded = uploaded
        self.state = state or self._fit()
        if report := self.state["reproduction"].item():
            self.reproduction = Reproduction.model_validate_json(report)

    @cached_property
    def fitted(self) -> Any:
        """The model whose gap is measured."""
        return self.baseline if self._uploaded is None else self._uploaded

    @cached_property
    def baseline(self) -> Any:
        """A retrain with nothing changed, which other retrains are compared with."""
        saved = self.state["baseline"].tobytes()
        return load_skops(saved) if saved else self._uploaded

    @cached_property
    def stand_in(self) -> LinearModel:
        return logistic_stand_in(self.training, self.device, nested("stand_in", self.state))

    @property
    def twin(self) -> LinearModel | None:
        return self.stand_in.twin or self.stand_in if self.state["has_twin"] else None

    def steered_by(self, estimator: Estimator) -> LinearModel:
        return self.stand_in.steered_by(estimator)

    def view(self, table: Table) -> "RefittedView":
        is_large = table.rows >= FEWEST_ROWS_FOR_EXACT_SOLVER
        if is_large and self.twin and self.learner.is_plain_logistic:
            return ExactlySolvedView(self, table)
        return RefittedView(self, table)

    def notices(self) -> list[Notice]:
        found = []
        if self.reproduction and self.reproduction.match == "poor":
            found.append(poor_match(self.reproduction))
        found += self.import_notices
        if not self.state["has_twin"]:
            message = (
                "Estimates and row influence come from a logistic stand-in, and can be far from "
                f"this {self.description}'s. Reported effects are real retrains."
            )
            found.append(Notice(code="stand_in", message=message))
        return found

    def refit(self, removed: Mask, luck: int = 0) -> Any:
        return self.learner.fit(self.training, self._frame, self._rows(removed), luck)

    def score(self, fitted: Any, frame: pd.DataFrame) -> Floats:
        return self.learner.scores(fitted, frame, self.training.recipe.threshold)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return frame_of(self.learner.inputs, self.training.table)

    def _rows(self, removed: Mask) -> Ints:
        return np.flatnonzero(~removed & ~self.training.table[self.training.label].missing)

    def _fit(self) -> State:
        training = self.training
        fits: list[Callable[[], Any]] = [
            lambda: self.refit(np.zeros(training.table.rows, dtype=bool)),
            lambda: logistic_stand_in(training, self.device),
        ]
        try:
            self.baseline, self.stand_in = in_parallel(lambda fit: fit(), fits)
        except (InputError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"The model's recipe fails on the training data ({first_line(error)}). Check "
                "the dataset and the parameters.",
                "params",
            ) from error

        reproduction, has_twin = None, False
        if self._uploaded is not None:
            reproduction, has_twin = self._compare_with_upload()
        if reproduction and reproduction.match == "exact":
            self.baseline = self._uploaded
        saved = b"" if self.baseline is self._uploaded else skops.io.dumps(self.baseline)
        return {
            "baseline": np.frombuffer(saved, dtype=np.uint8),
            "reproduction": np.array(reproduction.model_dump_json() if reproduction else ""),
            "has_twin": np.array(has_twin),
        } | nest("stand_in", self.stand_in.state)

    def _compare_with_upload(self) -> tuple[Reproduction, bool]:
        training, count = self.training, self.training.table.rows
        rows = np.random.default_rng(0).permutation(count)[:COMPARED_ROWS]
        frame = self._frame.take(rows)
        uploaded, retrained = in_parallel(
            lambda fitted: self.score(fitted, frame), [self._uploaded, self.baseline]
        )

        def by_luck(luck: int) -> Floats:
            order = np.random.default_rng(luck).permutation(self._rows(np.zeros(count, dtype=bool)))
            kept = order[int(np.ceil(JOSTLED_SHARE * len(order))) :]
            return self.score(self.learner.fit(training, self._frame, kept, luck), frame)

        cutoff = cutoff_of(training.recipe.threshold)
        reproduction = compare(uploaded, retrained, cutoff, lambda: in_parallel(by_luck, [1, 2]))
        logistic = self.stand_in.view(training.table.take(rows)).scores.cpu().numpy()[:, 0]
        is_logistic = self.description == "LogisticRegression"
        return reproduction, is_logistic and distance(logistic, retrained) <= TWIN_DISTANCE


class RefittedView:
    def __init__(self, model: RefittedModel, table: Table) -> None:
        self._model = model
        self._table = table
        self._frame = frame_of(model.learner.inputs, table)
        try:
            self.scores = self._scores_of(model.fitted)
        except (ValueError, TypeError) as error:
            message = f"The model cannot score these rows ({first_line(error)}). Correct them."
            raise InputError(message, "eval_dataset_id") from error

    @cached_property
    def baseline(self) -> Tensor:
        model = self._model
        return self.scores if model.baseline is model.fitted else self._scores_of(model.baseline)

    @property
    def estimated(self) -> Tensor:
        return self._stand_in.scores

    def retrain(self, removed: Mask) -> Tensor:
        return torch.cat([self._after(self._model.refit, mask) for mask in removed], dim=1)

    def reweight(self, factors: Floats) -> Tensor:
        trainings = map(self._model.training.reweighted, factors)
        return torch.cat(list(map(self.retrain_on, trainings)), dim=1)

    def retrain_on(self, training: TrainingSet) -> Tensor:
        learner = self._model.learner
        rows = np.flatnonzero(~training.table[training.label].missing)
        return self._after(learner.fit, training, frame_of(learner.inputs, training.table), rows)

    def placebos(self) -> Tensor | None:
        if self._model.twin:
            return None
        removed = placebo_removals(self._model.training, seed=0)
        return torch.cat(
            in_parallel(
                lambda place: self._after(self._model.refit, removed[place], place + 1),
                range(PLACEBOS),
            ),
            dim=1,
        )

    def estimate(self, removed: Tensor, estimator: Estimator) -> Tensor:
        return self._stand_in.estimate(removed, estimator)

    def influence(self, score_gradient: Tensor) -> RowScorer:
        return self._stand_in.influence(score_gradient)

    @cached_property
    def _stand_in(self) -> LinearView:
        return self._model.stand_in.view(self._table)

    def _scores_of(self, fitted: Any) -> Tensor:
        scores = self._model.score(fitted, self._frame)
        return torch.from_numpy(scores[:, None]).to(self._model.device)

    def _after(self, fit: Callable[..., Any], *arguments: Any) -> Tensor:
        try:
            return self._scores_of(fit(*arguments))
        except ValueError:
            # The recipe needs rows that are gone: a column's only values, say, or enough folds.
            return torch.full_like(self.scores, torch.nan)


class ExactlySolvedView(RefittedView):
    """The upload's recipe is the built-in one, so the built-in solver can run its retrains."""

    @cached_property
    def baseline(self) -> Tensor:
        return self._stand_in.scores

    def retrain(self, removed: Mask) -> Tensor:
        return self._stand_in.retrain(removed)

    def retrain_on(self, training: TrainingSet) -> Tensor:
        return self._stand_in.retrain_on(training)
