"""The best that public libraries offer: pyDVL row scores, pysubgroup search, scikit-learn retrains.

pyDVL needs numpy 1, so `speed.py` runs this file in an environment of its own. It reads a request
as JSON on standard input and prints its times and its best verified interestingness.
Imports and reading files are not timed.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
import pysubgroup
import torch
from pydvl.influence.torch import DirectInfluence
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from torch.utils.data import DataLoader, TensorDataset

MIN_SUPPORT, MAX_SUPPORT, MAX_OVERLAP, TOP_K = 0.05, 0.30, 0.20, 5


def fit(features, labels):
    encoder = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(encoder, LogisticRegression(max_iter=1000)).fit(features, labels)


def gap(pipeline, features, privileged):
    decisions = pipeline.predict(features)
    return decisions[privileged].mean() - decisions[~privileged].mean()


def row_scores(pipeline, train, labels, test, privileged):
    """First-order change in the gap when each training row is removed."""
    x, test_x = (torch.tensor(pipeline[0].transform(f), dtype=torch.float32) for f in (train, test))
    y = torch.tensor(labels, dtype=torch.float32)[:, None]
    layer = torch.nn.Linear(x.shape[1], 1)
    layer.weight.data = torch.tensor(pipeline[1].coef_, dtype=torch.float32)
    layer.bias.data = torch.tensor(pipeline[1].intercept_, dtype=torch.float32)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    influence = DirectInfluence(layer, loss, regularization=1 / len(x))
    influence.fit(DataLoader(TensorDataset(x, y), batch_size=4096))
    smooth = torch.sigmoid(layer(test_x) / 0.25)
    smooth_gap = smooth[privileged].mean() - smooth[~privileged].mean()
    gradient = torch.autograd.grad(smooth_gap, list(layer.parameters()))
    gradient = torch.cat([part.ravel() for part in gradient])[None]
    factors = influence.influence_factors(x, y)
    return (factors @ gradient.T).detach().numpy()[:, 0] / len(x)


class MeanScoreWithinSupport(pysubgroup.StandardQFNumeric):
    """Interestingness. Beam search needs patterns above the support limit as stepping stones."""

    def __init__(self, rows):
        super().__init__(a=0)
        self.rows = rows

    def evaluate(self, subgroup, target, data, statistics=None):
        statistics = self.ensure_statistics(subgroup, target, data, statistics)
        if statistics.size_sg < MIN_SUPPORT * self.rows:
            return -np.inf
        return statistics.mean


def subgroups(train, scores):
    # pysubgroup compares integer codes about ten times faster than strings.
    words = train.select_dtypes(exclude="number")
    codes = words.apply(lambda column: column.astype("category").cat.codes)
    data = train.assign(**codes, row_score=scores)
    selectors = [
        pysubgroup.EqualitySelector(name, code) for name in codes for code in codes[name].unique()
    ]
    numbers = train.drop(columns=words.columns)
    selectors += pysubgroup.create_selectors(numbers, nbins=8, intervals_only=False)
    selectors = [each for each in selectors if each.covers(data).mean() >= MIN_SUPPORT]
    task = pysubgroup.SubgroupDiscoveryTask(
        data,
        pysubgroup.NumericTarget("row_score"),
        selectors,
        result_set_size=100,
        depth=4,
        qf=MeanScoreWithinSupport(len(data)),
    )
    results = pysubgroup.BeamSearch(beam_width=100).execute(task).results
    return [found[1].covers(data) for found in results]


def explain(train, labels, test, privileged):
    pipeline = fit(train, labels)
    before = gap(pipeline, test, privileged)
    scores = -np.sign(before) * row_scores(pipeline, train, labels, test, privileged)
    taken, found = [], []
    for rows in subgroups(train, scores):
        overlaps = any((rows & other).sum() > MAX_OVERLAP * rows.sum() for other in taken)
        if overlaps or rows.mean() > MAX_SUPPORT or len(taken) == TOP_K:
            continue
        taken.append(rows)
        after = gap(fit(train[~rows], labels[~rows]), test, privileged)
        found.append((1 - abs(after / before)) / rows.mean())
    return max(found, default=0)


def main():
    request = json.load(sys.stdin)
    train, test = (pd.read_csv(request[part]) for part in ("train", "test"))
    labels = train.pop(request["label"]).isin(request["favorable"]).to_numpy()
    privileged = test.eval(request["privileged"]).to_numpy(copy=True)
    seconds = []
    for _ in range(request["repeats"]):
        start = time.perf_counter()
        best = explain(train, labels, test[train.columns], privileged)
        seconds.append(time.perf_counter() - start)
    print(json.dumps({"seconds": seconds, "interestingness": best}))


if __name__ == "__main__":
    main()
