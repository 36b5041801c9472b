"""How many times faster the solvers are than their peers, in CPU time on one thread.

Run `python benchmarks/solvers.py` on a quiet machine. It needs skglm.
"""

import time
import warnings
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits

from moml.datasets import simulate
from moml.learners import angle, options
from moml.learners.task import Task
from moml.optimise import penalties
from moml.optimise.losses import LUM, Logistic, simplex
from moml.optimise.proximal import Batch, Descent

GRID = [LUM(a, c) for a, c in product((0.1, 1, 10), (0.1, 10, 100, 1000))]
LAMS = (10, 1, 0.1, 0.01, 0.001)
ACCURACY = 1e-6  # of every objective on a path, relative to a very tight L-BFGS-B run


def seconds(work, repeats=3):
    """The least CPU time of some runs."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def raw_task(x, arm, reward, final):
    """The paper's problem for a trial with equal chances. Rows that are not final validate."""
    mass = np.eye(arm.max() + 1)[arm] * (arm.max() + 1)
    gain = mass * reward[:, None]
    return Task(
        x, np.arange(x.shape[1]), gain.clip(0), (-gain).clip(0), gain, mass,
        np.ones(mass.shape, dtype=bool), np.where(final, -1, 0), final,
    )  # fmt: skip


def cold_grid(x, arm, reward):
    """L-BFGS-B from zero at each point of the ridge grid, with SciPy's default stopping rule."""
    k, design = arm.max() + 1, np.c_[np.ones(len(x)), x]
    direction = np.sign(reward)[:, None] * simplex(k)[arm]
    weight = np.abs(reward) * k / len(x)

    def evaluate(beta, a, c, lam):
        coef = beta.reshape(-1, k - 1)
        u = np.vecdot(design @ coef, direction)
        decay = a / np.maximum((1 + c) * u - c + a, a)
        tail = decay**a
        value = weight @ (tail / (1 + c) + np.maximum(c / (1 + c) - u, 0))
        gradient = design.T @ (direction * -(weight * tail * decay)[:, None])
        gradient[1:] += 2 * lam * coef[1:]
        return value + lam * (coef[1:] ** 2).sum(), gradient.ravel()

    start = np.zeros(design.shape[1] * (k - 1))
    return [
        minimize(evaluate, start, (loss.a, loss.c, lam), method="L-BFGS-B", jac=True).fun
        for loss, lam in product(GRID, LAMS)
    ]


def grid_ratios(seed=0):
    """The paper's 60 settings on its linear examples. Our time includes validation and refit."""
    settings = options.resolve(
        reward="raw", loss=GRID, lam=LAMS, penalty="l2", criterion="value", standardize=False
    )
    rows = []
    for example, p in product((1, 2, 3, 4), (10, 50)):
        frame = pd.concat([simulate(example, p=p, random_state=seed + i) for i in (0, 1)])
        x, final = frame.iloc[:, :p].to_numpy(), np.arange(len(frame)) < len(frame) / 2
        arm, reward = frame["arm"].to_numpy() - 1, frame["y"].to_numpy()
        ours = seconds(partial(angle.learn, raw_task(x, arm, reward, final), settings))
        peer = seconds(partial(cold_grid, x[final], arm[final], reward[final]), 1)
        rows.append(
            {"example": example, "p": p, "moml": ours, "L-BFGS-B": peer, "ratio": peer / ours}
        )
    return pd.DataFrame(rows)


