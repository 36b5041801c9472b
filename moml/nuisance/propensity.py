"""Each patient's chance of each arm: known, or estimated by a multinomial logit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array, blocks
from ..features.maps import Standardised
from ..intake.study import Study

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
    number of patients per arm and covariate: nothing to speak of in a well-sized study. Covariates
    that plainly go with the arm are shrunk as if there were no others.
    """
    from .logit import RidgeMNLogit

    (n, p), k = x.shape, study.k
    scaling, design = Standardised.learn(x), np.ones((n, p + 1))
    for b in blocks(n):
        design[b, 1:] = scaling.transform(x[b])
    plain = _plainly_associated(design[:, 1:], study.arm, k)
    first = np.r_[0, 1 + np.argsort(~plain, kind="stable")]
    root = np.linalg.cholesky((design.T @ design)[np.ix_(first, first)] / n + 1e-8 * np.eye(p + 1))
    whitening = np.linalg.inv(root).T[np.argsort(first)] * np.sqrt(k)
    for b in blocks(n):
        design[b] = design[b] @ whitening
    rivals = np.where(np.arange(p) < plain.sum(), plain.sum(), p)
    ridge = np.r_[0, n * np.maximum((2 * rivals * k / n) ** 2, 1e-4)]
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


def _plainly_associated(standardised: Array, arm: Array, k: int) -> Array:
    """Columns whose means differ between the arms, at 5% with Bonferroni's correction."""
    from scipy.special import chdtrc

    sums = (arm == np.arange(k)[:, None]) @ standardised
    statistic = (1 / np.bincount(arm, minlength=k)) @ sums**2
    return chdtrc(k - 1, statistic) * len(statistic) < 0.05


def as_statsmodels(
    study: Study,
    available: Array,
    logit: Logit,
    names: list[str],
    name: str,
    index: pd.Index | None = None,
) -> Any:
    """The fit as a statsmodels result in the user's units, with the first arm as its base."""
    from .logit_result import PropensityLogit, PropensityModel, PropensityResults

    x = study.z[:, study.assignment]
    design = pd.DataFrame(np.c_[np.ones(study.n), x], index, ["Intercept", *names])
    model = PropensityLogit(study, design, name, available, logit.penalty)
    null = estimate(study, x[:, :0], available).probabilities
    return PropensityModel(PropensityResults(model, study, logit.coef, null, logit.converged))


def bounded(study: Study, chance: Array, bounds: Array) -> Array:
    """Propensities whose inverses are bounded, and then scaled to restore each arm's total.

    Otherwise the weight that was cut off would go missing from the standard errors.
    """
    floored, rows = np.maximum(chance, 1 / bounds), np.arange(study.n)
    free, cut = (
        np.bincount(study.arm, study.weight / a[rows, study.arm]) for a in (chance, floored)
    )
    return floored / np.maximum(np.minimum(free, study.weight.sum()) / cut, 1)


def weight_bounds(study: Study, max_weight: float | None) -> Array:
    """Each arm's largest weight: by default 100, or ten times a small arm's usual weight."""
    if study.known is not None:
        return np.full(study.k, np.inf)
    if max_weight is not None:
        return np.full(study.k, max_weight)
    return np.maximum(MAX_WEIGHT, 10 / shares(study))
