"""Proximal methods for many problems at once: `Descent` over folds, `sweep` over settings.

They rank candidates and find which blocks are zero, so single precision is enough for the
per-patient arrays, and twice as fast.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..arrays import Array, blocks
from . import exact
from .losses import LUM, Loss, simplex
from .objective import Objective
from .penalties import Penalty

SWEEP_ENTRIES = 2**23  # the largest array that a sweep may hold


class Batch:
    """Problems that share their rows' weights and differ in which rows they train on.

    `design` is (problems or 1, features, n) in single precision, its first feature 1.
    `positive` and `negative` are (n, k), and `training` is (problems, n).
    """

    def __init__(self, design: Array, positive: Array, negative: Array, training: Array) -> None:
        self.design = design
        self.vertices = self._weighted = simplex(positive.shape[1])
        if len(self.vertices) == 2:  # the second arm's margin is minus the first's
            first = positive[:, :1] + negative[:, 1:], negative[:, :1] + positive[:, 1:]
            (positive, negative), self._weighted = first, self.vertices[:1]
        self.positive = np.ascontiguousarray(positive.T, dtype=np.float32)
        self.negative = np.ascontiguousarray(negative.T, dtype=np.float32)
        self.share = (training / training.sum(axis=1, keepdims=True)).astype(np.float32)[:, None]
        self.blocks = blocks(
            len(positive), max(256, 32768 // (len(training) * len(self._weighted)))
        )
        mass = self.share * (self.positive + self.negative).sum(axis=0)
        #: The mean total weight of a row, which is about the objective at zero.
        self.mass = np.maximum(mass.sum(axis=2, dtype=float), 1e-30)
        squares = sum(design[..., b] ** 2 @ mass[..., b].mT for b in self.blocks)
        q = len(self.vertices) - 1
        #: The Hessian's diagonal, flattened, for a loss of curvature 1.
        self.diagonal = (np.asarray(squares, dtype=float)[..., 0] / q).repeat(q, axis=1)

    def _by_arm(self, beta: Array, vertices: Array) -> Array:
        matrix = beta.reshape(len(beta), self.design.shape[1], -1)
        return (vertices @ matrix.mT).astype(np.float32)

    def margins(self, beta: Array, fold: Array) -> Array:
        """(n, k): each row's margins under the problem that `fold` names for it."""
        every = self._by_arm(beta, self.vertices) @ self.design
        return every[fold, :, np.arange(len(fold))].astype(float)

    def gradient(self, loss: Loss, beta: Array) -> Array:
        by_arm = self._by_arm(beta, self._weighted)
        total = np.zeros(by_arm.shape)
        for b in self.blocks:
            design = self.design[..., b]
            slope = loss.weighted_slope(by_arm @ design, self.positive[:, b], self.negative[:, b])
            slope *= self.share[..., b]
            total += slope @ design.mT
        return (total.mT @ self._weighted).reshape(beta.shape)


class Descent:
    """The state of the descent along a path: each call starts where the last one ended.

    Steps are Barzilai and Borwein's, in the metric of the Hessian's diagonal. They may at most
    triple from one to the next, and no step moves the margins by much more than their size,
    which keeps the iteration stable without evaluating the objective.
    """

    def __init__(self, batch: Batch, loss: Loss, start: Array) -> None:
        self.batch, self.loss, self.beta = batch, loss, start
        self.gradient = batch.gradient(loss, start)  # at `beta`, one step short of a solution
        self.step = np.full((len(start), 1), 1 / min(loss.stiffness, 2.0))

    def minimise(self, penalty: Penalty, tolerance: float, limit: int = 200) -> Array:
        """Descend until the squared gradient, relative to the objective, is within tolerance."""
        mass = self.batch.mass
        by_block = penalty.total(self.batch.diagonal) / penalty.sizes + 1e-12 * mass
        metric, small = penalty.spread(by_block), tolerance * mass
        room = 4 * (mass + _dot(self.beta * metric, self.beta))
        for _ in range(limit):
            shrink = penalty.shrinker(self.step / by_block)
            beta = shrink(self.beta - self.step / metric * self.gradient)
            move = beta - self.beta
            length = _dot(move * metric, move)
            if (length <= small * self.step**2).all():
                return beta
            if (length > room).any():
                room = 4 * (mass + _dot(self.beta * metric, self.beta))
                self.step = np.where(length > room, self.step / 4, self.step)
                continue
            gradient = self.batch.gradient(self.loss, beta)
            change = gradient - self.gradient
            # The geometric mean of the two classical steps, where the loss bent measurably.
            size = _dot(change / metric, change) + 1e-300
            wanted = np.where(_dot(move, change) > 0, np.sqrt(length / size), self.step)
            self.step = np.minimum(wanted, 3 * self.step)
            self.beta, self.gradient = beta, gradient
        return self.beta


