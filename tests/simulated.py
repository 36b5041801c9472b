"""Small simulated studies with a known truth, shared by the tests of `moml()`."""

import numpy as np
import pandas as pd
from scipy.special import softmax

FORMULA = "y ~ x1 + x2 + x3 + x4"
ARMS = np.array(["A", "B", "C"])


def means(frame):
    """Arm B is best where x1 is high, and arm C where x2 is."""
    base = 10 + frame.x1 + frame.x3**2
    return np.column_stack([base, base + frame.x1, base + frame.x2])


def trial(n=500, seed=0, confounding=0.0, truth=means):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4)), columns=["x1", "x2", "x3", "x4"])
    chances = softmax(confounding * np.outer(frame.x1, [-1, 0, 1]), axis=1)
    arm = (rng.random((n, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    y = truth(frame)[np.arange(n), arm] + rng.normal(size=n)
    return frame.assign(arm=ARMS[arm], y=y, chance=chances[np.arange(n), arm])


def true_value(fit, truth=means):
    fresh = trial(20_000, seed=99)
    return truth(fresh)[np.arange(len(fresh)), np.searchsorted(ARMS, fit.predict(fresh))].mean()


def regret(fit, truth=means):
    every = truth(trial(20_000, seed=99))
    best = every.max(axis=1).mean()
    return (best - true_value(fit, truth)) / (best - every.mean())
