"""The weighted margin loss of one training set, in double precision."""

from copy import copy
from typing import Self

import numpy as np

from ..arrays import Array, blocks
from .losses import Loss, simplex


class Objective:
    """The mean over rows of sum_j positive_ij loss(u_ij) + negative_ij loss(-u_ij).

    Here u = design @ B @ simplex.T, and `beta` is B flattened. Only (row, arm) pairs with some
    weight are evaluated, which for raw rewards is one pair a row.
    """

    def __init__(self, design: Array, positive: Array, negative: Array, loss: Loss) -> None:
        self.design, self.loss = design, loss
        self.n, self.k = positive.shape
        self.vertices = simplex(self.k)
        weighted = (positive + negative).ravel() > 0
        self.pairs = np.flatnonzero(weighted) if weighted.mean() < 0.7 else slice(None)
        self.positive = positive.ravel()[self.pairs] / self.n
        self.negative = negative.ravel()[self.pairs] / self.n
        self.blocks = blocks(len(self.positive), 16384)
        # Where every pair has one kind of weight, a sign stands in for the second loss term.
        self.sign = None
        if not (self.positive * self.negative).any():
            self.sign = np.where(self.negative > 0, -1.0, 1.0)
        self.weight = self.positive + self.negative
        self.mass = max(float(self.weight.sum()), 1e-300)

    def with_loss(self, loss: Loss) -> Self:
        other = copy(self)
        other.loss = loss
        return other

    def only(self, features: Array) -> Self:
        """The objective with every other feature's coefficients held at zero."""
        other = copy(self)
        other.design = self.design if features.all() else self.design[:, features]
        return other

    def margins(self, beta: Array) -> Array:
        by_arm = beta.reshape(-1, self.k - 1) @ self.vertices.T
        return (self.design @ by_arm).ravel()[self.pairs]

    def _table(self, values: Array) -> Array:
        table = np.zeros(self.n * self.k)
        table[self.pairs] = values
        return table.reshape(self.n, self.k)

    def value(self, u: Array) -> float:
        if self.sign is not None:
            return float(self.weight @ self.loss.value(self.sign * u))
        parts = (self.loss.weighted(u[b], self.positive[b], self.negative[b]) for b in self.blocks)
        return float(sum(part.sum() for part in parts))

    def slopes(self, u: Array) -> Array:
        """The derivative in each margin."""
        if self.sign is not None:
            return (self.positive - self.negative) * self.loss.slope(self.sign * u)
        slope = self.loss.weighted_slope
        return np.concatenate(
            [slope(u[b], self.positive[b], self.negative[b]) for b in self.blocks]
        )

    def gradient(self, u: Array) -> Array:
        return (self.design.T @ self._table(self.slopes(u)) @ self.vertices).ravel()

    def _curvatures(self, u: Array, floor: float) -> Array:
        if self.sign is not None:
            bend = self.weight * self.loss.curvature(self.sign * u)
        else:
            bend = self.positive * self.loss.curvature(u) + self.negative * self.loss.curvature(-u)
        return self._table(bend + floor * self.weight / (1 + u * u))

    def hessian(self, u: Array, floor: float) -> Array:
        """sum_j (X' D_j X) kron (W_j W_j'), with floor / (1 + u^2) added to the curvature."""
        table, d, q = self._curvatures(u, floor), self.design.shape[1], self.k - 1
        grams = np.zeros((self.k, d, d))
        for b in blocks(self.n):
            for j, bend in enumerate(table[b].T):
                rows = slice(None) if isinstance(self.pairs, slice) else np.flatnonzero(bend)
                scaled = self.design[b][rows] * np.sqrt(bend[rows])[:, None]
                grams[j] += scaled.T @ scaled
        outer = (self.vertices[:, :, None] * self.vertices[:, None, :]).reshape(self.k, -1)
        mixed = (grams.reshape(self.k, -1).T @ outer).reshape(d, d, q, q)
        return mixed.transpose(0, 2, 1, 3).reshape(d * q, d * q)

    def diagonal(self, u: Array, floor: float) -> Array:
        """The Hessian's diagonal, averaged over the k - 1 components."""
        bend = self._curvatures(u, floor).sum(axis=1) / (self.k - 1)
        return np.einsum("i,ij,ij->j", bend, self.design, self.design).repeat(self.k - 1)