class LogisticPath:
    """Two arms and equal rewards with the logistic loss: penalised logistic regression.

    Each solver takes a tolerance and returns a row of coefficients per penalty, the intercept
    first. Each starts one penalty from the solution of the last.
    """

    def __init__(self, n, p, penalty, seed):
        rng = np.random.default_rng(seed)
        lag = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
        x = rng.normal(size=(n, p)) @ np.linalg.cholesky(0.5**lag).T
        self.x, self.penalty = (x - x.mean(axis=0)) / x.std(axis=0), penalty
        self.y = np.where(rng.random(n) < expit(0.3 + x[:, :5] @ rng.normal(0, 0.5, 5)), 1.0, -1.0)
        top = np.abs((self.y - self.y.mean()) @ self.x).max() / (2 * n)
        self.lams = top * np.logspace(0, -2, 16) if penalty == "l1" else np.logspace(0, -3, 16)

    def values(self, path):
        loss = np.logaddexp(0, -self.y * (path[:, 1:] @ self.x.T + path[:, :1])).mean(axis=1)
        return loss + self.lams * (np.abs(path[:, 1:]) ** int(self.penalty[1])).sum(axis=1)

    def moml(self, tolerance):
        """The descent that tuning runs, on one training set. Its tolerance is a square."""
        n, p = self.x.shape
        design = np.ones((1, p + 1, n), dtype=np.float32)
        design[0, 1:] = self.x.T
        positive = np.c_[self.y > 0, self.y < 0]
        batch = Batch(design, positive, np.zeros((n, 2)), np.ones((1, n), dtype=bool))
        descent = Descent(batch, Logistic(), np.zeros((1, p + 1)))
        penalty = penalties.build(self.penalty, np.arange(p), 2)
        return np.vstack([descent.minimise(penalty.times(lam), tolerance**2) for lam in self.lams])

    def sklearn(self, tolerance, solver):
        from sklearn.linear_model import LogisticRegression

        l1 = self.penalty == "l1"
        model = LogisticRegression(
            l1_ratio=float(l1), solver=solver, tol=tolerance, warm_start=True, max_iter=2000,
            intercept_scaling=1000, random_state=0,
        )  # fmt: skip
        costs = 1 / (len(self.y) * self.lams * (1 if l1 else 2))
        fits = (model.set_params(C=cost).fit(self.x, self.y) for cost in costs)
        return np.array([np.r_[fit.intercept_, fit.coef_[0]] for fit in fits])

    def skglm(self, tolerance):
        from skglm import SparseLogisticRegression

        model = SparseLogisticRegression(tol=tolerance, warm_start=True)
        x = np.asfortranarray(self.x)
        fits = (model.set_params(alpha=lam).fit(x, self.y) for lam in self.lams)
        return np.array([np.r_[fit.intercept_, fit.coef_[0]] for fit in fits])

    def lbfgsb(self, tolerance):
        """For the lasso, on the positive and negative parts of the coefficients."""
        (n, p), l1 = self.x.shape, self.penalty == "l1"

        def slopes(theta):
            return theta[1 : p + 1] - theta[p + 1 :] if l1 else theta[1:]

        def evaluate(theta, lam):
            u = self.y * (self.x @ slopes(theta) + theta[0])
            tail = np.exp(-np.abs(u))
            pull = -self.y * np.where(u > 0, tail, 1) / (1 + tail) / n
            value, gradient = (np.log1p(tail) - np.minimum(u, 0)).mean(), pull @ self.x
            size = theta[1:].sum() if l1 else theta[1:] @ theta[1:]
            parts = [lam + gradient, lam - gradient] if l1 else [gradient + 2 * lam * theta[1:]]
            return value + lam * size, np.concatenate([[pull.sum()], *parts])

        theta, path = np.zeros(1 + p + p * l1), []
        bounds = [(None, None)] + [(0, None)] * 2 * p if l1 else None
        for lam in self.lams:
            theta = minimize(
                evaluate, theta, lam, method="L-BFGS-B", jac=True, bounds=bounds,
                options={"gtol": tolerance, "ftol": 0},
            ).x  # fmt: skip
            path.append(np.r_[theta[0], slopes(theta)])
        return np.array(path)

    def solvers(self):
        l1 = self.penalty == "l1"
        names = ("liblinear", "saga") if l1 else ("lbfgs", "newton-cholesky")
        return (
            {"moml": self.moml, "L-BFGS-B": self.lbfgsb}
            | {f"sklearn {name}": partial(self.sklearn, solver=name) for name in names}
            | ({"skglm": self.skglm} if l1 else {})
        )


def seconds_to_accuracy(problem, solve, least):
    """The time at the loosest tolerance that brings the whole path within `ACCURACY`."""
    for tolerance in np.logspace(-2, -9, 15):
        if (problem.values(solve(tolerance)) <= least * (1 + ACCURACY)).all():
            return seconds(partial(solve, tolerance))
    return np.inf


def path_ratios(seed=0, shapes=((600, 50), (2000, 20), (2000, 200), (20000, 50))):
    """Sixteen penalties to equal accuracy, against the fastest peer on each problem."""
    rows = []
    for penalty, (n, p) in product(("l2", "l1"), shapes):
        problem = LogisticPath(n, p, penalty, seed)
        least = problem.values(problem.lbfgsb(1e-9))
        with warnings.catch_warnings(action="ignore"):
            times = {
                name: seconds_to_accuracy(problem, solve, least)
                for name, solve in problem.solvers().items()
            }
        ours, peer = times.pop("moml"), min(times, key=times.get)
        rows.append(
            {"penalty": penalty, "n": n, "p": p, "moml": ours, "fastest peer": peer}
            | {"peer": times[peer], "ratio": times[peer] / ours}
        )
    return pd.DataFrame(rows)


def main():
    for title, measure, target in (
        ("A penalty path to equal accuracy", path_ratios, 3),
        ("The paper's grid of a, c and lambda", grid_ratios, 10),
    ):
        with threadpool_limits(1):
            table = measure()
        print(f"{title} (seconds)\n{table.to_string(index=False, float_format='{:.3g}'.format)}")
        print(f"Median ratio {table['ratio'].median():.1f}; the target is {target}.\n")


if __name__ == "__main__":
    main()
