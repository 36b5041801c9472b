"""The regression behind the outcome and dropout models, against plain fits."""

import numpy as np
from scipy.special import expit
from statsmodels.duration.hazard_regression import PHReg

from moml.nuisance import regression
from moml.nuisance.cox import Times


def draw(n, p, seed=0):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n, p)), rng.integers(2, size=n)


def test_finds_curves_products_and_interactions_among_noise():
    rng, z, arm = draw(1000, 30)
    base = z[:, 0] + np.sin(2 * z[:, 1]) + z[:, 2] * z[:, 3]
    truth = np.column_stack([base, base + z[:, 4] ** 2])
    y = truth[np.arange(1000), arm] + rng.normal(size=1000)
    fold = np.arange(1000) % 5
    found = regression.fit(z, regression.Response(y, np.ones(1000), arm), 2, fold)
    assert np.mean((found.linear(z, fold) - truth) ** 2) < 0.1


def test_noise_is_not_fitted_in_the_left_out_fold():
    rng, z, arm = draw(200, 100)
    y, fold = rng.normal(size=200), np.arange(200) % 5
    found = regression.fit(z, regression.Response(y, np.ones(200), arm), 2, fold)
    assert np.mean(found.linear(z, fold) ** 2) < 0.15


def test_logistic_fit_uses_all_rows_of_a_large_study():
    rng, z, arm = draw(60_000, 2)
    truth = np.column_stack([z[:, 0] - 2, z[:, 0] - 2 + 0.5 * z[:, 1]])
    y = rng.random(60_000) < expit(truth[np.arange(60_000), arm])
    found = regression.fit(z, regression.YesNo(y * 1.0, np.ones(60_000), arm), 2)
    assert np.abs(found.linear(z) - truth).mean() < 0.04


def test_censoring_model_matches_cox_regression():
    rng, z, arm = draw(3000, 2)
    time = rng.exponential(np.exp(-z @ [0.8, -0.5] - arm))
    lost = rng.random(3000) < 0.7
    found = regression.fit(z, Times(lost * 1.0, np.ones(3000), arm, time), 2)
    slopes = (found.linear(np.eye(2)) - found.linear(np.zeros((1, 2)))).mean(axis=1)
    np.testing.assert_allclose(slopes, PHReg(time, z, lost, strata=arm).fit().params, atol=0.02)
