"""Time estimators and retrains inside the engine, since a job always does both."""

import time

import numpy as np
import torch

from unskew_engine.models.families import make_model
from unskew_engine.tables.predicates import covers
from unskew_engine.tables.reading import read_table
from unskew_engine.training import TrainingSet
from unskew_schemas.models import Recipe
from unskew_schemas.patterns import Predicate
from unskew_schemas.tables import TableSpec

BATCH = 16


def estimator_times(data, kind, patterns, estimators):
    """Milliseconds per pattern on one core, for each estimator and then for a retrain."""
    torch.set_num_threads(1)
    train, test = (read_table(data.path(part), TableSpec()) for part in ("train", "test"))
    training = TrainingSet.of(train, Recipe(**data.recipe(kind=kind)))
    view = make_model(training, torch.device("cpu")).view(test)
    masks = np.stack([covers([Predicate(**p) for p in each], train) for each in patterns[:BATCH]])
    removed = torch.tensor(training.remaining_weights(~masks), dtype=torch.float32)

    def fastest(work, *arguments):
        starts_and_ends = [
            (time.perf_counter(), work(*arguments), time.perf_counter()) for _ in range(3)
        ]
        return min(end - start for start, _, end in starts_and_ends) * 1000 / BATCH

    return [
        *(fastest(view.estimate, removed, name) for name in estimators),
        fastest(view.retrain, masks),
    ]
