"""The solvers, against finite differences and cvxpy."""

import numpy as np
import pytest

from moml.optimise import exact, newton, penalties
from moml.optimise.losses import LUM, Exponential, Logistic, Squared, simplex
from moml.optimise.objective import Objective
from moml.optimise.proximal import Batch, Descent, suits_sweep, sweep

PENALTIES = ("l1", "l2", "group")


def problem(kind="raw", n=90, p=5, k=3, seed=0):
    """A design and two-sided weights. Raw rewards weigh one arm a row, and some are negative."""
    rng = np.random.default_rng(seed)
    n, p = (24, 30) if kind == "wide" else (n, p)
    x, arm = rng.normal(size=(n, p)), rng.integers(k, size=n)
    reward = 3 * (arm == x[:, :k].argmax(axis=1)) + rng.normal(size=n)
    if kind == "separable":
        arm, reward = x[:, :k].argmax(axis=1), np.abs(reward)
    if kind == "unscaled":
        x, reward = x * np.logspace(2, -2, p), 30 * reward
    gain = k * np.eye(k)[arm] * reward[:, None]
    if kind == "dense":
        return np.c_[np.ones(n), x], gain - gain.min(1)[:, None], gain.max(1)[:, None] - gain
    return np.c_[np.ones(n), x], gain.clip(0), (-gain).clip(0)


def penalty_for(name, design, k, lam):
    return penalties.build(name, np.arange(design.shape[1] - 1), k).times(lam)


def total(objective, penalty, beta):
    return objective.value(objective.margins(beta)) + penalty.value(beta)


def differences(function, beta, h=1e-6):
    return (
        np.array([function(beta + e) - function(beta - e) for e in h * np.eye(len(beta))]) / h / 2
    )


def by_cvxpy(design, positive, negative, loss, name, lam):
    cp = pytest.importorskip("cvxpy")
    (n, k), a, c = positive.shape, loss.a, loss.c
    coef = cp.Variable((design.shape[1], k - 1))
    u, risk = design @ coef @ simplex(k).T, 0
    for sign, weight in ((1, positive), (-1, negative)):
        if weight.any():  # LUM is the least of t + tail(u + t) over t >= 0
            t = cp.Variable(np.count_nonzero(weight), nonneg=True)
            tail = cp.power(((1 + c) * (sign * u[weight > 0] + t) - c + a) / a, -a) / (1 + c)
            risk += weight[weight > 0] @ (t + tail) / n
    size = {"l1": cp.abs, "l2": cp.square, "group": lambda b: cp.norm(b, axis=1)}[name](coef[1:])
    return cp.Problem(cp.Minimize(risk + lam * cp.sum(size))).solve(
        cp.CLARABEL, tol_gap_abs=1e-11, tol_feas=1e-10
    ), coef.value.ravel()


@pytest.mark.parametrize("kind", ["raw", "dense"])
@pytest.mark.parametrize(
    "loss", [LUM(), LUM(0.1, 3), Logistic(), Exponential(), Squared()], ids=str
)
def test_the_objective_and_its_derivatives(kind, loss):
    design, positive, negative = problem(kind, k=4)
    objective = Objective(design, positive, negative, loss)
    beta = np.random.default_rng(1).normal(0, 0.4, 18)
    u, table = objective.margins(beta), design @ beta.reshape(6, 3) @ simplex(4).T
    plain = (positive * loss.value(table) + negative * loss.value(-table)).sum() / len(design)
    assert objective.value(u) == pytest.approx(plain)
    gradient = differences(lambda b: objective.value(objective.margins(b)), beta)
    assert objective.gradient(u) == pytest.approx(gradient, abs=1e-6)
    hessian = differences(lambda b: objective.gradient(objective.margins(b)), beta)
    assert objective.hessian(u, 0) == pytest.approx(hessian, abs=1e-6)
    assert objective.diagonal(u, 0)[::3] == pytest.approx(np.diag(hessian).reshape(6, 3).mean(1))


@pytest.mark.parametrize("name", PENALTIES)
def test_a_penalty_has_its_derivatives(name):
    penalty = penalties.build(name, np.array([0, 1, 1, 2]), 3)
    beta = np.random.default_rng(2).normal(size=10)
    local = newton.Smoothed(penalty, beta, 0)
    assert local.gradient == pytest.approx(differences(penalty.value, beta), abs=1e-7)
    hessian = differences(lambda b: newton.Smoothed(penalty, b, 0).gradient, beta)
    assert local.add_hessian(np.zeros((10, 10))) == pytest.approx(hessian, abs=1e-7)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("kind", ["raw", "dense", "wide", "unscaled", "separable"])
