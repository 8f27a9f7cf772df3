"""AIF360's bias scan of a logistic model's training rows. It runs in the peers' environment."""

import json
import logging
import sys
import time

import pandas as pd
from sklearn.linear_model import LogisticRegression

logging.disable(logging.WARNING)
from aif360.detectors import bias_scan  # noqa: E402

QUANTILES = 8


def scan(path, label, favorable, features):
    """The rows of the subgroup whose labels fall furthest below the model's predictions."""
    train = pd.read_csv(path, keep_default_na=False)
    start, labels = time.perf_counter(), (train.pop(label) == favorable).astype(int)
    inputs = pd.get_dummies(train[features], dtype=float)
    inputs = (inputs - inputs.mean()) / inputs.std().clip(lower=1e-9)
    model = LogisticRegression(solver="newton-cholesky").fit(inputs, labels)
    expected = pd.Series(model.predict_proba(inputs)[:, 1]).clip(1e-6, 1 - 1e-6)
    for name in train.select_dtypes("number"):
        if train[name].nunique() > QUANTILES:
            train[name] = pd.qcut(train[name], QUANTILES, labels=False, duplicates="drop")
    subgroup, _ = bias_scan(train, labels, expected, 1, overpredicted=True, penalty=2, num_iters=3)
    rows = train.index[train[list(subgroup)].isin(subgroup).all(axis=1)]
    return {"rows": rows.tolist(), "seconds": time.perf_counter() - start}


if __name__ == "__main__":
    print(json.dumps([scan(**each) for each in json.load(sys.stdin)]))
