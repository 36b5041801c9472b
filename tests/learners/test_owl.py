"""The hinge solver, and the treatment rules built on it."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist

from moml import Gaussian, MomlError, load, moml
from moml.optimise.svm import solve_hinge

METHODS = ["owl_ovr", "owl_ovo", "fbsvm"]
FORMULA = "y ~ x1 + x2 + x3 + x4"
RAW = {"treatment": "arm", "reward": "raw", "standardize": False}


def objective(x, signed, lam, coef):
    margins = np.sign(signed) * (coef[0] + x @ coef[1:])
    return np.mean(np.abs(signed) * np.maximum(1 - margins, 0)) + lam * coef[1:] @ coef[1:]


def by_cvxpy(x, signed, lam):
    coef = cp.Variable(x.shape[1] + 1)
    losses = cp.pos(1 - cp.multiply(np.sign(signed), coef[0] + x @ coef[1:]))
    risk = np.abs(signed) @ losses / len(x) + lam * cp.sum_squares(coef[1:])
    cp.Problem(cp.Minimize(risk)).solve(solver="CLARABEL")
    return coef.value


def trial(n, seed=0, shares=(1 / 3, 1 / 3, 1 / 3), curved=False):
    """A frame and its true means."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 4))
    first = 1.5 * (x[:, 0] ** 2 - 1) if curved else 1.5 * x[:, 0]
    means = np.column_stack([first, 1.5 * x[:, 1], -first - x[:, 1]])[:, : len(shares)] + x[:, [2]]
    arm = rng.choice(len(shares), n, p=shares)
    frame = pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"])
    return frame.assign(arm=arm, y=rng.normal(means[np.arange(n), arm])), means


def regret(fit, frame, means):
    got = means[np.arange(len(frame)), fit.predict(frame).to_numpy(int)].mean()
    return (means.max(axis=1).mean() - got) / (means.max(axis=1).mean() - means.mean())


@pytest.mark.parametrize("lam", [1e-6, 1e-3, 0.1, 10])
@pytest.mark.parametrize(("n", "p"), [(12, 2), (30, 60), (300, 6)])
def test_the_solver_reaches_cvxpys_optimum(n, p, lam):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, p))
    signed = (x[:, 0] + rng.normal(0.3, 2, n)) * (rng.random(n) < 0.8)
    x = 20 + x * rng.choice([0.1, 1, 3], p)
    best = objective(x, signed, lam, by_cvxpy(x, signed, lam))
    for precise, tolerance in ((True, 1e-5), (False, 1e-2)):
        coef, converged = solve_hinge(x, signed, lam, precise)
        assert converged
        assert objective(x, signed, lam, coef) <= best * (1 + tolerance) + 1e-9


def test_weights_of_one_sign_give_a_constant():
    x = np.arange(6.0).reshape(3, 2)
    for weight in (-2.0, 0.0, 3.0):
        assert solve_hinge(x, np.full(3, weight), 0.1)[0].tolist() == [np.sign(weight), 0, 0]


@pytest.mark.parametrize("method", ["moml", "owl_ovr", "owl_ovo"])
def test_two_arms_solve_equation_2_6(method):
    frame, _ = trial(200, shares=(0.3, 0.7))
    fit = moml(
        FORMULA, frame, propensity={0: 0.3, 1: 0.7}, method=method, loss="hinge", lam=0.05, **RAW
    )
    x, signed = frame.iloc[:, :4].to_numpy(), frame.y * np.where(frame.arm, -1 / 0.7, 1 / 0.3)
    expected = by_cvxpy(x, signed.to_numpy(), 0.05)
    np.testing.assert_allclose(fit.coef(), np.outer(expected, [1, -1]), atol=5e-3)


def test_the_kernel_hinge_matches_the_representer_solution():
    frame, _ = trial(60, shares=(0.5, 0.5), curved=True)
    options = {"loss": "hinge", "lam": 0.01, "kernel": Gaussian(weighted=False)}
    fit = moml(FORMULA, frame, propensity={0: 0.5, 1: 0.5}, **options, **RAW)
    x, signed = frame.iloc[:, :4].to_numpy(), frame.y.to_numpy() * np.where(frame.arm, -2, 2)
    root = np.linalg.cholesky(np.exp(-cdist(x, x, "sqeuclidean") / (2 * np.median(pdist(x)) ** 2)))
    coef = by_cvxpy(root, signed, 0.01)
    np.testing.assert_allclose(fit.decision_function()[0], coef[0] + root @ coef[1:], atol=5e-3)


