"""Learning the features of a linear or Gaussian rule from training rows alone."""

import numpy as np

from ..features import (
    Boxes,
    FeatureMap,
    Nystrom,
    Standardised,
    Terms,
    Warp,
    gaussian,
    squared_distances,
)
from ..losses import simplex
from ..options import Gaussian, Options
from ..search import Dictionary, Term, search_rows
from ..study import Array
from .task import Task

EXACT_ROWS = 400
NEIGHBOURS = 5  # an anchor is the centre of this many patients, so it is no one's record
SAMPLE = 2000  # rows that place the anchors and weigh the covariates
P = dict(
    thr=1.0,
    bw=1.0,
    power=1.0,
    rounds=3,
    drop=0.03,
    m=80,
    m0=40,
    first=3.0,
    most=12,
    shapes=("additive", "gaussian", "tree"),
    price=(0, 0),
    add=0.5,
    trees=1,
    depth=3,
    leaves=8,
    passes=2,
    gate=0.93,
    robust=1,
    reach=2.5,
)


def basis(task: Task, rows: Array, options: Options) -> FeatureMap:
    """The feature map for `options.kernel`, learned on the given rows (a mask)."""
    kernel = options.kernel
    if not isinstance(kernel, Gaussian) or not task.x.shape[1]:
        return Standardised.learn(task.x if rows.all() else task.x[rows], options.standardize)
    if not kernel.weighted:
        return plain_kernel(task.x[rows], kernel.anchors, options.standardize)
    return Explorer(task).weighted_kernel(rows, kernel.anchors)


def advantage(task: Task) -> Array:
    """(n, k - 1): the direction in which each row pulls f, starting from zero."""
    return (task.positive - task.negative) @ simplex(task.k)


def plain_kernel(x: Array, anchors: int | None, standardize: bool) -> Nystrom:
    """The paper's kernel, exp(-|x - x'|^2 / (2 median^2)), on all covariates."""
    exact = len(x) <= (anchors or EXACT_ROWS)
    inputs = Standardised.learn(x, standardize)
    points = inputs.transform(x if exact else x[: max(SAMPLE, anchors or 0)])
    scale = np.full(x.shape[1], _inverse_bandwidth(points[:1000]))
    points = points * scale
    centres = points if exact else _centres(points, anchors or 200)
    projection, offset = _principal_features(points, centres, 1e-12 if exact else 1e-8)
    return Nystrom(inputs, np.arange(x.shape[1]), scale, centres, projection, offset, exact)


