"""Weights that let patients with a known outcome stand for those censored or missing."""

from dataclasses import dataclass

import numpy as np

from ..study import Array, Study
from . import regression

LEAST_CHANCE = 0.02  # of being followed to the outcome, so no weight is above 50


@dataclass(frozen=True)
class Followed:
    y: Array  # (n,) the outcome; 0 where it is unknown
    weight: Array  # (n,) 1 / the chance that it is known; 0 where it is not


def known(study: Study) -> Array:
    """Whose outcome is known: for a time to event, whose state at the horizon."""
    if study.event is None:
        return ~np.isnan(study.y)
    return study.event | (study.y >= study.endpoint.horizon)


def follow(study: Study) -> Followed:
    """The outcomes, with inverse-probability weights from a logistic or Cox model."""
    seen, y, horizon = known(study), study.y, study.endpoint.horizon
    if study.event is not None:
        died = study.event & (y <= horizon)
        y = np.minimum(y, horizon or 0) if study.endpoint.kind == "rmst" else 1.0 - died
    chance = np.ones(study.n) if seen.all() else _chance(study, seen)
    return Followed(np.where(seen, y, 0), seen / np.maximum(chance, LEAST_CHANCE))


def _chance(study: Study, seen: Array) -> Array:
    z = study.z if study.dropout is None else study.dropout
    lost = (~seen).astype(float)
    response: regression.Response = regression.YesNo(lost, study.weight, study.arm)
    if study.event is not None:
        response = Censoring(lost, study.weight, study.arm, _ranks(study, seen))
    eta = np.zeros(study.n)
    if z.shape[1]:
        eta = regression.fit(z, response, study.k).linear(z)[np.arange(study.n), study.arm]
    if isinstance(response, Censoring):
        return np.exp(-response.hazard(eta, product_limit=True))
    # The odds are scaled so that each arm's weights add up to its size.
    odds, w = np.exp(eta.clip(-30, 30)), study.weight
    scale = np.bincount(study.arm, w * lost) / np.bincount(study.arm, w * odds * seen).clip(1e-300)
    return 1 / (1 + odds * scale[study.arm])


def _ranks(study: Study, seen: Array) -> Array:
    """The order of the follow-up times, in which an event comes before a tied censoring."""
    time = np.minimum(study.y, study.endpoint.horizon or 0)
    return 2 * np.unique(time, return_inverse=True)[1] + ~seen


@dataclass(frozen=True)
class Censoring(regression.Response):
    """Cox's model with a baseline for each arm, fitted as Poisson counts (Breslow)."""

    time: Array

    quadratic = False

    def hazard(self, eta: Array, product_limit: bool = False) -> Array:
        """Each patient's cumulative hazard. The product limit is Kaplan-Meier's if eta is 0."""
        risk, total = np.exp(eta.clip(-30, 30)), np.zeros(len(eta))
        for arm in np.unique(self.arm):
            rows = np.flatnonzero(self.arm == arm)
            when, w = np.unique(self.time[rows], return_inverse=True)[1], self.weight[rows]
            count, exposed = (
                np.bincount(when, a)[::-1].cumsum()[::-1] for a in (w, w * risk[rows])
            )
            share = np.bincount(when, w * self.y[rows]) / count
            step = -np.log1p(-share.clip(max=0.999)) if product_limit else share
            total[rows] = (step * count / exposed).cumsum()[when]
        return total * risk

    def working(self, eta: Array) -> tuple[Array, Array]:
        expected = self.hazard(eta)
        # Where a count is far above its mean, the larger information shortens Newton's step.
        return self.weight * (self.y - expected), self.weight * np.maximum(expected, self.y / 4)
