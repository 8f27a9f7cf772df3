"""Cluster training rows by their encoded features and their label."""

import warnings
from dataclasses import dataclass
from math import sqrt

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from unskew_engine.arrays import Floats, Ints, Mask
from unskew_engine.models.encoding import Encoder
from unskew_engine.tables.training import TrainingSet
from unskew_schemas.suspects import SuspectsOptions

# Far enough apart that a cluster rarely mixes labels.
LABEL_DISTANCE = 3
MAX_CLUSTERS = 500
MAX_FITTED_ROWS = 30_000
MAX_DIMENSIONS = 256
# A share of the total variance, added to each cluster's so that exact copies have finite density.
VARIANCE_FLOOR = 0.01
# In median squared distances from the centre. Normal noise in 4 or more columns stays within this
# 95% of the time.
CORE_REACH = 3


@dataclass(frozen=True)
class Group:
    """One cluster. `rows` are those of its core."""

    rows: Ints
    density: float
    favorable_share: float


def cluster(training: TrainingSet, options: SuspectsOptions) -> list[Group]:
    rows = training.distinct
    points = _points(training)
    wanted = options.clusters or min(round(2 * sqrt(training.table.rows)), MAX_CLUSTERS)
    fitted = np.random.default_rng(options.seed).permutation(rows.index)[:MAX_FITTED_ROWS]
    assigned = _assign(points, fitted, min(wanted, len(np.unique(fitted))), options)
    assigned = np.unique(assigned, return_inverse=True)[1]

    of_row = assigned[rows.index]
    order = np.argsort(of_row, kind="stable")
    floor = VARIANCE_FLOOR * float(points[fitted].var(axis=0).sum())
    clusters = []
    for members in np.split(order, np.cumsum(np.bincount(of_row))[:-1]):
        own = points[rows.index[members]]
        core = members[_is_core(own)]
        density = len(members) / (float(own.var(axis=0).sum()) + floor)
        clusters.append(Group(core, density, float(training.favorable[core].mean())))
    return clusters


def _is_core(points: Floats) -> Mask:
    """Clustering has to put every row somewhere, so real rows end up around injected ones."""
    squared = np.sum((points - np.median(points, axis=0)) ** 2, axis=1)
    is_core: Mask = squared <= CORE_REACH * np.median(squared)
    return is_core


def _points(training: TrainingSet) -> Floats:
    rows = training.distinct
    features = Encoder(rows.table, training.features, rows.weights).recipe_features(rows.table)
    # Of thousands of categories, the rare ones barely move a distance.
    largest = np.argsort(-features.power(2).sum(axis=0), kind="stable")[:MAX_DIMENSIONS]
    dense = features[:, np.sort(largest)].astype(np.float32).toarray()
    return np.column_stack([dense, np.float32(LABEL_DISTANCE) * rows.favorable])


def _assign(points: Floats, fitted: Ints, count: int, options: SuspectsOptions) -> Ints:
    method = (
        KMeans(count, max_iter=50, random_state=options.seed)
        if options.method == "kmeans"
        else GaussianMixture(
            count,
            covariance_type="spherical",
            reg_covar=0.01,
            max_iter=30,
            random_state=options.seed,
        )
    )
    # Clusters only propose rows, so those that a limit on steps leaves are good enough.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        method.fit(points[fitted])
    chunks = np.array_split(points, len(points) // MAX_FITTED_ROWS + 1)
    return np.concatenate([method.predict(chunk) for chunk in chunks])
