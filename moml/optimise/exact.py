"""The minimiser to full accuracy: SciPy's L-BFGS-B in whitened coordinates.

For a sparse penalty it works on the blocks that are not zero, where the objective is smooth.
Newton's method steps in where that does not reach the optimum.
"""

import numpy as np

from ..arrays import Array
from . import newton
from .losses import Loss
from .objective import Objective
from .penalties import Penalty

TOLERANCE = 1e-11  # on the objective's distance from its minimum, relative to the objective
FULL_WHITENING = 200  # with more coefficients than this, a diagonal scaling is cheaper
NEWTON_LIMIT = 5000


def is_soft(loss: Loss) -> bool:
    """Whether gradients alone minimise this loss quickly."""
    return loss.stiffness <= 15


def minimise(
    objective: Objective, penalty: Penalty, beta: Array, tolerance: float = TOLERANCE
) -> tuple[Array, bool]:
    """The minimiser from a warm start, and whether it was reached."""
    zero = np.zeros_like(beta)
    if not _level(objective, penalty, beta) <= _level(objective, penalty, zero):
        beta = zero
    if is_soft(objective.loss) or len(beta) > NEWTON_LIMIT:
        # The whitening vouches for convergence only near the point where it was made.
        for _ in range(5):
            beta, flat, fall = _quasi_newton(objective, penalty, beta, tolerance)
            if fall < 0.3:
                if flat and not _wrongly_zero(objective, penalty, beta).any():
                    return beta, True
                break
    beta, converged = by_newton(objective, penalty, beta, tolerance)
    return _quasi_newton(objective, penalty, beta, tolerance)[0], converged


def by_newton(
    objective: Objective, penalty: Penalty, beta: Array, tolerance: float
) -> tuple[Array, bool]:
    """Newton's method on a growing working set of blocks."""
    q = objective.k - 1
    softer = objective.loss.softer()
    if softer is not None and not beta.any():
        beta, _ = by_newton(objective.with_loss(softer), penalty, beta, 1e-5)
    working = _in_use(penalty, beta) | _wrongly_zero(objective, penalty, beta)
    while True:
        features = _features(penalty.spread(working), q)
        entries = features.repeat(q)
        working = entries[penalty.starts]
        if entries.sum() > NEWTON_LIMIT:
            return beta, False
        part, converged = newton.minimise(
            objective.only(features), penalty.only(working), beta[entries], tolerance
        )
        beta = np.zeros_like(beta)
        beta[entries] = part
        missed = _wrongly_zero(objective, penalty, beta) & ~working
        if not missed.any():
            return beta, converged
        working |= missed


def _level(objective: Objective, penalty: Penalty, beta: Array) -> float:
    return newton.level(objective, penalty, beta, objective.margins(beta))


def _features(entries: Array, q: int) -> Array:
    """The features that have any of these entries."""
    return np.logical_or.reduce(entries.reshape(-1, q), axis=1)


def _in_use(penalty: Penalty, beta: Array) -> Array:
    return (penalty.norms(beta) > 0) | (penalty.weights == 0) | (not penalty.sparse)


def _wrongly_zero(objective: Objective, penalty: Penalty, beta: Array) -> Array:
    """Blocks at zero that the loss pulls on harder than the penalty holds them."""
    zero = ~_in_use(penalty, beta)
    if not zero.any():
        return zero
    pull = penalty.norms(objective.gradient(objective.margins(beta)))
    return zero & (pull > penalty.weights * (1 + 1e-6))


def _quasi_newton(
    whole: Objective, penalty: Penalty, start: Array, tolerance: float
) -> tuple[Array, bool, float]:
    """L-BFGS-B on the blocks in use, scaled so that the Hessian at the start is the identity.

    Returns where it ended, whether the gradient vanished there, and the objective's relative fall.
    """
    from scipy.optimize import minimize

    q = whole.k - 1
    used = _in_use(penalty, start)
    free, penalty = penalty.spread(used), penalty.only(used)
    features = _features(free, q)
    objective, inner = whole.only(features), free[features.repeat(q)]
    origin, padded = start[free], start[features.repeat(q)]
    u = objective.margins(padded)
    scale = newton.level(objective, penalty, origin, u)
    root = _whitening(objective, newton.Smoothed(penalty, origin, 0), u, inner, scale)

    def apply(factor: Array, vector: Array) -> Array:
        return factor @ vector if factor.ndim == 2 else factor * vector

    def evaluate(theta: Array) -> tuple[float, Array]:
        padded[inner] = beta = origin + apply(root, theta)
        u = objective.margins(padded)
        gradient = objective.gradient(u)[inner] + newton.Smoothed(penalty, beta, 0).gradient
        return newton.level(objective, penalty, beta, u) / scale, apply(root.T, gradient) / scale

    bound = np.sqrt(tolerance / len(origin))
    limit = 40 if root.ndim == 2 else 500
    options = {"gtol": bound, "ftol": 0, "maxiter": limit, "maxfun": 2 * limit}
    found = minimize(evaluate, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)
    beta = np.zeros_like(start)
    beta[free] = origin + apply(root, found.x)
    return beta, bool(found.jac @ found.jac <= 10 * tolerance), 1 - found.fun


def _whitening(
    objective: Objective, local: newton.Smoothed, u: Array, inner: Array, scale: float
) -> Array:
    """The inverse root of the Hessian over `scale`, or as a vector that of its diagonal."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    floor = 1e-4 * scale / objective.mass
    if len(local.beta) <= FULL_WHITENING:
        hessian = local.add_hessian(objective.hessian(u, floor)[np.ix_(inner, inner)])
        factor, failed = dpotrf(hessian)
        if not failed:
            return np.sqrt(scale) * dtrtri(factor)[0]
    return np.sqrt(scale) / np.sqrt(objective.diagonal(u, floor)[inner] + local.stiffness + 1e-300)
