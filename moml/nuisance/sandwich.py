"""Errors and tests for the propensity model that allow for its weights, clusters and ridge."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Array
from ..features.maps import Standardised
from ..intake.study import Study
from .logit import information

# A ridge for each patient, on intercepts too, so that a coefficient on which the data are silent
# gets a vast error. That happens where an arm is open only to patients who can have no other.
LEAST_RIDGE = 1e-10


@dataclass(frozen=True)
class Sandwich:
    """The parts of the errors, on standardised covariates, each arm's coefficients together."""

    information: Array
    ridge: Array
    meat: Array  # the variance of the score
    to_units: Array
    intercepts: Array  # their places
    clusters: int | None

    def covariance(self) -> Array:
        """The coefficients' covariance, in the covariates' own units.

        The ridge is in the middle too, as a prior. Without it a coefficient that only the ridge
        holds in place, as for a rare level that lacks an arm, would seem to be known precisely.
        """
        bread = self.to_units @ np.linalg.inv(self.information + self.ridge)
        return bread @ (self.meat + self.ridge) @ bread.T

    def ratio_p_value(self, statistic: float, robust: bool) -> float:
        """The p-value of twice the gain in log likelihood over the intercepts alone.

        With no association that is a quadratic form in the score, so the parts must be those at the
        intercepts' chances. Its first two moments are matched (Rao and Scott 1984), which in a
        plain study gives the usual chi-squared test.
        """
        curvature, own = self.information + self.ridge, np.ix_(self.intercepts, self.intercepts)
        if len(self.intercepts) == len(curvature):
            return np.nan
        # The slopes' score and information, given the intercepts.
        given = np.eye(len(curvature))
        given[:, self.intercepts] -= np.linalg.solve(curvature[own], curvature[self.intercepts]).T
        given = np.delete(given, self.intercepts, axis=0)
        plain, whole, meat = (given @ a @ given.T for a in (self.information, curvature, self.meat))
        shrinkage = np.linalg.solve(whole, plain)
        form = np.linalg.solve(whole, meat) if robust else shrinkage
        form = 2 * form - shrinkage @ form
        mean, square = np.trace(form), np.sum(form * form.T)
        if not mean > 0:
            return np.nan
        freedom = mean**2 / square
        if self.clusters is None:
            return float(stats.chi2.sf(statistic / mean * freedom, freedom))
        return float(stats.f.sf(statistic / mean, freedom, freedom * (self.clusters - 1)))


def sandwich(study: Study, chance: Array, penalty: Array) -> Sandwich:
    """From the (n, k) chances, and the penalty in the covariates' own units."""
    x, others = study.z[:, study.assignment], np.eye(study.k - 1)
    scaling = Standardised.learn(x)
    design = np.c_[np.ones(study.n), scaling.transform(x)]
    width, per_unit = design.shape[1], np.r_[0, 1 / scaling.scale]
    ridge = np.kron(others - 1 / study.k, penalty * np.outer(per_unit, per_unit))
    ridge += LEAST_RIDGE * study.n * np.eye(len(ridge))
    residual = ((study.arm[:, None] == np.arange(study.k)) - chance)[:, 1:] * study.weight[:, None]
    unit = np.arange(study.n) if study.cluster is None else pd.factorize(study.cluster)[0]
    scores = np.array([np.bincount(unit, r * column) for r in residual.T for column in design.T])
    units = scores.shape[1]
    return Sandwich(
        information(design, study.weight, chance),
        ridge,
        scores @ scores.T * units / (units - 1),
        np.kron(others, scaling.original(np.eye(width))),
        np.arange(study.k - 1) * width,
        None if study.cluster is None else units,
    )
