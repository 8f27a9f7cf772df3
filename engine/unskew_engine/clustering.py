"""Cluster training rows by their encoded features and their label."""

import warnings
from dataclasses import dataclass
from math import sqrt

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from unskew_engine.arrays import Floats, Ints
from unskew_engine.models.encoding import Encoder
from unskew_engine.options import SuspectsOptions
from unskew_engine.training import TrainingSet

# Far enough apart that a cluster rarely mixes labels.
LABEL_DISTANCE = 3
MOST_CLUSTERS = 500
MOST_FITTED_ROWS = 30_000
MOST_DIMENSIONS = 256
# A share of the total variance, added to each cluster's so that exact copies have finite density.
VARIANCE_FLOOR = 0.01


@dataclass(frozen=True)
class Clusters:
    of_row: Ints
    density: Floats
    favorable_share: Floats


def cluster(training: TrainingSet, options: SuspectsOptions) -> Clusters:
    rows = training.distinct
    points, counts = _points(training), np.bincount(rows.index)
    wanted = options.clusters or min(round(2 * sqrt(training.table.rows)), MOST_CLUSTERS)
    fitted = np.random.default_rng(options.seed).permutation(rows.index)[:MOST_FITTED_ROWS]
    assigned = _assign(points, fitted, min(wanted, len(np.unique(fitted))), options)
    assigned = np.unique(assigned, return_inverse=True)[1]

    sizes = np.bincount(assigned, counts)

    def means(values: Floats) -> Floats:
        return np.bincount(assigned, values * counts) / sizes

    centres = np.column_stack([means(axis) for axis in points.T])
    variance = means(np.sum((points - centres[assigned]) ** 2, axis=1))
    spread = np.sum((centres - np.average(centres, axis=0, weights=sizes)) ** 2, axis=1)
    total = np.average(variance + spread, weights=sizes)
    density = sizes / (variance + VARIANCE_FLOOR * total)
    return Clusters(assigned[rows.index], density, means(rows.favorable * 1.0))


def _points(training: TrainingSet) -> Floats:
    rows = training.distinct
    features = Encoder(rows.table, training.features, rows.weights).recipe_features(rows.table)
    # Of thousands of categories, the rare ones barely move a distance.
    largest = np.argsort(-features.power(2).sum(axis=0), kind="stable")[:MOST_DIMENSIONS]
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
    chunks = np.array_split(points, len(points) // MOST_FITTED_ROWS + 1)
    return np.concatenate([method.predict(chunk) for chunk in chunks])
