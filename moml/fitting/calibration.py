"""Expected outcomes and reward ratios that agree with the rule."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..intake.study import Study
from ..nuisance.protocols import Followed
from ..optimise.losses import LUM, Loss

TRUST = 0.2  # the prior standard deviation of each source's weight, around one half
# Where the outcome model sees less, an arm's advantage is this share of what the rule's scores
# imply. Those are fitted to the same patients, and so overstate it.
LEAST_SHARE = 0.25


@dataclass(frozen=True)
class Calibration:
    """Averages two estimates of the arms' effects: the outcome model's and the rule's scores."""

    own: float  # the weight of the outcome model's
    slope: float  # outcome units per unit of score
    offset: Array  # (k,) keeps each arm's overall mean

    def apply(self, mean: Array, scores: Array) -> Array:
        return mean + (self.own - 1) * _effects(mean) + self.slope * _effects(scores) + self.offset


def _effects(values: Array) -> Array:
    return values - values.mean(axis=1, keepdims=True)


def calibrate(study: Study, followed: Followed, mean: Array, margins: Array) -> Calibration:
    """Weigh cross-fitted means against held-out margins, by how they predict the outcomes."""
    sources = np.array([_effects(mean), _effects(margins)])
    centres = sources.mean(axis=1)
    sources -= centres[:, None]
    slope = np.vdot(*sources) / (np.vdot(sources[1], sources[1]) + 1e-300)
    rows, root = np.arange(study.n), np.sqrt(study.weight * followed.weight)
    design = sources[:, rows, study.arm].T * [1, slope]
    residual = (followed.y - mean[rows, study.arm] + design @ [0.5, -0.5]) * root
    design *= root[:, None]
    prior = np.eye(2) * (np.mean(residual**2) / TRUST**2 + 1e-300)
    own, share = (0.5 + np.linalg.solve(design.T @ design + prior, residual @ design)).clip(0)
    return Calibration(float(own), float(share * slope), [1 - own, -share * slope] @ centres)


def least_slope(study: Study, rewards: Array, scores: Array, allowed: Array) -> float:
    """The least advantage, in outcome units, that a unit of the rule's score stands for.

    It is a share of the slope of the (n, k) rewards on the scores, or of its standard error.
    """
    count = allowed.sum(axis=1, keepdims=True)
    y, u = (
        (a - (a * allowed).sum(axis=1, keepdims=True) / count) * allowed for a in (rewards, scores)
    )
    products, squares = study.weight * np.vecdot(y, u), study.weight @ np.vecdot(u, u)
    return float(LEAST_SHARE * max(products.sum(), np.linalg.norm(products)) / (squares or np.inf))


def agreeing(
    mean: Array,
    scores: Array,
    allowed: Array,
    cost: Array,
    sign: float,
    bounds: tuple[float, float],
    slope: float,
) -> Array:
    """The (n, k) means, moved so that they rank the allowed arms as the rule does, net of cost.

    Along the rule's ranking, each net mean first moves to the middle of the least and the greatest
    sequences that never rise and enclose them. Neighbours are then parted by at least `slope`
    times the difference in their scores. No mean goes more than halfway to a bound in either step.
    """
    order = np.argsort(np.where(allowed, -scores, np.inf), axis=1, kind="stable")
    net, scores = (
        np.take_along_axis(np.where(allowed, a, np.nan), order, axis=1)
        for a in (sign * mean - cost, scores)
    )
    highest_after = np.fmax.accumulate(net[:, ::-1], axis=1)[:, ::-1]
    pooled = sign * ((np.fmin.accumulate(net, axis=1) + highest_after) / 2 + cost[order])
    low, high = bounds
    pooled = pooled.clip(
        (low + mean.min(axis=1, keepdims=True)) / 2, (high + mean.max(axis=1, keepdims=True)) / 2
    )
    # Where a bound held the best arm back, the others must come down to it.
    net = np.fmin.accumulate(sign * pooled - cost[order], axis=1)
    pooled = (sign * (net + cost[order])).clip(low, high)
    lacking = np.fmax(np.diff(net, axis=1) - slope * np.diff(scores, axis=1), 0)
    move = -sign * np.c_[np.zeros(len(net)), lacking].cumsum(axis=1)
    move -= move.mean(axis=1, keepdims=True)
    room = np.where(move > 0, high - pooled, pooled - low).clip(1e-300) / 2
    move /= np.fmax.reduce(np.abs(move) / room, axis=1, keepdims=True, initial=1)
    parted = np.empty_like(mean)
    np.put_along_axis(parted, order, pooled + move, axis=1)
    return np.where(allowed, parted, mean)


def ratios_of_means(mean: Array, reference: int) -> Array:
    """NaN unless both means are positive."""
    positive = np.where(mean > 0, mean, np.nan)
    return positive / positive[:, [reference]]


def ratios_of_slopes(loss: Loss, scores: Array, reference: int) -> Array:
    """Theorem 5 of Zhang et al. (2020); NaN where both scores are in a LUM's linear part."""
    slope = loss.slope(scores)
    ratios = slope[:, [reference]] / slope
    if isinstance(loss, LUM):
        flat = scores <= loss.c / (1 + loss.c)
        ratios[flat & flat[:, [reference]]] = np.nan
    ratios[:, reference] = 1
    return ratios
