"""Cox's model with a baseline for each arm, for times of censoring and of the event."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from . import regression

Baseline = Callable[[int, Array], Array]


@dataclass(frozen=True)
class Times(regression.Response):
    """Whether each time ended in the thing modelled, fitted as Poisson counts (Breslow)."""

    time: Array

    quadratic = False

    def baseline(self, risk: Array, product_limit: bool) -> list[tuple[Array, Array, Array, Array]]:
        """For each arm: its rows, its times, each row's place among them, and the hazard so far.

        The product limit gives Kaplan and Meier's curve where every risk is 1.
        """
        found = []
        for arm in np.unique(self.arm):
            rows = np.flatnonzero(self.arm == arm)
            (times, when), w = np.unique(self.time[rows], return_inverse=True), self.weight[rows]
            count, exposed = (
                np.bincount(when, a)[::-1].cumsum()[::-1] for a in (w, w * risk[rows])
            )
            share = np.bincount(when, w * self.y[rows]) / count
            step = -np.log1p(-share.clip(max=0.999)) if product_limit else share
            found.append((rows, times, when, (step * count / exposed).cumsum()))
        return found

    def working(self, eta: Array) -> tuple[Array, Array]:
        expected = np.exp(eta.clip(-30, 30))
        for rows, _, when, hazard in self.baseline(expected, product_limit=False):
            expected[rows] *= hazard[when]
        # Where a count is far above its mean, the larger information shortens Newton's step.
        return self.weight * (self.y - expected), self.weight * np.maximum(expected, self.y / 4)


class Cox:
    """A fitted model, which gives the cumulative hazards of any patients."""

    def __init__(self, z: Array, times: Times, k: int) -> None:
        self.regression, self.times = regression.fit_if_any(z, times, k), times
        self.own_risk = self.risk(z, times.arm)

    def risk(self, z: Array, arm: Array) -> Array:
        """(n,) each patient's multiple of their arm's baseline."""
        return np.exp(regression.own_predictor(self.regression, z, arm))

    def baseline(self) -> Baseline:
        """The function of an arm and times that gives its hazard up to and including them."""
        found = self.times.baseline(self.own_risk, product_limit=True)
        arms = {self.times.arm[rows[0]]: (at, np.r_[0, hazard]) for rows, at, _, hazard in found}
        return lambda arm, time: arms[arm][1][np.searchsorted(arms[arm][0], time, side="right")]