class Explorer:
    """Finds which covariates a task's best arm depends on, using only the rows it is told to.

    The covariates' scaling is shared between calls, since it involves no outcomes.
    """

    def __init__(self, task: Task) -> None:
        self.rows = np.flatnonzero(task.final)[: search_rows(task.x.shape[1])]
        self.x, self.target = task.x[self.rows], advantage(task)[self.rows]
        self.dictionary = Dictionary(self.x, self.target)
        self._found: dict[bytes, list[tuple[float, Term]]] = {}

    def terms(self, rows: Array) -> list[tuple[float, Term]]:
        """Promising terms with their p-values: first alone, then given the clearest ones."""
        inside = rows[self.rows]
        if inside.tobytes() not in self._found:
            first = self.dictionary.scan(self.target, 10.0, inside)[:40]
            clear = [(chance, term) for chance, term in first if chance < 0.05][:15]
            if clear:
                features = self.dictionary.basis([term for _, term in clear])[0].transform(self.x)
                features -= features[inside].mean(axis=0)
                fitted = features @ _ridge(features[inside], self.target[inside])
                later = self.dictionary.scan(self.target - fitted, 10.0, inside)[:40]
                first = clear + [
                    pair for pair in later if pair[1] not in dict(map(reversed, clear))
                ]
            self._found[inside.tobytes()] = first
        return self._found[inside.tobytes()]

    def columns(self, rows: Array) -> Array:
        """The covariates of the promising terms: at least two, if there are two."""
        ranked: dict[int, None] = {}
        for chance, term in self.terms(rows):
            if len(ranked) < 2 or (chance < P["thr"] and len(ranked) < P["most"]):
                ranked.update({term.first: None, term.second: None})
        return np.array(sorted(ranked or [0]))

    def constant(self) -> Terms:
        return self.dictionary.basis([])[0]

    def additive(self, rows: Array) -> Terms:
        """The lines, products and curves that stand out."""
        terms = [term for chance, term in self.terms(rows) if chance < P["add"]]
        return self.dictionary.basis(terms[:20])[0]

    def tree(self, rows: Array) -> Boxes:
        """The nodes of a small regression tree of the advantages on the promising covariates."""
        from sklearn.tree import DecisionTreeRegressor

        columns, inside = self.columns(rows), np.flatnonzero(rows[self.rows])
        x, linear = self.x[inside][:, columns], self.dictionary.warp.linear
        centre, scale = linear.centre[columns], linear.scale[columns]
        leaves = (
            int(np.clip(len(inside) ** 0.5 / 4, 4, 32) * P["leaves"] / 8) + self.target.shape[1] - 1
        )
        grower = DecisionTreeRegressor(
            max_leaf_nodes=leaves,
            min_samples_leaf=max(5, len(inside) // (12 * leaves)),
            random_state=0,
        )
        target = self.target[inside] / (self.target.std() or 1)
        tree = grower.fit((x - centre) / scale, target).tree_
        lower, upper = (np.full((tree.node_count, len(columns)), end) for end in (-np.inf, np.inf))
        for node in np.flatnonzero(tree.children_left > 0):
            left, right, j = tree.children_left[node], tree.children_right[node], tree.feature[node]
            lower[[left, right]], upper[[left, right]] = lower[node], upper[node]
            upper[left, j] = lower[right, j] = tree.threshold[node] * scale[j] + centre[j]
        used = np.isfinite(lower).any(axis=0)
        share = tree.n_node_samples[1:] / len(inside)
        return Boxes(columns[used], lower[1:, used], upper[1:, used], share)

    def weighted_kernel(self, rows: Array, anchors: int | None = None) -> Nystrom:
        """A kernel with a weight per covariate: the fitted function's squared gradient."""
        warp, columns = self.dictionary.warp, self.columns(rows)
        sample = np.flatnonzero(rows[self.rows])[:SAMPLE]
        points, target = warp.transform(self.x[sample], columns), self.target[sample]
        scale = np.full(len(columns), _inverse_bandwidth(points[:100]))
        for _ in range(P["rounds"]):
            energy = _gradient_energy(points * scale, target) * scale**2
            kept = energy >= P["drop"] * energy.max()
            columns, points = columns[kept], points[:, kept]
            scale = (energy[kept] / energy.max()) ** (P["power"] / 2)
            scale *= _inverse_bandwidth(points[:100] * scale) * P["bw"]
        return _anchored(warp, columns, scale, points * scale, anchors or P["m"])


def _anchored(warp: Warp, columns: Array, scale: Array, points: Array, anchors: int) -> Nystrom:
    centres = _centres(points, anchors)
    projection, offset = _principal_features(points, centres, 1e-5)
    return Nystrom(warp, columns, scale, centres, projection, offset, False)


def _inverse_bandwidth(points: Array) -> float:
    """1 / (sqrt(2) times the median distance between distinct points)."""
    from scipy.spatial.distance import pdist

    distances = pdist(points)
    distances = distances[distances > 1e-9]
    return float(1 / (np.sqrt(2) * np.median(distances))) if len(distances) else 1.0


def _centres(points: Array, count: int) -> Array:
    """The centres of the small clusters around the first few points."""
    seeds = points[: max(1, min(count, len(points) // 2))]
    size = min(NEIGHBOURS, len(points))
    nearest = np.argpartition(squared_distances(seeds, points).round(9), size - 1, axis=1)
    return points[nearest[:, :size]].mean(axis=1)


def _principal_features(points: Array, anchors: Array, cutoff: float) -> tuple[Array, Array]:
    """Nyström's projection and mean, rotated so that the features are uncorrelated."""
    values, vectors = np.linalg.eigh(gaussian(anchors, anchors))
    kept = values > cutoff * values[-1]
    projection = vectors[:, kept] / np.sqrt(values[kept])
    features = gaussian(points, anchors) @ projection
    mean = features.mean(axis=0)
    features -= mean
    rotation = np.linalg.eigh(features.T @ features)[1][:, ::-1]
    return projection @ rotation, mean @ rotation


def _ridge(features: Array, target: Array) -> Array:
    """Ridge coefficients on centred features, tuned by generalised cross-validation."""
    n, target = len(target), target - target.mean(axis=0)
    values, vectors = np.linalg.eigh(features.T @ features)
    values = np.maximum(values, 0)
    moments = vectors.T @ (features.T @ target)
    lams = (values[-1] + 1e-12) * np.logspace(-4, 0.5, 10)[:, None]
    explained = ((values + 2 * lams) / (values + lams) ** 2) @ (moments**2).sum(axis=1)
    freedom = np.minimum((values / (values + lams)).sum(axis=1), n - 1)
    best = np.argmin(((target**2).sum() - explained) / (n - freedom) ** 2)
    return vectors @ (moments / (values + lams[best])[:, None])


def _gradient_energy(points: Array, target: Array) -> Array:
    """The mean squared gradient along each covariate of a quick least-squares kernel fit."""
    from scipy.linalg import cholesky, solve_triangular

    anchors = points[: P["m0"]]
    root = cholesky(gaussian(anchors, anchors) + 1e-6 * np.eye(len(anchors)))
    projection = solve_triangular(root, np.eye(len(anchors)))
    kernel = gaussian(points, anchors)
    features = kernel @ projection
    weights = projection @ _ridge(features - features.mean(axis=0), target)
    kernel, points = kernel[:300], points[:300]
    pulled = kernel @ (anchors[:, :, None] * weights[:, None, :]).reshape(len(anchors), -1)
    gradient = pulled.reshape(*points.shape, -1) - points[:, :, None] * (kernel @ weights)[:, None]
    return (gradient**2).sum(axis=(0, 2)) + 1e-300
