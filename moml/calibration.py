"""Expected outcomes and reward ratios that agree with the rule."""

import numpy as np

from .losses import LUM, Loss
from .nuisance.outcome import OutcomeModel
from .study import Array


def expected(
    model: OutcomeModel, z: Array, scores: Array, allowed: Array, cost: Array, sign: float
) -> Array:
    """The outcome model's (n, k) means, pooled where they rank eligible arms against the rule.

    Along the rule's ranking, each mean net of cost moves to the middle of the least and the
    greatest sequences that never rise and enclose them. Ties are broken in the rule's favour.
    """
    k, (low, high) = len(cost), model.bounds
    step = 1e-9 * model.unit
    mean = model.mean(z).clip(low + k * step, high - k * step)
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
