"""Cox's model with a baseline for each arm, for times of censoring and of the event."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from . import regression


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
    """A fitted model, which gives its own patients' cumulative hazards."""

    def __init__(self, z: Array, times: Times, k: int) -> None:
        self.risk = np.exp(regression.own_predictor(z, times, k))
        self.arms = times.baseline(self.risk, product_limit=True)

    def hazard(self, time: Array | float) -> Array:
        """Up to and including one time, or each patient's own."""
        total = np.empty(len(self.risk))
        for rows, times, _, hazard in self.arms:
            at = time[rows] if isinstance(time, np.ndarray) else time
            total[rows] = np.r_[0, hazard][np.searchsorted(times, at, side="right")]
        return total * self.risk
