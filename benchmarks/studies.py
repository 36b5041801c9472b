"""Simulated studies whose mean outcome under every arm is known."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


@dataclass(frozen=True)
class Simulated:
    """A study to fit, and fresh patients with their true means, on whom a rule is judged."""

    formula: str
    data: pd.DataFrame
    patients: pd.DataFrame
    means: np.ndarray
    settings: dict = field(default_factory=dict)

    def value(self, arms) -> float:
        return self.means[np.arange(len(self.means)), np.asarray(arms, dtype=int)].mean()

    def regret(self, arms) -> float:
        best = self.means.max(axis=1).mean()
        return (best - self.value(arms)) / (best - self.means.mean())


def covariates(rng, n: int, p: int) -> pd.DataFrame:
    """Normal with a common factor; the last is yes/no."""
    x = 0.9 * rng.normal(size=(n, p)) + 0.44 * rng.normal(size=(n, 1))
    x[:, -1] = x[:, -1] > 0
    return pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(p)])


def choose(rng, chances: np.ndarray) -> np.ndarray:
    return (rng.random((len(chances), 1)) > chances.cumsum(axis=1)).sum(axis=1)


def prognosis(x: pd.DataFrame) -> np.ndarray:
    return (5 + x.x1 + 0.5 * x.x3 - 0.3 * x.x4**2).to_numpy()[:, None]


def linear(x: pd.DataFrame, k: int = 3) -> np.ndarray:
    angles = 2 * np.pi * np.arange(k) / k
    return np.outer(x.x1, np.cos(angles)) + np.outer(x.x2, np.sin(angles))


def curved(x: pd.DataFrame, k: int = 3) -> np.ndarray:
    return linear(pd.DataFrame({"x1": np.abs(x.x1) * 1.5 - 1.2, "x2": np.sign(x.x2 - 0.3)}), k)


def trial(
    seed: int,
    n: int = 600,
    p: int = 8,
    k: int = 3,
    signal: float = 1.0,
    shape: Callable[..., np.ndarray] = linear,
    confounding: float = 0.0,
    binary: bool = False,
    fresh: int = 20_000,
) -> Simulated:
    """A trial, or with `confounding` an observational study, with noise of variance 1."""
    rng = np.random.default_rng(seed)
    x = covariates(rng, n + fresh, p)
    means = prognosis(x) + signal * shape(x, k)
    means = expit(means - 5) if binary else means
    lean = np.outer(x.x1[:n] + 0.5 * x.x3[:n], np.linspace(-1, 1, k))
    arm = choose(rng, softmax(confounding * lean, axis=1))
    mean = means[np.arange(n), arm]
    y = (rng.random(n) < mean) * 1.0 if binary else mean + rng.normal(size=n)
    settings = {"treatment": "arm", "propensity": None if confounding else "~ 1"}
    formula = "y ~ " + " + ".join(x.columns)
    return Simulated(formula, x[:n].assign(arm=arm, y=y), x[n:], means[n:], settings)
