"""Expected outcomes and reward ratios that agree with the rule."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..intake.study import Study
from ..nuisance.dropout import Followed
from ..nuisance.outcome import OutcomeModel
from ..optimise.losses import LUM, Loss

TRUST = 0.2  # the prior standard deviation of each source's weight, around one half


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


def expected(
    model: OutcomeModel, mean: Array, scores: Array, allowed: Array, cost: Array, sign: float
) -> Array:
    """The outcome model's (n, k) means, pooled where they rank eligible arms against the rule.

    Along the rule's ranking, each mean net of cost moves to the middle of the least and the
    greatest sequences that never rise and enclose them. Ties are broken in the rule's favour.
    """
    k, (low, high) = len(cost), model.bounds
    step = 1e-9 * model.unit
    mean = mean.clip(low + k * step, high - k * step)
    order = np.argsort(np.where(allowed, -scores, np.inf), axis=1, kind="stable")
    net = np.take_along_axis(np.where(allowed, sign * mean - cost, np.nan), order, axis=1)
    middle = (
        np.fmin.accumulate(net, axis=1) + np.fmax.accumulate(net[:, ::-1], axis=1)[:, ::-1]
    ) / 2
    ranked = (sign * (middle + cost[order])).clip(low + k * step, high - k * step)
    # Where a bound held the best arm back, the others must come down to it.
    net = np.fmin.accumulate(sign * ranked - cost[order], axis=1) - step * np.arange(k)
    np.put_along_axis(ranked, order, sign * (net + cost[order]), axis=1)
    return np.where(allowed, ranked.clip(low, high), mean)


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
