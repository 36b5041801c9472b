"""Nyström features of a Gaussian kernel."""

import numpy as np

from ..arrays import Array
from .maps import Nystrom, Standardised, gaussian, squared_distances

EXACT_ROWS = 400
NEIGHBOURS = 5  # an anchor is the centre of this many patients, so it is no one's record
SAMPLE = 2000  # rows that place the anchors and weigh the covariates


def plain_kernel(x: Array, anchors: int | None, standardize: bool) -> Nystrom:
    """The paper's kernel, exp(-|x - x'|^2 / (2 median^2)), on all covariates."""
    exact = len(x) <= (anchors or EXACT_ROWS)
    inputs = Standardised.learn(x, standardize)
    points = inputs.transform(x if exact else x[: max(SAMPLE, anchors or 0)])
    scale = np.full(x.shape[1], inverse_bandwidth(points[:1000]))
    points = points * scale
    centres = points if exact else cluster_centres(points, anchors or 200)
    projection, offset = principal_features(points, centres, 1e-12 if exact else 1e-8)
    return Nystrom(inputs, np.arange(x.shape[1]), scale, centres, projection, offset, exact)


def inverse_bandwidth(points: Array) -> float:
    """1 / (sqrt(2) times the median distance between distinct points)."""
    from scipy.spatial.distance import pdist

    distances = pdist(points)
    distances = distances[distances > 1e-9]
    return float(1 / (np.sqrt(2) * np.median(distances))) if len(distances) else 1.0


def cluster_centres(points: Array, count: int) -> Array:
    """The centres of the small clusters around the first few points."""
    seeds = points[: max(1, min(count, len(points) // 2))]
    size = min(NEIGHBOURS, len(points))
    nearest = np.argpartition(squared_distances(seeds, points).round(9), size - 1, axis=1)
    return points[nearest[:, :size]].mean(axis=1)


def principal_features(points: Array, anchors: Array, cutoff: float) -> tuple[Array, Array]:
    """Nyström's projection and mean, rotated so that the features are uncorrelated."""
    values, vectors = np.linalg.eigh(gaussian(anchors, anchors))
    kept = values > cutoff * values[-1]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    features = gaussian(points, anchors) @ projection
    mean = features.mean(axis=0)
    features -= mean
    rotation = np.linalg.eigh(features.T @ features)[1][:, ::-1]
    return projection @ rotation, mean @ rotation
