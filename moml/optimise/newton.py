"""Newton's method, for problems on which gradients alone make too little progress.

A sparse penalty's norms are smoothed by a logarithmic barrier, which is driven towards 0. Their
Hessian is the primal-dual one (Chan, Golub and Mulet 1999), a good model as blocks near zero.
"""

import numpy as np

from ..arrays import Array
from .objective import Objective
from .penalties import Penalty


def level(objective: Objective, penalty: Penalty, beta: Array, u: Array) -> float:
    """What tolerances are relative to: the penalised objective, kept just above zero."""
    return objective.value(u) + penalty.value(beta) + 1e-8 * objective.mass


class Smoothed:
    """A penalty near `beta`. Each norm costs at most about `barrier` more or less than it should.

    The barrier turns w |b| into the least of w t - barrier log(t^2 - |b|^2) over t. It is in the
    objective's units, so the covariates' units do not matter.
    """

    def __init__(self, penalty: Penalty, beta: Array, barrier: float) -> None:
        self.penalty, self.beta = penalty, beta
        if penalty.sparse:
            self.width = barrier / np.where(penalty.weights > 0, penalty.weights, 1) + 1e-150
            self.radius = np.hypot(penalty.norms(beta), self.width)
            self.stiffness = penalty.spread(penalty.weights / (self.width + self.radius))
        else:
            self.stiffness = penalty.spread(2 * penalty.weights)
        self.gradient = self.stiffness * beta

    def add_hessian(self, hessian: Array, dual: Array | None = None) -> Array:
        """Add to the loss's Hessian, in place. `dual` estimates each norm's gradient."""
        penalty = self.penalty
        np.einsum("ii->i", hessian)[:] += self.stiffness + 1e-300
        if penalty.sparse:
            rows, columns = penalty.within_blocks
            unit = self.beta / penalty.spread(self.radius)
            pull = self.stiffness * (unit if dual is None else dual) / 2
            hessian[rows, columns] -= pull[rows] * unit[columns] + pull[columns] * unit[rows]
        np.einsum("ii->i", hessian)[:] *= 1 + 1e-12
        return hessian

    def next_dual(self, dual: Array | None, direction: Array) -> Array:
        """The dual's own Newton step, held inside the unit ball."""
        penalty, reach = self.penalty, self.width + self.radius
        dual = self.beta / penalty.spread(self.radius) if dual is None else dual
        along = penalty.spread(penalty.total(self.beta * direction) / self.radius)
        dual = (self.beta + direction - dual * along) / penalty.spread(reach)
        bound = 1 - 0.5 * self.width / reach
        return dual / penalty.spread(np.maximum(penalty.norms(dual) / bound, 1))


def minimise(
    objective: Objective, penalty: Penalty, beta: Array, tolerance: float, limit: int = 500
) -> tuple[Array, bool]:
    """The minimiser, and whether the Newton decrement fell within the relative tolerance."""
    from scipy.linalg.lapack import dposv

    # The barrier's total cost, and the damping of locally flat directions, relative to `level`.
    finest = max(tolerance, 1e-10)
    blur, damping, dual = 0.1 if penalty.sparse else finest, 1e-4, None
    share = np.inf
    for _ in range(limit):
        u = objective.margins(beta)
        scale = level(objective, penalty, beta, u)
        share = min(share, scale / len(penalty.sizes))
        local = Smoothed(penalty, beta, blur * share)
        gradient = objective.gradient(u) + local.gradient
        hessian = local.add_hessian(objective.hessian(u, damping * scale / objective.mass), dual)
        _, direction, failed = dposv(hessian.T, -gradient, lower=True, overwrite_a=True)
        if failed:
            damping, dual = max(100 * damping, 1e-6), None
            continue
        decrement = -(gradient @ direction) / scale
        if decrement <= tolerance and blur <= finest and damping <= 1e-4:
            return _pruned(objective, penalty, beta, scale, blur), True
        step = _line_search(objective, local, blur * share, direction, u, -decrement * scale)
        if penalty.sparse:
            dual = local.next_dual(dual, direction)
            if decrement < blur / 2:
                blur = max(blur / 10, finest)
        beta = beta + step * direction
        stalled = step < 0.1 and decrement > tolerance
        damping = min(damping * 10, 1.0) if stalled else max(damping / 10, 1e-12)
    return beta, False


def _pruned(
    objective: Objective, penalty: Penalty, beta: Array, scale: float, blur: float
) -> Array:
    """Zero the blocks that only the barrier keeps from zero, if the objective does not mind."""
    if penalty.sparse:
        cost = penalty.weights * penalty.norms(beta) * len(penalty.sizes) / scale
        for cutoff in np.geomspace(np.sqrt(blur), blur, 6):
            pruned = beta * penalty.spread((cost > cutoff) | (penalty.weights == 0))
            if level(objective, penalty, pruned, objective.margins(pruned)) <= scale * (1 + blur):
                return pruned
    return beta


def _line_search(
    objective: Objective, local: Smoothed, barrier: float, direction: Array, u: Array, start: float
) -> float:
    """A step near the minimum along the direction; backtracking would stop short of the kinks.

    `start` is the slope at a step of 0.
    """
    from scipy.optimize import brentq

    change, known = objective.margins(direction), {0.0: start}

    def slope(step: float) -> float:
        if step not in known:
            pull = Smoothed(local.penalty, local.beta + step * direction, barrier).gradient
            found = objective.slopes(u + step * change) @ change + pull @ direction
            known[step] = 0.0 if abs(found) <= -0.1 * start else found  # flat enough to stop at
        return known[step]

    if not start < 0:
        return 0.0
    low, high = 0.0, 1.0
    while slope(high) < 0 and high < 1e3:
        low, high = high, 2 * high
    if slope(high) <= 0:
        return high
    brentq(slope, low, high, rtol=0.02, xtol=1e-300, disp=False)
    return max(step for step, found in known.items() if found <= 0)
