"""Nyström features of a Gaussian kernel."""

import numpy as np

from ..arrays import Array
from . import privacy
from .maps import Nystrom, Standardised, gaussian, squared_distances

EXACT_ROWS = 400
SAMPLE = 2000  # rows that place the anchors and weigh the covariates


def plain_kernel(
    x: Array, anchors: int | None, standardize: bool, cluster: Array | None = None
) -> Nystrom:
    """The paper's kernel, exp(-|x - x'|^2 / (2 median^2)), on all covariates."""
    exact = len(x) <= (anchors or EXACT_ROWS)
    inputs = Standardised.learn(x, standardize)
    sample = slice(None if exact else max(SAMPLE, anchors or 0))
    points = inputs.transform(x[sample])
    scale = np.full(x.shape[1], inverse_bandwidth(points[:1000]))
    points = points * scale
    cluster = None if cluster is None else cluster[sample]
    centres = points if exact else place_anchors(points, anchors or 200, x[sample], cluster)
    projection, offset = principal_features(points, centres, 1e-12 if exact else 1e-8)
    return Nystrom(inputs, np.arange(x.shape[1]), scale, centres, projection, offset, exact)


def inverse_bandwidth(points: Array) -> float:
    """1 / (sqrt(2) times the median distance between distinct points)."""
    from scipy.spatial.distance import pdist

    distances = pdist(points)
    distances = distances[distances > 1e-9]
    return float(1 / (np.sqrt(2) * np.median(distances))) if len(distances) else 1.0


def place_anchors(points: Array, count: int, x: Array, cluster: Array | None) -> Array:
    """The centres of several patients around each of the first points, whose rows are x.

    There are at most half as many as distinct rows, too few to solve for the rows.
    """
    first = np.unique(privacy.originals(x), return_index=True)[1]
    seeds = points[first[: max(1, min(count, len(first) // 2))]]
    return privacy.centres(squared_distances(seeds, points), points, privacy.patients(x, cluster))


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