def _dot(a: Array, b: Array) -> Array:
    return np.vecdot(a, b)[:, None]


def suits_sweep(
    settings: Sequence[tuple[Loss, float]], features: int, positive: Array, negative: Array
) -> bool:
    """Whether `sweep` can fit these losses and penalties, and beats taking them in turn."""
    terms = np.count_nonzero(positive) + np.count_nonzero(negative)
    return (
        all(isinstance(loss, LUM) for loss, _ in settings)
        and sum(not exact.is_soft(loss) for loss, _ in settings) >= 5
        and bool(terms * max(features, len(settings)) <= SWEEP_ENTRIES)
    )


def sweep(
    design: Array,
    positive: Array,
    negative: Array,
    penalty: Penalty,
    settings: Sequence[tuple[Loss, float]],
    limit: int = 2000,
) -> Array:
    """A row of coefficients for each (LUM loss, lam), its objective within about 1e-4 of the least.

    The arrays are those of `Objective`. Newton's method finishes any that `limit` cuts short.
    """
    found = np.zeros((len(settings), penalty.sizes.sum()))
    if not (positive.any() or negative.any()):
        return found
    state = _PrimalDual(_Terms(design, positive, negative), penalty, settings)
    unfinished = np.arange(len(settings))
    for _ in range(limit // state.ROUND):
        found[unfinished], done = state.run()
        unfinished = unfinished[~done]
        if not len(unfinished):
            break
    for i in map(int, unfinished):
        loss, lam = settings[i]
        objective = Objective(design, positive, negative, loss)
        found[i] = exact.by_newton(objective, penalty.times(lam), found[i], 1e-6)[0]
    return found


class _Terms:
    """The weighted, signed margins of a training set, sorted by arm so that each costs O(p)."""

    def __init__(self, design: Array, positive: Array, negative: Array) -> None:
        weights = np.stack([positive.T, negative.T], axis=1)
        arm, side, row = np.nonzero(weights)
        self.mass = weights.sum() / len(design)
        self.weight = (weights[arm, side, row] / weights.sum()).astype(np.float32)
        self.vertices = simplex(len(weights)).astype(np.float32)
        self.arms = [slice(*ends) for ends in pairwise(arm.searchsorted(range(len(weights) + 1)))]
        signed = (design[row] * (1 - 2 * side[:, None])).astype(np.float32)
        self.columns = [signed[rows].T.copy() for rows in self.arms]
        self.weighted = [signed[rows] * self.weight[rows, None] for rows in self.arms]
        self.squares = self.weight @ signed**2

    def margins(self, beta: Array) -> Array:
        k, q = self.vertices.shape
        by_arm = (self.vertices @ beta.reshape(-1, q).T).reshape(k, len(beta), -1)
        margins = np.empty((len(beta), len(self.weight)), dtype=np.float32)
        for coef, columns, rows in zip(by_arm, self.columns, self.arms):
            np.matmul(coef, columns, out=margins[:, rows])
        return margins

    def pull(self, dual: Array) -> Array:
        """The transpose of `margins`, applied to the weighted duals."""
        by_arm = np.empty((len(self.arms), len(dual), len(self.squares)), dtype=np.float32)
        for total, weighted, rows in zip(by_arm, self.weighted, self.arms):
            np.matmul(dual[:, rows], weighted, out=total)
        return (by_arm.reshape(len(by_arm), -1).T @ self.vertices).reshape(len(dual), -1)

    def metric(self, penalty: Penalty) -> Array:
        """A number for each block, such that the diagonal matrix bounds pull(margins(.))."""
        by_block = penalty.total(self.squares.repeat(len(self.arms) - 1)) / penalty.sizes + 1e-20
        metric = penalty.spread(by_block).astype(np.float32)
        vector = (
            np.random.default_rng(0).standard_normal((1, len(metric)), np.float32) / metric**0.5
        )
        for _ in range(25):  # power iteration
            vector = self.pull(self.margins(vector)) / metric
            largest = np.sqrt(vector**2 @ metric)
            vector /= largest
        return (1.05 * largest * by_block).astype(np.float32)


class _PrimalDual:
    """Chambolle and Pock's (2011) iteration, over-relaxed, with a row for each setting.

    A term's dual is minus the loss's slope, between 0 and 1. Working with it makes a loss near
    the hinge no harder than a soft one. `balance` trades the primal step against the dual step,
    and follows the ratio of the distances that the two have moved (Applegate et al. 2021).
    """

    ROUND, RELAXATION, TOLERANCE = 20, 1.7, 1e-3

    def __init__(
        self, terms: _Terms, penalty: Penalty, settings: Sequence[tuple[Loss, float]]
    ) -> None:
        self.terms, self.metric = terms, terms.metric(penalty)
        self.penalty = replace(penalty, weights=penalty.weights.astype(np.float32))
        rows = [(vars(loss)["a"], vars(loss)["c"], lam / terms.mass) for loss, lam in settings]
        self.settings = np.array(rows).clip(max=1e15).astype(np.float32)
        self.balance = np.full((len(rows), 1), 0.2, dtype=np.float32)
        self.beta = np.zeros((len(rows), penalty.sizes.sum()), dtype=np.float32)
        self.dual = np.ones((len(rows), len(terms.weight)), dtype=np.float32)
        self.target = self.dual.copy()  # the last dual step's end, before over-relaxation

    def run(self) -> tuple[Array, Array]:
        """One round: each row's coefficients, and which rows are done. Those are dropped."""
        terms, penalty, balance, target = self.terms, self.penalty, self.balance, self.target
        a, c, lam = self.settings.T[:, :, None]
        metric, bend = penalty.spread(self.metric), balance * a / (a + 1) / (1 + c)
        step, shrink = 1 / (balance * metric), penalty.shrinker(lam / (balance * self.metric))
        constants = -1 / (a + 1), 4 * bend, a * bend, balance * (c - a) / (1 + c)
        first_beta, first_target = self.beta.copy(), target.copy()
        for _ in range(self.ROUND):
            beta = shrink(self.beta + step * terms.pull(self.dual))
            move = beta - self.beta
            _dual_step(target, self.dual - terms.margins(balance * (beta + move)), *constants)
            change = target - self.dual
            self.beta += self.RELAXATION * move
            self.dual += self.RELAXATION * change

        def size(values: Array, weight: Array) -> Array:
            return np.sqrt(values**2 @ weight + 1e-20)[:, None]

        error = size(move, metric) * balance * (size(beta, metric) + 0.1)
        error += size(change, terms.weight) / balance * size(target, terms.weight)
        done = error[:, 0] <= self.TOLERANCE * (target @ terms.weight)
        moved = size(target - first_target, terms.weight) + 1e-6
        balance *= (
            np.clip(moved / (size(beta - first_beta, metric) + 1e-6) / balance, 0.1, 10) ** 0.3
        )
        self.settings, self.balance, self.beta, self.dual, self.target = (
            state[~done] for state in (self.settings, balance, self.beta, self.dual, target)
        )
        return beta, done


def _dual_step(
    x: Array, centre: Array, power: Array, bend: Array, slope: Array, shift: Array
) -> None:
    """Move x, in place, towards the root of x = centre + balance * u(x).

    u(x) = (c - a + a x^(-1 / (a + 1))) / (1 + c) is the margin at which LUM's slope is -x. Near
    the current x it is taken as A + B / x, which leaves a quadratic with one positive root.
    """
    t = np.log(x)
    t *= power
    np.exp(t, out=t)
    x *= t
    x *= bend
    t *= slope
    t += shift
    t += centre
    x += t * t
    np.sqrt(x, out=x)
    x += t
    x *= 0.5
    x.clip(1e-7, 1, out=x)
