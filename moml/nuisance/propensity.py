"""Each patient's chance of each arm: known, or estimated by a multinomial logit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..features import Standardised
from ..folds import blocks
from ..study import Array, Study

MAX_WEIGHT = 100.0


@dataclass(frozen=True)
class Logit:
    """A fitted multinomial logit, on the covariates' own units."""

    coef: Array  # (1 + columns, k)
    penalty: Array  # (1 + columns, 1 + columns)
    probabilities: Array  # (n, k)
    converged: bool


def shares(study: Study) -> Array:
    return np.bincount(study.arm, study.weight, study.k) / study.weight.sum()


def estimate(study: Study, x: Array, available: Array) -> Logit:
    """Fit the arm on x, where only the available arms could have been given.

    The ridge acts on whitened covariates. It shrinks them by about (2 / e)^2, where e is the
    number of patients per arm and covariate: nothing to speak of in a well-sized study.
    """
    from .logit import RidgeMNLogit

    (n, p), k = x.shape, study.k
    scaling, design = Standardised.learn(x), np.ones((n, p + 1))
    for b in blocks(n):
        design[b, 1:] = scaling.transform(x[b])
    root = np.linalg.cholesky(design.T @ design / n + 1e-8 * np.eye(p + 1))
    whitening = np.linalg.inv(root).T * np.sqrt(k)
    for b in blocks(n):
        design[b] = design[b] @ whitening
    ridge = np.r_[0, np.full(p, n * max((2 * p * k / n) ** 2, 1e-4))]
    # Numbering arms as they appear makes even the rounding independent of their names.
    arm, order = pd.factorize(study.arm)
    model = RidgeMNLogit(arm, design, study.weight, available[:, order], np.diag(ridge))
    found = model.fit(
        method="lbfgs", maxiter=1000, pgtol=1e-7, factr=10, disp=False, skip_hessian=True,
        warn_convergence=False,
    )  # fmt: skip
    params, back = np.asarray(found.params), np.argsort(order)
    to_units = scaling.original(whitening)
    coef = to_units @ np.c_[np.zeros(p + 1), params][:, back]
    from_units = np.linalg.inv(to_units)
    converged = bool(np.abs(model.score(params)).max() < 1e-4 * n)
    return Logit(
        coef, (from_units.T * ridge) @ from_units, model.chances(params)[:, back], converged
    )


def as_statsmodels(
    study: Study, available: Array, logit: Logit, names: list[str], name: str
) -> Any:
    """The fit as a statsmodels result in the user's units, with the first arm as its base."""
    from .logit import RidgeMNLogit

    design = pd.DataFrame(
        np.c_[np.ones(study.n), study.z[:, study.assignment]], columns=["Intercept", *names]
    )
    arms = pd.Categorical.from_codes(study.arm, [str(label) for label in study.labels])
    model = RidgeMNLogit(pd.Series(arms, name=name), design, study.weight, available, logit.penalty)
    start = (logit.coef[:, 1:] - logit.coef[:, :1]).ravel(order="F")
    found = model.fit(start, method="newton", tol=1e-6, disp=False, warn_convergence=False)
    found.set_null_options(llnull=study.weight @ np.log(shares(study))[study.arm])
    return found


def weight_bounds(study: Study, max_weight: float | None) -> Array:
    """Each arm's largest weight: by default 100, or ten times a small arm's usual weight."""
    if study.known is not None:
        return np.full(study.k, np.inf)
    if max_weight is not None:
        return np.full(study.k, max_weight)
    return np.maximum(MAX_WEIGHT, 10 / shares(study))