def test_the_extensions_are_the_papers():
    shares = np.array([0.2, 0.3, 0.5])
    frame, _ = trial(300, shares=shares)
    x, y, arm = frame.iloc[:, :4].to_numpy(), frame.y.to_numpy(), frame.arm.to_numpy()
    options = {"propensity": dict(enumerate(shares)), "lam": 0.05, **RAW}

    rest = [np.where(arm == j, y / shares[j], -y / (1 - shares[j])) for j in range(3)]
    expected = np.column_stack([by_cvxpy(x, signed, 0.05) for signed in rest])
    fit = moml(FORMULA, frame, method="owl_ovr", **options)
    np.testing.assert_allclose(fit.coef(), expected, atol=5e-3)

    pairs = np.array(list(combinations(range(3), 2)))
    signs = [(arm == first) * 1.0 - (arm == second) for first, second in pairs]
    coef = np.column_stack([by_cvxpy(x, sign * y / shares[arm], 0.05) for sign in signs])
    f = coef[0] + x @ coef[1:]
    widest = np.abs(f).argmax(axis=1)
    winner = pairs[widest, (f[np.arange(300), widest] < 0).astype(int)]
    assert (moml(FORMULA, frame, method="owl_ovo", **options).predict() == winner).mean() > 0.99


@pytest.mark.parametrize(
    "options",
    [
        *({"method": method} for method in METHODS),
        *({"method": method, "reward": "raw"} for method in METHODS[:2]),
        *({"method": method, "loss": "logistic"} for method in METHODS[:2]),
        {"method": "owl_ovr", "criterion": "loss"},
        {"method": "fbsvm", "criterion": "value"},
    ],
    ids=str,
)
def test_low_regret_on_an_easy_linear_trial(options):
    fit = moml(FORMULA, trial(1500)[0], treatment="arm", **options)
    assert fit.converged
    assert regret(fit, *trial(4000, seed=1)) < 0.25


@pytest.mark.parametrize(
    "options",
    [*({"method": m} for m in METHODS), {"method": "owl_ovo", "loss": "logistic"}],
    ids=str,
)
def test_a_kernel_finds_a_curved_rule_that_can_be_saved(options, tmp_path):
    options = {"kernel": "gaussian", "cv": 2, "lam": 0.001, **options}
    fit = moml(FORMULA, trial(800, curved=True)[0], treatment="arm", **options)
    new, means = trial(2000, seed=1, curved=True)
    assert regret(fit, new, means) < 0.25
    fit.save(tmp_path / "rule")
    assert load(tmp_path / "rule").decision_function(new).equals(fit.decision_function(new))


@pytest.mark.parametrize("method", METHODS)
def test_patients_get_the_best_arm_that_they_may_have(method):
    fit = moml(FORMULA, trial(1500)[0], treatment="arm", method=method, eligible={0: "x4 > 0"})
    new, means = trial(4000, seed=1)
    barred, chosen = (new.x4 <= 0).to_numpy(), fit.predict(new).to_numpy(int)
    assert (chosen[barred] != 0).all()
    second_choice = barred & (means.argmax(axis=1) == 0)
    assert (chosen == 1 + means[:, 1:].argmax(axis=1))[second_choice].mean() > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_the_rule_ignores_row_order_arm_names_and_outcome_units(method):
    frame, _ = trial(300)
    names = {0: "c", 1: "a", 2: "b"}
    other = frame.assign(arm=frame.arm.map(names), y=100 - 7 * frame.y)[::-1]
    first = moml(FORMULA, frame, treatment="arm", method=method).predict(frame)
    second = moml(FORMULA, other, treatment="arm", method=method, maximize=False).predict(frame)
    assert first.map(names).tolist() == second.tolist()


def test_tuning_on_a_validation_frame_scores_the_papers_value():
    frame, held = trial(300)[0], trial(300, seed=1)[0]
    options = {"method": "owl_ovr", "propensity": dict.fromkeys(range(3), 1 / 3), **RAW}
    fit = moml(FORMULA, frame, lam=[10, 0.1], validation=held, criterion="value", **options)
    for row in fit.tuning.itertuples():
        followed = moml(FORMULA, frame, lam=row.lam, **options).predict(held) == held.arm
        assert row.score == pytest.approx(held.y[followed].mean(), abs=0.05)
    assert fit.tuning.chosen.tolist() == [False, True]


def test_fbsvm_takes_raw_rewards_only_if_none_is_negative():
    frame, _ = trial(1500)
    with pytest.raises(MomlError, match="negative"):
        moml(FORMULA, frame, method="fbsvm", **RAW)
    fit = moml("y > 0.5 ~ x1 + x2 + x3 + x4", frame, method="fbsvm", **RAW)
    assert regret(fit, *trial(4000, seed=1)) < 0.25
