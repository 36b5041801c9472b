"""Letting patients with a known outcome stand for those censored or missing."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..arrays import Array, blocks
from ..intake.study import Study
from ..outcomes.survival import TimeToEvent
from . import regression
from .cox import Baseline, Cox, Times
from .protocols import DropoutModel, Followed

Hazard = Callable[[Array], Array]  # some patients' cumulative hazards at given times

MOST_WEIGHT = 50.0
# A model of a few dropouts can give a patient whom it has not seen next to no chance of being
# followed. So nobody's weight is more than this multiple of the largest that it fitted.
BEYOND_FITTED = 2.0
STEPS = 24  # quantiles of the follow-up times at which a patient's prospects are updated


def fit(study: Study) -> DropoutModel:
    """A Cox model of censoring, or a logistic one of a missing outcome."""
    if isinstance(study.endpoint, TimeToEvent):
        return Censoring(study, study.endpoint)
    return Missingness(study)


def _design(study: Study) -> Array:
    return study.z if study.dropout is None else study.dropout


class Missingness:
    def __init__(self, study: Study) -> None:
        seen, w, arm = study.seen, study.weight, study.arm
        lost = regression.YesNo(1.0 * ~seen, w, arm)
        self.regression = regression.fit_if_any(_design(study), lost, study.k)
        # The odds are scaled so that each arm's weights add up to its size.
        total = np.bincount(arm, w * self._odds(study) * seen, study.k)
        self.scale = np.bincount(arm, w * ~seen, study.k) / total.clip(1e-300)
        self.most = _most(self._inverse(study)[seen])

    def _inverse(self, study: Study) -> Array:
        return 1 + self._odds(study) * self.scale[study.arm]

    def _odds(self, study: Study) -> Array:
        return np.exp(regression.own_predictor(self.regression, _design(study), study.arm))

    def weighted(self, study: Study) -> Followed:
        inverse = np.minimum(self._inverse(study), self.most)
        return Followed(np.nan_to_num(study.outcome), study.seen * inverse)

    completed = weighted


class Censoring:
    def __init__(self, study: Study, endpoint: TimeToEvent) -> None:
        self.study, self.endpoint, self.time = study, endpoint, self._time(study, endpoint)
        lost = Times(1.0 * ~study.seen, study.weight, study.arm, self.time)
        self.censoring = Cox(_design(study), lost, study.k)
        self.most = _most(np.exp(self._lost(study)[study.seen].clip(max=10)))

    @staticmethod
    def _time(study: Study, endpoint: TimeToEvent) -> Array:
        """The end of follow-up. Censoring comes an instant after an event at the same time."""
        time = np.minimum(study.y, endpoint.horizon)
        return np.where(study.seen, time, np.nextafter(time, np.inf))

    @cached_property
    def events(self) -> Cox:
        study = self.study
        died = self.endpoint.ended(study.y, study.event)
        return Cox(study.z, Times(1.0 * died, study.weight, study.arm, self.time), study.k)

    @cached_property
    def steps(self) -> Array:
        """Times from 0 to the horizon, with one on each side of any that many are censored at."""
        horizon, times = self.endpoint.horizon, self.study.y
        early = np.r_[0, times[times < horizon]]
        steps = np.quantile(early, np.linspace(0, 1, STEPS + 1), method="lower")
        lost, counts = np.unique(times[~self.study.seen], return_counts=True)
        shared = lost[counts > max(1, counts.sum() / STEPS)]
        around = np.r_[shared, np.nextafter(shared, np.inf)]
        return np.unique(np.r_[steps, around, np.linspace(0, horizon, 5)])

    def _lost(self, study: Study) -> Array:
        """The hazard of censoring that each patient ran."""
        time, hazard = self._time(study, self.endpoint), np.empty(study.n)
        baseline = self.censoring.baseline()
        for j in np.unique(study.arm):
            hazard[study.arm == j] = baseline(j, time[study.arm == j])
        return hazard * self.censoring.risk(_design(study), study.arm)

    def _inverse(self, hazard: Array) -> Array:
        return np.exp(np.minimum(hazard, np.log(self.most)))

    def weighted(self, study: Study) -> Followed:
        return Followed(np.nan_to_num(study.outcome), study.seen * self._inverse(self._lost(study)))

    def completed(self, study: Study) -> Followed:
        """Outcomes of weight 1, unbiased if either Cox model is right.

        Each is the outcome, or its expectation at censoring, times the inverse chance of being
        followed so long; less the expectation at each earlier time, times the growth of that
        weight then (Rubin and van der Laan 2007).
        """
        if study.seen.all() and self.study.seen.all():
            return self.weighted(study)
        time, total = self._time(study, self.endpoint), study.outcome.copy()
        losing = self.censoring.baseline(), self.censoring.risk(_design(study), study.arm)
        dying = self.events.baseline(), self.events.risk(study.z, study.arm)
        for j in np.unique(study.arm):
            rows = np.flatnonzero(study.arm == j)
            for part in (rows[b] for b in blocks(len(rows))):
                hazards = (_hazard(*model, j, part) for model in (losing, dying))
                total[part] = self._completed(time[part], total[part], *hazards)
        return Followed(total, np.ones(study.n))

    def _completed(self, time: Array, y: Array, losing: Hazard, dying: Hazard) -> Array:
        steps, rows = self.steps, np.arange(len(time))
        hazard = dying(steps[:, None])
        # Backwards from the horizon: the time still to be lived by those alive at each step.
        ahead, outlive = np.zeros_like(hazard), np.exp(hazard[:-1] - hazard[1:])
        for s in reversed(range(len(steps) - 1)):
            ahead[s] = outlive[s] * ahead[s + 1] + (steps[s + 1] - steps[s]) * (1 + outlive[s]) / 2
        prospects = self.endpoint.worth(steps[:, None] + ahead, np.exp(hazard - hazard[-1]))
        # The same at the patient's own time, which then stands in for every later step.
        after, own = np.searchsorted(steps, time), dying(time)
        alive = np.exp(own - hazard[after, rows])
        lived = time + alive * ahead[after, rows] + (steps[after] - time) * (1 + alive) / 2
        last = self.endpoint.worth(lived, np.exp(own - hazard[-1]))
        prospects = np.where(steps[:, None] < time, prospects, last)
        weight = self._inverse(np.minimum(losing(steps[:, None]), losing(time)))
        standing_in = np.diff(weight, axis=0) * (prospects[1:] + prospects[:-1]) / 2
        return weight[-1] * np.where(np.isnan(y), last, y) - standing_in.sum(axis=0)


def _hazard(baseline: Baseline, risk: Array, arm: int, rows: Array) -> Hazard:
    return lambda time: baseline(arm, time) * risk[rows]


def _most(fitted: Array) -> float:
    return min(BEYOND_FITTED * fitted.max(initial=1), MOST_WEIGHT)
