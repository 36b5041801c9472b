"""From held-out scores to an estimated mean outcome, with each patient's share of its error."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..fitting.prepared import Prepared
from ..fitting.rewards import doubly_robust
from ..nuisance.protocols import Followed

ESTIMATORS = ("doubly_robust", "ipw")


class Estimate(NamedTuple):
    value: float
    influence: Array  # (n,) the patients' shares of its error, which sum to 0
    choice: Array | None  # (n,) the arms that it is for; None: those received
    cost: float
    size: float  # the effective number of patients who had the arms in question


@dataclass(frozen=True)
class Evidence:
    """What is needed to score any recommendations for a prepared study."""

    prepared: Prepared
    followed: Followed
    mean: Array  # (n, k) from a model that did not see the patient
    sign: float
    estimator: str = "doubly_robust"

    @cached_property
    def scores(self) -> Array:
        return doubly_robust(self.prepared, self.followed, self.mean)

    @cached_property
    def weight(self) -> Array:
        return self.prepared.study.weight / self.prepared.study.weight.sum()

    @cached_property
    def spread(self) -> float:
        """The standard deviation of the known outcomes."""
        return float(np.nanstd(self.prepared.study.outcome))

    def estimate(self, choice: Array | None) -> Estimate:
        """The value, net of cost, of giving each patient that arm; None is the arm received."""
        study, w, y = self.prepared.study, self.weight, self.followed.y
        rows, given = np.arange(study.n), study.arm if choice is None else choice
        counted = w * self.followed.weight
        if choice is not None:
            counted = counted * self.prepared.inverse * (choice == study.arm)
        if self.estimator == "ipw":
            mass = counted / (counted.sum() or np.nan)
        elif choice is None:
            own = self.mean[rows, given]
            mass, y = w, own + self.followed.weight * (y - own)
        else:
            mass, y = w, self.scores[rows, choice]
        value, cost = mass @ y, study.cost[given]
        influence = mass * (y - value) - self.sign * w * (cost - w @ cost)
        net = np.clip(value, *study.endpoint.bounds) - self.sign * w @ cost
        size = counted.sum() ** 2 / (counted @ counted or 1)
        return Estimate(float(net), influence, choice, float(w @ cost), max(size, 1))
