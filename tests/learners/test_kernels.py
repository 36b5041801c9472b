"""Gaussian and blended rules."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from simulated import ARMS, FORMULA, regret, trial

from moml import Gaussian, MomlError, moml
from moml.optimise.losses import simplex


def ring(frame):
    inside = 1.5 - frame.x1**2 - frame.x2**2
    return np.column_stack([frame.x3, frame.x3 + 2 * np.tanh(inside), frame.x3 - 1])


def steps(frame):
    return np.column_stack(
        [0 * frame.x1, 3.0 * (frame.x1.abs() > 1) - 1.5, 2.0 * (frame.x2 > 1) - 1]
    )


def test_exact_kernel_agrees_with_cvxpy():
    data, lam = trial(60).assign(y=lambda d: d.y - 11), 0.05
    fit = moml(
        FORMULA, data, treatment="arm", propensity="chance", reward="raw", loss="logistic",
        kernel=Gaussian(weighted=False), lam=lam, standardize=False,
    )  # fmt: skip
    x, vertices = data.iloc[:, :4].to_numpy(), simplex(3)
    root = np.linalg.cholesky(np.exp(-cdist(x, x, "sqeuclidean") / (2 * np.median(pdist(x)) ** 2)))
    coef, intercept = cp.Variable((60, 2)), cp.Variable((1, 2))
    f = root @ coef + np.ones((60, 1)) @ intercept
    margin = cp.sum(cp.multiply(f, vertices[np.searchsorted(ARMS, data.arm)]), axis=1)
    loss = (data.y.abs() / data.chance).to_numpy() @ cp.logistic(
        cp.multiply(-np.sign(data.y.to_numpy()), margin)
    )
    cp.Problem(cp.Minimize(loss / 60 + lam * cp.sum_squares(coef))).solve(solver="CLARABEL")
    np.testing.assert_allclose(fit.decision_function(), f.value @ vertices.T, atol=1e-3)


def test_nystrom_is_nearly_as_good_as_the_exact_kernel():
    data = trial(450, truth=ring)
    exact, few = (
        regret(moml(FORMULA, data, treatment="arm", kernel=Gaussian(False, anchors)), ring)
        for anchors in (450, None)
    )
    assert few <= exact + 0.02 and exact < 0.35


@pytest.mark.parametrize("kernel", ["gaussian", "auto"])
def test_survives_48_noise_covariates(kernel):
    data, fresh = trial(700, truth=ring), trial(3000, seed=1)
    noise = np.random.default_rng(0).normal(size=(46, 3700))
    data = data.assign(**{f"n{j}": column[:700] for j, column in enumerate(noise)})
    fresh = fresh.assign(**{f"n{j}": column[700:] for j, column in enumerate(noise)})
    fit = moml("y ~ . - chance", data, treatment="arm", propensity="~ 1", kernel=kernel)
    assert (fit.predict(fresh) == ARMS[ring(fresh).argmax(axis=1)]).mean() > 0.87
    assert fit.selected[:2] == ["x1", "x2"] and len(fit.selected) < 10
    with pytest.raises(MomlError, match="no coefficients"):
        fit.coef()
    assert fit.tidy().selected.sum() == len(fit.selected)


def test_auto_suits_each_shape_and_says_what_it_chose():
    fit = moml(FORMULA, trial(900, truth=steps), treatment="arm", kernel="auto")
    assert regret(fit, steps) < 0.06
    assert fit.tuning.weight.sum() == pytest.approx(1)
    assert "tree" in str(fit.summary()).split("Chosen on held-out")[1]
    assert regret(moml(FORMULA, trial(900), treatment="arm", kernel="auto")) < 0.05


@pytest.mark.parametrize("kernel", ["gaussian", "auto"])
def test_scores_do_not_depend_on_other_rows(kernel):
    fit = moml(FORMULA, trial(300, truth=ring), treatment="arm", kernel=kernel)
    new = trial(50, seed=4)
    np.testing.assert_allclose(fit.decision_function(new[7:8]), fit.decision_function(new)[7:8])
