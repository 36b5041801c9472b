"""The mean outcome under each arm, given the covariates."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..features.maps import Terms
from ..intake.study import Study
from . import regression
from .protocols import Followed


@dataclass(frozen=True)
class OutcomeRegression:
    features: Terms
    coef: Array  # (1 + features, k)
    logistic: bool
    origin: float
    unit: float
    bounds: tuple[float, float]

    def mean(self, z: Array) -> Array:
        """(n, k) in the outcome's units."""
        return self.from_linear(regression.predictors(self.features, self.coef, z))

    def from_linear(self, eta: Array) -> Array:
        mean = self.origin + self.unit * (regression.expit(eta) if self.logistic else eta)
        return mean.clip(*self.bounds)


def fit(study: Study, followed: Followed, fold: Array) -> tuple[OutcomeRegression, Array]:
    """The model on all rows, and each row's (n, k) means with its fold left out of the fit."""
    weight = study.weight * followed.weight
    seen = followed.y[weight > 0]
    span = study.endpoint.logistic_range(seen)
    logistic = span is not None
    origin, unit = (span[0], span[1] - span[0]) if span else (seen.mean(), seen.std() or 1.0)
    kind = regression.YesNo if logistic else regression.Response
    found = regression.fit(
        study.z, kind((followed.y - origin) / unit, weight, study.arm), study.k, fold, study.cluster
    )
    model = OutcomeRegression(
        found.features, found.coef, logistic, float(origin), float(unit), study.endpoint.bounds
    )
    return model, within_reach(model.from_linear(found.linear(study.z, fold)), seen)


def within_reach(mean: Array, seen: Array) -> Array:
    """Means kept near the range of the outcomes seen, so that one odd covariate does no harm."""
    margin = np.ptp(seen) / 2
    return mean.clip(seen.min() - margin, seen.max() + margin)
