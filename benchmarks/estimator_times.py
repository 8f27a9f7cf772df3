"""Time estimators and retrains inside the engine, since a job always does both."""

import time

import numpy as np
import torch

from tests.support.in_process import ask, fit
from unskew_engine.influence.estimator import Estimator
from unskew_engine.tables.predicates import covers
from unskew_schemas.edits import Edit
from unskew_schemas.patterns import Predicate

BATCH = 16


def estimator_times(data, kind, patterns, estimators):
    """Milliseconds per pattern on one core, for each estimator and then for a retrain."""
    torch.set_num_threads(1)
    train, test = data.frames()
    analysis = ask(fit(train, **data.recipe(kind=kind)), test, **data.options(holdout=0))
    training = analysis.model.training
    patterns = [[Predicate(**p) for p in each] for each in patterns[:BATCH]]
    masks = np.stack([covers(each, training.table) for each in patterns])
    removed = (
        torch.tensor(training.distinct.merged(masks * training.weights)).T.float().contiguous()
    )
    estimator = Estimator.on_all_rows(analysis.model, analysis.overall)

    def fastest(work, *arguments):
        starts_and_ends = [
            (time.perf_counter(), work(*arguments), time.perf_counter()) for _ in range(3)
        ]
        return min(end - start for start, _, end in starts_and_ends) * 1000 / BATCH

    return [
        *(fastest(estimator.scores_without, removed, name) for name in estimators),
        fastest(analysis.retrainer.run, [Edit.removing(each) for each in patterns]),
    ]
