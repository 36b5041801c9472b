"""Nonlinear features that suit a task, each learned from the rows that it is given alone."""

from typing import Any

import numpy as np

from ..arrays import Array, softmax
from ..features import privacy
from ..features.kernels import SAMPLE, inverse_bandwidth, place_anchors, principal_features
from ..features.maps import Boxes, Nystrom, Regions, Terms, Warp, gaussian
from ..features.search import Dictionary, Term, search_rows
from ..optimise.losses import simplex
from .task import Task, advantage

KERNEL_ADMISSION = 0.2  # the Bonferroni p-value below which a term's covariates are kept
MOST_COLUMNS = 12
SHARPNESS = 1.6  # the weighted kernel's bandwidth is the median distance over this


class Explorer:
    """Finds which covariates a task's best arm depends on, using only the rows it is told to.

    The covariates' scaling is shared between calls, since it involves no outcomes.
    """

    def __init__(self, task: Task) -> None:
        self.rows = np.flatnonzero(task.final)[: search_rows(task.x.shape[1])]
        self.x, self.target = task.x[self.rows], advantage(task)[self.rows]
        self.task, warp = task, Warp.learn(self.x, task.clusters(self.rows))
        self.dictionary = Dictionary(self.x, self.target, warp)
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
                kept = {term for _, term in clear}
                first = clear + [pair for pair in later if pair[1] not in kept]
            self._found[inside.tobytes()] = first
        return self._found[inside.tobytes()]

    def columns(self, rows: Array) -> Array:
        """The covariates of the promising terms: at least two, if there are two."""
        ranked: dict[int, None] = {}
        for chance, term in self.terms(rows):
            if len(ranked) < 2 or (chance < KERNEL_ADMISSION and len(ranked) < MOST_COLUMNS):
                ranked.update({term.first: None, term.second: None})
        return np.array(sorted(ranked or [0]))

    def additive(self, rows: Array) -> Terms:
        """The lines, products and curves that stand out."""
        terms = [term for chance, term in self.terms(rows) if chance < 0.1]
        return self.dictionary.basis(terms[:20])[0]

    def regions(self, rows: Array) -> Regions:
        """Soft indicators of each arm's being the best, where its advantage sets in abruptly."""
        terms = [term for chance, term in self.terms(rows) if chance < 0.5][:20]
        inputs, inside = self.dictionary.basis(terms)[0], np.flatnonzero(rows[self.rows])[:SAMPLE]
        design = np.c_[np.ones(len(inside)), inputs.transform(self.x[inside])]
        return Regions(inputs, _softmax_regression(design, self.target[inside]))

    def tree(self, rows: Array) -> Boxes:
        """The nodes of a small regression tree of the advantages on the promising covariates."""
        columns, inside = self.columns(rows), np.flatnonzero(rows[self.rows])
        x, linear = self.x[inside][:, columns], self.dictionary.warp.linear
        centre, scale = linear.centre[columns], linear.scale[columns]
        patient = privacy.patients(self.x[inside], self.task.clusters(self.rows[inside]))
        tree = _grow((x - centre) / scale, self.target[inside] / (self.target.std() or 1), patient)
        lower, upper = (np.full((tree.node_count, len(columns)), end) for end in (-np.inf, np.inf))
        for node in np.flatnonzero(tree.children_left > 0):
            left, right, j = tree.children_left[node], tree.children_right[node], tree.feature[node]
            lower[[left, right]], upper[[left, right]] = lower[node], upper[node]
            upper[left, j] = lower[right, j] = tree.threshold[node] * scale[j] + centre[j]
        used = np.isfinite(lower).any(axis=0)
        share = tree.n_node_samples[1:] / len(inside)
        return Boxes(columns[used], lower[1:, used], upper[1:, used], share)

    def weighted_kernel(self, rows: Array, anchors: int | None = None) -> Nystrom:
        """A kernel with a weight per covariate, as Zhang et al. (2020) suggest.

        The weights are ours: the fitted function's squared gradient.
        """
        warp, columns = self.dictionary.warp, self.columns(rows)
        sample = np.flatnonzero(rows[self.rows])[:SAMPLE]
        points, target = warp.transform(self.x[sample], columns), self.target[sample]
        scale = np.full(len(columns), inverse_bandwidth(points[:100]))
        for _ in range(3):
            energy = _gradient_energy(points * scale, target) * scale**2
            kept = energy >= 0.03 * energy.max()
            columns, points = columns[kept], points[:, kept]
            scale = (energy[kept] / energy.max()) ** 0.5
            scale *= inverse_bandwidth(points[:100] * scale) * SHARPNESS
        cluster = self.task.clusters(self.rows[sample])
        centres = place_anchors(points * scale, anchors or 80, self.x[sample], cluster)
        projection, offset = principal_features(points * scale, centres, 1e-5)
        return Nystrom(warp, columns, scale, centres, projection, offset, False)


def _grow(x: Array, target: Array, patient: Array) -> Any:
    """A regression tree with several patients in each leaf, so that no box describes one."""
    from sklearn.tree import DecisionTreeRegressor

    leaves = int(np.clip(len(x) ** 0.5 / 4, 4, 32)) + target.shape[1] - 1
    least = max(privacy.CROWD, len(x) // (12 * leaves))
    while True:
        grower = DecisionTreeRegressor(
            max_leaf_nodes=leaves, min_samples_leaf=least, random_state=0
        )
        leaf = grower.fit(x, target).apply(x)
        sizes = np.bincount(np.unique(leaf * len(x) + patient) // len(x))
        if not leaf.any() or sizes[leaf].min() >= privacy.CROWD:
            return grower.tree_
        least *= 2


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

    anchors = points[:40]
    root = cholesky(gaussian(anchors, anchors) + 1e-6 * np.eye(len(anchors)))
    projection = solve_triangular(root, np.eye(len(anchors)))
    kernel = gaussian(points, anchors)
    features = kernel @ projection
    weights = projection @ _ridge(features - features.mean(axis=0), target)
    kernel, points = kernel[:300], points[:300]
    pulled = kernel @ (anchors[:, :, None] * weights[:, None, :]).reshape(len(anchors), -1)
    gradient = pulled.reshape(*points.shape, -1) - points[:, :, None] * (kernel @ weights)[:, None]
    return (gradient**2).sum(axis=(0, 2)) + 1e-300


def _softmax_regression(design: Array, target: Array) -> Array:
    """Coefficients B of a least-squares fit of the advantages by gain * softmax(design @ B)."""
    from scipy.optimize import minimize

    (n, d), k = design.shape, target.shape[1] + 1
    target = (target @ simplex(k).T).T
    target = target / (target.std() or 1)
    start = np.linalg.solve(design.T @ design + np.eye(d), design.T @ target.T)
    start *= 1.5 / ((design @ start).std() or 1)
    ridge = 1 / 25  # a normal prior with a standard deviation of 5

    def misfit(flat: Array) -> tuple[float, Array]:
        chance = softmax(flat.reshape(d, k).T @ design.T, axis=0)
        centred = chance - 1 / k
        gain = max(np.vdot(centred, target), 0) / (np.vdot(centred, centred) + 1e-12)
        residual = target - gain * centred
        squares = np.vdot(residual, residual) + 1e-9
        pull = chance * (residual - (chance * residual).sum(axis=0))
        rows = n * (k - 1)
        gradient = -(gain * rows / squares) * (pull @ design).T.ravel() + ridge * flat
        return rows / 2 * np.log(squares) + ridge / 2 * flat @ flat, gradient

    found = minimize(
        misfit, start.ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 20, "ftol": 1e-6}
    )
    return found.x.reshape(d, k)