@pytest.mark.parametrize(
    ("loss", "lam"), [(LUM(), 0.1), (LUM(0.1, 1000), 0.01), (LUM(1, 10), 1e-5)], ids=str
)
def test_the_minimum_is_cvxpys(name, kind, loss, lam):
    data = problem(kind)
    objective, penalty = Objective(*data, loss), penalty_for(name, data[0], 3, lam)
    beta, converged = exact.minimise(objective, penalty, np.zeros(penalty.sizes.sum()))
    optimum, theirs = by_cvxpy(*data, loss, name, lam)
    assert converged
    assert total(objective, penalty, beta) <= total(objective, penalty, theirs) * (1 + 1e-8)
    assert total(objective, penalty, beta) == pytest.approx(optimum, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("name", ["l1", "group"])
@pytest.mark.parametrize(
    "loss", [LUM(), LUM(1, 100), Logistic(), Exponential(), Squared()], ids=str
)
def test_zeros_are_exact_and_optimal_from_any_start(name, loss):
    data = problem(p=12)
    objective, penalty = Objective(*data, loss), penalty_for(name, data[0], 3, 0.6)
    for size in (0, 0.1, 1e4):
        start = size * np.random.default_rng(3).normal(size=26)
        beta, converged = exact.minimise(objective, penalty, start)
        pull = penalty.norms(objective.gradient(objective.margins(beta)))
        zero = penalty.norms(beta) == 0
        assert converged and 0 < zero.sum() < len(zero) - 1
        assert (pull[zero] <= 0.6).all()
        assert pull[~zero] == pytest.approx(penalty.weights[~zero], abs=1e-3)


def test_a_fit_that_stops_short_says_so(monkeypatch):
    data = problem("wide")
    objective, penalty = Objective(*data, LUM(0.1, 1000)), penalty_for("l1", data[0], 3, 1e-3)
    assert not newton.minimise(objective, penalty, np.zeros(62), 1e-9, limit=3)[1]
    monkeypatch.setattr(exact, "NEWTON_LIMIT", 10)
    assert not exact.minimise(objective, penalty, np.zeros(62))[1]


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("kind", ["raw", "dense", "wide", "unscaled", "separable"])
@pytest.mark.parametrize("loss", [LUM(), Logistic(), Exponential(), Squared()], ids=str)
def test_descent_follows_the_path_of_every_fold(name, kind, loss):
    design, positive, negative = problem(kind)
    training = np.arange(len(design)) % 3 != np.arange(3)[:, None]
    batch = Batch(design.T[None].astype(np.float32), positive, negative, training)
    descent = Descent(batch, loss, np.zeros_like(batch.diagonal))
    for lam in (3, 1, 0.3):
        penalty = penalty_for(name, design, 3, lam)
        found = descent.minimise(penalty, 1e-9, limit=2000)
    for rows, beta in zip(training, found):
        objective = Objective(design[rows], positive[rows], negative[rows], loss)
        best = total(objective, penalty, exact.minimise(objective, penalty, 0 * beta)[0])
        assert total(objective, penalty, beta) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("kind", ["raw", "dense", "wide", "unscaled", "separable"])
def test_a_sweep_comes_near_every_minimum(name, kind):
    data = problem(kind)
    losses = LUM(0.1, 1000), LUM(1, 10), LUM(10, 0.1), LUM(10, 100)
    settings = [(loss, lam) for loss in losses for lam in (10, 0.1, 0.001)]
    assert suits_sweep(settings, 6, *data[1:])
    found = sweep(*data, penalty_for(name, data[0], 3, 1), settings)
    for (loss, lam), beta in zip(settings, found):
        objective, penalty = Objective(*data, loss), penalty_for(name, data[0], 3, lam)
        best = total(objective, penalty, exact.minimise(objective, penalty, beta)[0])
        assert total(objective, penalty, beta) == pytest.approx(best, rel=1e-3)


def test_only_grids_of_hard_lum_losses_are_swept():
    weights = problem()[1:]
    assert not suits_sweep([(LUM(), 1.0)] * 9, 6, *weights)
    assert not suits_sweep([(LUM(1, 100), 1.0)] * 9 + [(Logistic(), 1.0)], 6, *weights)
    assert not suits_sweep([(LUM(1, 100), 1.0)] * 9, 10**6, *weights)
