"""Proximal gradient descent on several training sets at once.

It ranks penalties and finds which blocks are zero, so single precision is enough for the
per-patient arrays, and twice as fast.
"""

import numpy as np

from ..folds import blocks
from ..losses import Loss, simplex
from ..penalties import Penalty
from ..study import Array


class Batch:
    """Problems that share their rows' weights and differ in which rows they train on.

    `design` is (problems or 1, features, n) in single precision, its first feature 1.
    `positive` and `negative` are (n, k), and `training` is (problems, n).
    """

    def __init__(self, design: Array, positive: Array, negative: Array, training: Array) -> None:
        self.design = design
        self.positive = np.ascontiguousarray(positive.T, dtype=np.float32)
        self.negative = np.ascontiguousarray(negative.T, dtype=np.float32)
        self.share = (training / training.sum(axis=1, keepdims=True)).astype(np.float32)[:, None]
        self.vertices = simplex(positive.shape[1])
        self.blocks = blocks(len(positive), max(256, 32768 // (len(training) * len(self.vertices))))
        mass = self.share * (self.positive + self.negative).sum(axis=0)
        #: The mean total weight of a row, which is about the objective at zero.
        self.mass = np.maximum(mass.sum(axis=2, dtype=float), 1e-30)
        squares = sum(design[..., b] ** 2 @ mass[..., b].mT for b in self.blocks)
        q = len(self.vertices) - 1
        #: The Hessian's diagonal, flattened, for a loss of curvature 1.
        self.diagonal = (np.asarray(squares, dtype=float)[..., 0] / q).repeat(q, axis=1)

    def _by_arm(self, beta: Array) -> Array:
        matrix = beta.reshape(len(beta), self.design.shape[1], -1)
        return (self.vertices @ matrix.mT).astype(np.float32)

    def margins(self, beta: Array, fold: Array) -> Array:
        """(n, k): each row's margins under the problem that `fold` names for it."""
        every = self._by_arm(beta) @ self.design
        return every[fold, :, np.arange(len(fold))].astype(float)

    def gradient(self, loss: Loss, beta: Array) -> Array:
        by_arm = self._by_arm(beta)
        total = np.zeros(by_arm.shape)
        for b in self.blocks:
            design = self.design[..., b]
            slope = loss.weighted_slope(by_arm @ design, self.positive[:, b], self.negative[:, b])
            slope *= self.share[..., b]
            total += slope @ design.mT
        return (total.mT @ self.vertices).reshape(beta.shape)


class Descent:
    """The state of the descent along a path: each call starts where the last one ended.

    Steps are Barzilai and Borwein's, in the metric of the Hessian's diagonal. They may at most
    triple from one to the next, and no step moves the margins by much more than their size,
    which keeps the iteration stable without evaluating the objective.
    """

    def __init__(self, batch: Batch, loss: Loss, start: Array) -> None:
        self.batch, self.loss, self.beta = batch, loss, start
        self.gradient = batch.gradient(loss, start)
        self.step = np.full((len(start), 1), 1 / min(loss.stiffness, 2.0))

    def minimise(self, penalty: Penalty, tolerance: float, limit: int = 200) -> Array:
        """Descend until the squared gradient, relative to the objective, is within tolerance."""
        mass = self.batch.mass
        by_block = penalty.total(self.batch.diagonal) / penalty.sizes + 1e-12 * mass
        metric, reach = penalty.spread(by_block), 1 / by_block
        for _ in range(limit):
            steps = self.step * reach
            beta = penalty.shrink(self.beta - penalty.spread(steps) * self.gradient, steps)
            move = beta - self.beta
            length = _dot(move * metric, move)
            if (length <= tolerance * mass * self.step**2).all():
                self.beta, self.gradient = beta, self.batch.gradient(self.loss, beta)
                break
            room = mass + _dot(self.beta * metric, self.beta)
            if (length > 4 * room).any():
                self.step = np.where(length > 4 * room, self.step / 4, self.step)
                continue
            gradient = self.batch.gradient(self.loss, beta)
            change = gradient - self.gradient
            bend, size = _dot(move, change), _dot(change / metric, change)
            # The geometric mean of the two classical steps, where the loss bent measurably.
            wanted = np.where(bend > 0, np.sqrt(length / (size + 1e-300)), self.step)
            self.step = np.minimum(wanted, 3 * self.step)
            self.beta, self.gradient = beta, gradient
        return self.beta


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]
