"""The weighted linear support vector machine, with a free intercept."""

import warnings
from threading import Lock

import numpy as np

from ..arrays import Array

# liblinear stops once its rows' gradients are all alike, which a few rows can be far from the
# optimum. The interior point method is as quick there.
FEW_ROWS = 100

# liblinear shuffles with one generator for the whole process, so its fits must take turns.
_turn = Lock()


def solve_hinge(x: Array, signed: Array, lam: float, precise: bool = False) -> tuple[Array, bool]:
    """Minimise mean(|signed| * max(0, 1 - sign(signed) * (b + x @ beta))) + lam * |beta|^2.

    Returns (b, *beta) and whether the solver converged. Weights of one sign give the constant
    of that sign, and no weights at all give 0. `precise` asks for the objective to about five
    digits; otherwise the tolerance is liblinear's usual one, which is enough for a classifier.
    """
    rows = np.flatnonzero(signed)
    weight, above = np.abs(signed[rows]), signed[rows] > 0
    constant = np.r_[np.sign(signed.sum()), np.zeros(x.shape[1])]
    if above.all() or not above.any():
        return constant, True
    centred = x[rows]
    centre = centred.mean(axis=0)
    centred -= centre
    if not centred.any():
        return constant, True
    # From here on, the problem is that of the weighted rows alone, with a mean weight of 1.
    lam *= len(signed) / weight.sum()
    weight /= weight.mean()
    # liblinear sorts rows by class, so a fixed orientation makes swapping the classes exact.
    orientation, above = (1.0, above) if above[0] else (-1.0, ~above)
    converged = False
    if len(rows) >= FEW_ROWS:
        coef, converged = _liblinear(centred, above, weight, lam, precise)
    if not converged:
        coef, converged = _interior_point(centred, above, weight, lam)
    coef[0] -= centre @ coef[1:]
    return orientation * coef, converged


def _liblinear(
    x: Array, above: Array, weight: Array, lam: float, precise: bool
) -> tuple[Array, bool]:
    """Dual coordinate descent, which takes time linear in the number of rows."""
    from sklearn import config_context
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    # liblinear fits the intercept as a constant column of height h, so it adds lam * (b / h)^2
    # to the objective. The height makes that negligible; a greater one would only slow it.
    height = np.sqrt(max(np.vdot(x, x) / len(x), lam * (1e5 if precise else 1e2)))
    machine = LinearSVC(
        C=1 / (2 * len(x) * lam),
        loss="hinge",
        dual=True,
        tol=1e-5 if precise else 0.1,
        intercept_scaling=height,
        max_iter=150 + 3 * x.shape[1],  # beyond this, the interior point method is quicker
        random_state=0,
    )
    unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
    with _turn, unchecked, warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        machine.fit(x, above, sample_weight=weight)
    return np.r_[machine.intercept_, machine.coef_[0]], bool(machine.n_iter_ < machine.max_iter)


def _interior_point(x: Array, above: Array, weight: Array, lam: float) -> tuple[Array, bool]:
    """A primal-dual interior point method, for what stalls coordinate descent.

    That is a very weak penalty, or covariates of very different sizes; neither slows this one.
    With margins A v, hinge losses xi and slacks s = A v + xi - 1, the optimum has
    ridge * v = A' alpha, alpha + eta = weight, and alpha * s = eta * xi = 0 with all four
    non-negative. Newton steps shrink the two products towards 0.
    """
    n = len(x)
    if x.shape[1] > n:  # the solution lies in the span of the rows
        span, triangle = np.linalg.qr(x.T)
        v, converged = _interior_point(triangle.T, above, weight, lam)
        return np.r_[v[0], span @ v[1:]], converged
    size = np.r_[1, np.maximum(np.abs(x).max(axis=0), np.sqrt(lam))]
    signed = np.column_stack([np.ones(n), x]) / size * np.where(above, 1.0, -1.0)[:, None]
    ridge = np.r_[0, 2 * n * lam / size[1:] ** 2]
    v = np.zeros(len(size))
    state = np.array([weight / 2, weight / 2, np.ones(n), np.full(n, 2.0)])
    reach = 0.0
    for _ in range(200):
        alpha, eta, s, xi = state
        gap = (alpha @ s + eta @ xi) / n
        residual = signed.T @ alpha - ridge * v
        objective = (weight @ xi + ridge @ v**2 / 2) / n
        if max(gap, np.abs(residual).max() / n) < 1e-6 * objective + 1e-12:
            return v / size, True
        target = weight * gap / 2 * max(0.1, (1 - reach) ** 2)  # bolder after a long step
        pull = target / alpha - s - target / eta + xi
        curvature = 1 / (xi / eta + s / alpha)
        root = signed * np.sqrt(curvature)[:, None]
        hessian = root.T @ root
        hessian[np.diag_indices_from(hessian)] += ridge + 1e-13 * hessian.diagonal()
        dv = np.linalg.solve(hessian, residual + signed.T @ (curvature * pull))
        da = curvature * (pull - signed @ dv)
        step = np.array([da, -da, (target - s * da) / alpha - s, (target + xi * da) / eta - xi])
        reach = 1 / max(1, -(step / state).min() / 0.99)
        v += reach * dv
        state += reach * step
    return v / size, False
