"""Each heuristic, on a few simulated studies of the kind that it is for, against its absence.

benchmarks/heuristics.py measures the same on hundreds of studies.
"""

import numpy as np
import pytest
from scipy.special import softmax
from simulated import FORMULA, means, regret, trial

from moml import moml
from moml.fitting import calibration, refine, rewards
from moml.learners import blend

pytestmark = pytest.mark.filterwarnings("ignore::moml.MomlWarning")
FRESH = trial(3000, seed=99)


def regrets(studies, truth, **settings):
    fits = (moml(FORMULA, data, treatment="arm", **settings) for data in studies)
    return np.mean([regret(fit, truth) for fit in fits])


def bonus(size, *scores):
    """A benefit that sets in abruptly, for the arm with the highest score."""
    return lambda d: size * np.eye(3)[np.argmax([one(d) for one in scores], axis=0)]


def test_stein_draws_equal_arms_together(monkeypatch):
    def spread():
        found = []
        for seed in range(10):
            data = trial(400, seed, truth=lambda d: np.zeros((len(d), 3)))
            fit = moml("y ~ 1", data.assign(arm=data.index % 8), treatment="arm")
            found.append(fit.coef().to_numpy().std())
        return np.mean(found)

    usual = spread()
    monkeypatch.setattr(rewards, "_stein", lambda gamma, _: gamma)
    assert usual < 0.6 * spread()


def test_clipping_helps_with_heavy_tails(monkeypatch):
    studies = [
        trial(400, seed).assign(
            y=lambda d, s=seed: d.y + np.random.default_rng(s).standard_t(2, 400)
        )
        for seed in range(10)
    ]
    usual = regrets(studies, means)
    monkeypatch.setattr(refine, "tamed", lambda *_: None)
    assert usual < 0.8 * regrets(studies, means)


def test_calibration_brings_contrasts_nearer_the_truth(monkeypatch):
    truth = bonus(3, lambda d: d.x1, lambda d: d.x2, lambda d: d.x3)

    def error():
        fits = (
            moml(FORMULA, trial(600, s, truth=truth), treatment="arm", kernel="auto")
            for s in range(3)
        )
        return np.mean(
            [(fit.contrast(FRESH) - truth(FRESH) + truth(FRESH)[:, :1]) ** 2 for fit in fits]
        )

    usual = error()
    monkeypatch.setattr(calibration, "calibrate", lambda *_: None)
    assert usual < 0.8 * error()


def test_the_rule_that_is_calibrated_is_the_one_returned(monkeypatch):
    seen, calibrate = [], calibration.calibrate
    monkeypatch.setattr(calibration, "calibrate", lambda *a: seen.append(a) or calibrate(*a))
    monkeypatch.setattr(blend, "_stack", lambda *_: np.array([0.6, 0.2, 0.05, 0.05, 0.05, 0.05]))
    monkeypatch.setattr(refine, "sharpened", lambda *_: None)
    for kernel in ("auto", "linear"):  # all but the linear candidate are then dropped
        moml(FORMULA, trial(300), treatment="arm", kernel=kernel, propensity="~ 1")
    np.testing.assert_allclose(seen[0][-1], seen[1][-1])


def test_precision_weights_help_under_confounding(monkeypatch):
    studies = [trial(500, seed, confounding=1.2) for seed in range(12)]
    usual = regrets(studies, means, kernel="auto")
    monkeypatch.setattr(rewards, "_precision", lambda _: 1.0)
    assert usual < regrets(studies, means, kernel="auto")


def test_sharpening_helps_with_a_large_abrupt_benefit(monkeypatch):
    truth = bonus(6, lambda d: d.x1 * d.x2, lambda d: d.x2 - d.x4, lambda d: d.x3**2 - 1)
    studies = [trial(800, seed, truth=truth) for seed in range(8)]
    usual = regrets(studies, truth, kernel="auto")
    monkeypatch.setattr(refine, "sharpened", lambda *_: None)
    assert usual < regrets(studies, truth, kernel="auto")


def test_bagging_steadies_searched_features(monkeypatch):
    truth = bonus(1.5, lambda d: d.x1 * d.x2, lambda d: d.x3, lambda d: 0 * d.x1)
    studies = [trial(400, seed, truth=truth) for seed in range(8)]
    usual = regrets(studies, truth, kernel="auto")
    monkeypatch.setattr(blend, "BAGGED_ROWS", 0)
    assert usual < regrets(studies, truth, kernel="auto")


def test_slight_weights_bring_in_no_covariates():
    for seed in range(5):
        weights = moml(FORMULA, trial(400, seed), treatment="arm", kernel="auto").tuning.weight
        assert not weights.between(1e-300, 0.05).any()


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("additive", lambda d: np.c_[d.x1 * d.x2, d.x3**2 - 1, 0 * d.x1]),
        ("gaussian", lambda d: np.outer(np.exp(-(d.x1**2) - d.x2**2) - 0.3, [4, 0, 0])),
        ("tree", lambda d: np.outer(((d.x1 > 0.3) & (d.x2 < 0.5)) - 0.5, [4, 0, 0])),
        ("regions", lambda d: 3 * softmax(50 * np.c_[d.x1 * d.x2, d.x3 + d.x1, 0 * d.x1], axis=1)),
    ],
)
def test_each_candidate_helps_with_its_own_shape(name, truth, monkeypatch):
    studies, every = [trial(600, seed, truth=truth) for seed in range(4)], blend._candidates
    usual = regrets(studies, truth, kernel="auto")
    monkeypatch.setattr(blend, "_candidates", lambda *a: [c for c in every(*a) if c.name != name])
    assert usual < regrets(studies, truth, kernel="auto")


def test_the_ridge_takes_many_small_effects():
    rng = np.random.default_rng(0)
    data = trial(600, truth=lambda d: np.zeros((len(d), 3)))[["arm", "y"]]
    x = rng.normal(size=(600, 30))
    data = data.assign(**{f"x{j}": x[:, j] for j in range(30)})
    data["y"] += 0.15 * x.sum(axis=1) * (data.arm == "B")
    table = moml("y ~ .", data, treatment="arm", kernel="auto", propensity="~ 1").tuning
    assert table.groupby("kernel").weight.sum().idxmax() == "ridge"
