"""The minimiser to full accuracy: SciPy's L-BFGS-B in whitened coordinates.

For a sparse penalty it works on the blocks that are not zero, where the objective is smooth.
Newton's method steps in where that does not reach the optimum.
"""

import numpy as np

from ..losses import Loss
from ..penalties import Penalty
from ..study import Array
from . import newton
from .objective import Objective

TOLERANCE = 1e-11  # on the objective's distance from its minimum, relative to the total weight
FULL_WHITENING = 200  # with more coefficients than this, a diagonal scaling is cheaper
NEWTON_LIMIT = 5000


def is_soft(loss: Loss) -> bool:
    """Whether gradients alone minimise this loss quickly."""
    return loss.stiffness <= 15


def minimise(
    objective: Objective, penalty: Penalty, beta: Array, tolerance: float = TOLERANCE
) -> tuple[Array, bool]:
    """The minimiser from a warm start, and whether it was reached."""
    if is_soft(objective.loss) or len(beta) > NEWTON_LIMIT:
        beta, converged = _quasi_newton(objective, penalty, beta, tolerance)
        if converged and not _wrongly_zero(objective, penalty, beta).any():
            return beta, True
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
        features = penalty.spread(working).reshape(-1, q).any(axis=1)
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
            break
        working |= missed
    if penalty.sparse:
        beta *= penalty.spread(_in_use(penalty, beta, 100 * newton.FINAL_SMOOTHING))
    return beta, converged


def _in_use(penalty: Penalty, beta: Array, above: float = 0.0) -> Array:
    return (penalty.norms(beta) > above) | (penalty.weights == 0) | (not penalty.sparse)


def _wrongly_zero(objective: Objective, penalty: Penalty, beta: Array) -> Array:
    """Blocks at zero that the loss pulls on harder than the penalty holds them."""
    zero = ~_in_use(penalty, beta)
    if not zero.any():
        return zero
    pull = penalty.norms(objective.gradient(objective.margins(beta)))
    return zero & (pull > penalty.weights * (1 + 1e-6))


def _quasi_newton(
    whole: Objective, penalty: Penalty, start: Array, tolerance: float
) -> tuple[Array, bool]:
    """L-BFGS-B on the blocks in use, scaled so that the Hessian at the start is the identity."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import minimize

    q = whole.k - 1
    used = _in_use(penalty, start)
    free, penalty = penalty.spread(used), penalty.only(used)
    features = free.reshape(-1, q).any(axis=1)
    objective, inner = whole.only(features), free[features.repeat(q)]
    origin, padded = start[free], start[features.repeat(q)]
    u = objective.margins(padded)
    if len(origin) <= FULL_WHITENING:
        hessian = objective.hessian(u, 1e-4)[np.ix_(inner, inner)]
        hessian = newton.penalised_hessian(hessian, penalty, origin, 1e-150)
        root = solve_triangular(cholesky(hessian / objective.mass), np.eye(len(origin)))
        apply = np.matmul
    else:
        diagonal = objective.diagonal(u, 1e-4)[inner] + penalty.stiffness(origin)
        root, apply = np.sqrt(objective.mass / (diagonal + 1e-300)), np.multiply

    def evaluate(theta: Array) -> tuple[float, Array]:
        padded[inner] = beta = origin + apply(root, theta)
        u = objective.margins(padded)
        gradient = objective.gradient(u)[inner] + penalty.stiffness(beta) * beta
        value = objective.value(u) + penalty.value(beta)
        return value / objective.mass, apply(root.T, gradient) / objective.mass

    bound = np.sqrt(tolerance / len(origin))
    limit = 40 if len(origin) <= FULL_WHITENING else 500
    options = {"gtol": bound, "ftol": 0, "maxiter": limit, "maxfun": 2 * limit}
    found = minimize(evaluate, np.zeros(len(origin)), jac=True, method="L-BFGS-B", options=options)
    beta = np.zeros_like(start)
    beta[free] = origin + apply(root, found.x)
    return beta, bool(found.jac @ found.jac <= 10 * tolerance)
