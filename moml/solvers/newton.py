"""Newton's method, for losses too near the hinge for gradients to make progress.

A sparse penalty's norms become sqrt(norm^2 + s^2), with s driven towards 0. Its Hessian is the
primal-dual one (Chan, Golub and Mulet 1999), which stays a good model as blocks near zero.
"""

import numpy as np

from ..penalties import Penalty
from ..study import Array
from .objective import Objective

FINAL_SMOOTHING = 1e-9


def penalised_hessian(
    hessian: Array, penalty: Penalty, beta: Array, smoothing: float, dual: Array | None = None
) -> Array:
    """Add the penalty's Hessian, in place. `dual` estimates each block's direction."""
    stiffness = penalty.stiffness(beta, smoothing)
    diagonal = np.diag_indices(len(beta))
    if penalty.sparse:
        unit = beta / penalty.spread(np.hypot(penalty.norms(beta), smoothing))
        dual = unit if dual is None else dual
        if np.count_nonzero(penalty.weights[penalty.sizes > 1]):
            block = penalty.spread(np.arange(len(penalty.sizes)))
            cross = np.outer(stiffness * dual / 2, unit) * (block[:, None] == block)
            hessian -= cross + cross.T
        else:
            stiffness = stiffness * (1 - dual * unit)
    hessian[diagonal] += stiffness
    hessian[diagonal] = hessian[diagonal] * (1 + 1e-11) + 1e-300
    return hessian


def minimise(
    objective: Objective, penalty: Penalty, beta: Array, tolerance: float, limit: int = 400
) -> tuple[Array, bool]:
    """The minimiser, and whether the Newton decrement fell within the relative tolerance."""
    from scipy.linalg.lapack import dposv

    u = objective.margins(beta)
    smoothing = 1e-2 if penalty.sparse else FINAL_SMOOTHING
    dual = beta / penalty.spread(np.hypot(penalty.norms(beta), smoothing))
    floor = 1e-4
    for _ in range(limit):
        gradient = objective.gradient(u) + penalty.stiffness(beta, smoothing) * beta
        hessian = penalised_hessian(objective.hessian(u, floor), penalty, beta, smoothing, dual)
        _, direction, failed = dposv(hessian.T, -gradient, lower=True, overwrite_a=True)
        if failed:
            floor = max(100 * floor, 1e-6)
            continue
        decrement = -(gradient @ direction) / objective.mass
        if decrement <= tolerance and smoothing <= FINAL_SMOOTHING:
            return beta, True
        change = objective.margins(direction)
        step = _line_search(objective, penalty, smoothing, beta, direction, u, change)
        if penalty.sparse:
            dual = _next_dual(penalty, beta, direction, dual, smoothing)
            if decrement < 0.1 * smoothing:
                smoothing = max(smoothing / 10, FINAL_SMOOTHING)
        beta, u = beta + step * direction, u + step * change
        # The floor damps directions in which the loss is locally flat.
        floor = min(floor * 10, 1.0) if step < 0.1 else max(floor / 10, 1e-12)
    return beta, False


def _next_dual(
    penalty: Penalty, beta: Array, direction: Array, dual: Array, smoothing: float
) -> Array:
    norm = penalty.spread(np.hypot(penalty.norms(beta), smoothing))
    along = penalty.spread(penalty.total(beta * direction)) / norm
    dual = (beta + direction - dual * along) / norm
    return dual / penalty.spread(np.maximum(penalty.norms(dual), 1))


def _line_search(
    objective: Objective,
    penalty: Penalty,
    smoothing: float,
    beta: Array,
    direction: Array,
    u: Array,
    change: Array,
) -> float:
    """A step near the minimum along the direction; backtracking would stop short of the kinks."""
    from scipy.optimize import brentq

    known: dict[float, float] = {}

    def slope(step: float) -> float:
        if step not in known:
            trial = beta + step * direction
            pull = (penalty.stiffness(trial, smoothing) * trial) @ direction
            known[step] = objective.slopes(u + step * change) @ change + pull
        return known[step]

    start, low, high = slope(0.0), 0.0, 1.0
    while slope(high) < 0.1 * start and high < 1e3:
        low, high = high, 2 * high
    if start >= 0 or slope(high) <= -0.1 * start:
        return high if start < 0 else 0.0
    return float(brentq(slope, low, high, rtol=0.05, xtol=1e-14, disp=False))
