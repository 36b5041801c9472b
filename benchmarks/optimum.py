"""How far `moml(reward="raw")` ends from the optimum that cvxpy finds.

It covers the grid of a, c and lambda in Zhang et al. (2020), for three penalties, on the paper's
first simulation and on awkward data. Both solutions are scored by the paper's formula as written
here, which shares no code with the package. Run `python benchmarks/optimum.py [study ...]`.
"""

import sys
import warnings
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd

import moml
from moml.datasets import simulate

A, C, LAMS = (0.1, 1, 10), (0.1, 10, 100, 1000), (10, 1, 0.1, 0.01, 0.001)
PENALTIES = ("l2", "l1", "group")
STUDIES = ("paper", "wide", "unscaled", "separable")
TARGET = 1e-5


def study(name, seed=0):
    """A simulated trial with equal chances of each arm. Some rewards are negative."""
    example, n, p = {"paper": (1, 300, 10), "wide": (1, 45, 60)}.get(name, (2, 120, 6))
    frame = simulate(example, n, p, random_state=seed)
    if name == "unscaled":
        frame.iloc[:, :p] = (frame.iloc[:, :p] + 2) * np.logspace(3, -3, p)
        frame["y"] = 50 * (frame["y"] - 1)
    if name == "separable":
        scores = frame.iloc[:, :5].to_numpy()  # linear scores that get every reward's sign right
        margin = scores[np.arange(n), frame["arm"] - 1] - scores.mean(axis=1)
        frame["y"] = frame["y"].abs() * np.sign(margin)
    return frame.drop(columns="best")


class Problem:
    """The paper's objective on a frame, as a function of f's (1 + p, k - 1) coefficients."""

    def __init__(self, frame, penalty):
        arm, self.arms = pd.factorize(frame["arm"], sort=True)
        k, reward = len(self.arms), frame["y"].to_numpy()
        others = -(1 + k**0.5) / (k - 1) ** 1.5 + (k / (k - 1)) ** 0.5 * np.eye(k - 1)
        self.vertices = np.vstack([np.full(k - 1, (k - 1) ** -0.5), others])
        self.design = np.c_[np.ones(len(frame)), frame.drop(columns=["arm", "y"])]
        self.direction = np.sign(reward)[:, None] * self.vertices[arm]
        self.weight, self.penalty = np.abs(reward) * k / len(frame), penalty

    def value(self, coef, a, c, lam):
        u = (self.design @ coef * self.direction).sum(axis=1)
        z = np.maximum((1 + c) * u - c + a, a)
        loss = np.where(u < c / (1 + c), 1 - u, (a / z) ** a / (1 + c))
        size = {"l2": coef**2, "l1": np.abs(coef), "group": np.linalg.norm(coef, axis=1)}
        return self.weight @ loss + lam * size[self.penalty][1:].sum()

    def by_cvxpy(self, a, c, lam):
        """The minimum, and whether cvxpy vouches for it."""
        centre = np.r_[0, self.design[:, 1:].mean(axis=0)]
        scale = np.r_[1, self.design[:, 1:].std(axis=0)]
        change = np.diag(1 / scale)  # of variables only, since cvxpy needs well-scaled ones
        change[0] -= centre / scale
        theta = cp.Variable((len(scale), len(self.arms) - 1))
        slopes = change[1:] @ theta
        u = cp.sum(cp.multiply(self.design @ change @ theta, self.direction), axis=1)
        # LUM is the least of t + tail(u + t) over t >= 0.
        t = cp.Variable(len(self.weight), nonneg=True)
        tail = cp.power(u + t + (a - c) / (1 + c), -a) * (a / (1 + c)) ** a
        if a > 1:
            tail = cp.power(((1 + c) * (u + t) - c + a) / a, -a)
        size = {
            "l2": cp.sum_squares(slopes),
            "l1": cp.sum(cp.abs(slopes)),
            "group": cp.sum(cp.norm(slopes, axis=1)),
        }
        total = self.weight @ (t + tail / (1 + c)) + lam * size[self.penalty]
        problem = cp.Problem(cp.Minimize(total))
        try:
            with warnings.catch_warnings(action="ignore"):
                problem.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_feas=1e-10, max_iter=500)
        except cp.SolverError:
            return np.nan, False
        return self.value(change @ theta.value, a, c, lam), problem.status == cp.OPTIMAL


def compare(frame, penalty, a, c, lam):
    """Our objective relative to cvxpy's, less 1, and each solver's own verdict."""
    problem = Problem(frame, penalty)
    chances = dict.fromkeys(problem.arms, 1 / len(problem.arms))
    fit = moml.moml(
        "y ~ .", frame, treatment="arm", propensity=chances,
        reward="raw", loss=moml.LUM(a, c), penalty=penalty, lam=lam, standardize=False,
    )  # fmt: skip
    coef = np.linalg.lstsq(problem.vertices, fit.coef()[problem.arms].to_numpy().T)[0].T
    optimum, solved = problem.by_cvxpy(a, c, lam)
    excess = problem.value(coef, a, c, lam) / optimum - 1
    return {"excess": excess, "converged": fit.converged, "cvxpy_optimal": solved}


def measure(studies=STUDIES):
    """One row per fit. The awkward studies also get a tiny penalty."""
    return pd.DataFrame(
        {"study": name, "penalty": penalty, "a": a, "c": c, "lam": lam}
        | compare(study(name), penalty, a, c, lam)
        for name in studies
        for penalty, a, c, lam in product(PENALTIES, A, C, LAMS + (1e-6,) * (name != "paper"))
    )


def main():
    fits = measure(sys.argv[1:] or STUDIES)
    summary = fits.groupby(["study", "penalty"], sort=False).agg(
        fits=("lam", "size"),
        converged=("converged", "sum"),
        compared=("excess", "count"),
        cvxpy_optimal=("cvxpy_optimal", "sum"),
        most_above=("excess", "max"),
        most_below=("excess", "min"),
    )
    print(summary.to_string(float_format="{:.1e}".format))
    missed = fits[(fits["excess"] > TARGET) | ~fits["converged"]]
    if len(missed):
        sys.exit(f"Not converged, or more than {TARGET} above cvxpy:\n{missed.to_string()}")


if __name__ == "__main__":
    main()
