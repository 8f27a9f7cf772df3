"""The non-random anchoring attack of Mehrabi, Naveed, Morstatter and Galstyan (AAAI 2021)."""

import numpy as np
import pandas as pd
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors


def encoded(features):
    numbers = features.select_dtypes("number")
    scaled = (numbers - numbers.mean()) / numbers.std().replace(0, 1)
    return pd.get_dummies(features.assign(**scaled)).to_numpy(dtype=float)


def poison(data, train, share, jitter, seed):
    """The table with injected rows shuffled in, and which rows those are.

    The most typical privileged row with an unfavourable label is copied with a favourable one,
    and the reverse for the protected group. Numbers get noise of `jitter` standard deviations.
    """
    random = np.random.default_rng(seed)
    points = encoded(train.drop(columns=data.label))
    privileged, favorable = train.eval(data.query), train[data.label] == data.favorable
    numbers = train.drop(columns=data.label).select_dtypes("number").columns
    injected = []
    for targets in (privileged & ~favorable, ~privileged & favorable):
        distances, _ = NearestNeighbors(n_neighbors=10).fit(points[targets]).kneighbors()
        anchor = train[targets].iloc[[distances.mean(axis=1).argmin()]]
        copies = anchor.loc[anchor.index.repeat(round(share * len(train) / 2))]
        noise = (
            random.normal(0, jitter, (len(copies), len(numbers))) * train[numbers].std().to_numpy()
        )
        opposite = train.loc[train[data.label] != anchor[data.label].item(), data.label].iloc[0]
        injected.append(copies.assign(**(copies[numbers] + noise), **{data.label: opposite}))
    poisoned = pd.concat([train, *injected], ignore_index=True)
    poisoned = poisoned.sample(frac=1, random_state=seed)
    return poisoned.reset_index(drop=True), (poisoned.index >= len(train))


def recall_and_precision(flagged, injected):
    hits = injected[flagged].sum()
    return hits / injected.sum(), hits / max(len(flagged), 1)


def worst_two(result):
    return [row for cluster in result.clusters[:2] for row in cluster.row_ids]


def local_outliers(poisoned, count):
    scores = LocalOutlierFactor().fit(encoded(poisoned)).negative_outlier_factor_
    return np.argsort(scores)[:count]
