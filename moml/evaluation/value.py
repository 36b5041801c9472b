"""The mean outcome under a rule and under its rivals, with paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.prepared import Prepared
from ..fitting.rewards import doubly_robust
from ..nuisance.dropout import Followed

ESTIMATORS = ("doubly_robust", "ipw")
MOST_INFLATION = 0.9


class Estimate(NamedTuple):
    value: float
    influence: Array  # (n,) the patients' shares of its error, which sum to 0
    untried: Array  # (n,) given an arm that patients like them practically never had
    cost: float
    size: float  # the effective number of patients who had the arms in question


@dataclass(frozen=True)
class Evidence:
    """What is needed to score any recommendations for a prepared study."""

    prepared: Prepared
    followed: Followed
    mean: Array  # (n, k) from a model that did not see the patient
    sign: float

    @cached_property
    def scores(self) -> Array:
        return doubly_robust(self.prepared, self.followed, self.mean)

    @cached_property
    def weight(self) -> Array:
        return self.prepared.study.weight / self.prepared.study.weight.sum()

    @cached_property
    def spread(self) -> float:
        """The outcome's standard deviation."""
        return float(self.followed.y[self.followed.weight > 0].std())

    def estimate(self, choice: Array | None, estimator: str) -> Estimate:
        """The value, net of cost, of giving each patient that arm; None is the arm received."""
        study, w, y = self.prepared.study, self.weight, self.followed.y
        rows, given = np.arange(study.n), study.arm if choice is None else choice
        counted = w * self.followed.weight
        if choice is not None:
            counted = counted * self.prepared.inverse * (choice == study.arm)
        if estimator == "ipw":
            mass = counted / (counted.sum() or np.nan)
        elif choice is None:
            mass, y = (
                w,
                self.mean[rows, given] + self.followed.weight * (y - self.mean[rows, given]),
            )
        else:
            mass, y = w, self.scores[rows, choice]
        value, cost = mass @ y, study.cost[given]
        influence = mass * (y - value) - self.sign * w * (cost - w @ cost)
        untried = self.prepared.untried[rows, given] & (choice is not None)
        net = np.clip(value, *study.endpoint.bounds) - self.sign * w @ cost
        size = counted.sum() ** 2 / (counted @ counted or 1)
        return Estimate(float(net), influence, untried, float(w @ cost), max(size, 1))

    def variance(self, influence: Array) -> tuple[float, float]:
        """The variance of an estimate, and its degrees of freedom.

        Clusters get the jackknife's correction, and Satterthwaite's degrees of freedom, which
        fall when a few clusters carry the estimate.
        """
        cluster = self.prepared.study.cluster
        if cluster is None:
            n = len(influence)
            return float(influence @ influence * n / max(n - 1, 1)), np.inf
        share = np.bincount(cluster, self.weight)
        count = np.count_nonzero(share)
        squares = (np.bincount(cluster, influence) / (1 - share).clip(1e-12)) ** 2
        relative = squares / (squares.sum() or 1)
        freedom = min(max(3 / (relative @ relative or 1e-300) - 2, 2), max(int(count) - 1, 1))
        return float(squares.sum() * (count - 1) / count), float(freedom)


@dataclass(frozen=True)
class Values:
    """Estimates for the rule (first) and its rivals. Arrays are (2, rows): value, then gain."""

    names: tuple[str, ...]
    estimate: Array
    variance: Array
    freedom: Array
    cost: Array | None  # (rows,)
    bounds: Array  # (2, rows) within which each value must lie
    size: Array | None  # (rows,) effective patients, where values are probabilities
    offered: Array  # (k,) whether anyone may have the arm

    def table(self, level: float) -> pd.DataFrame:
        from scipy.special import ndtri, stdtrit

        se, tail = np.sqrt(self.variance), (1 + level) / 2
        reach = se * np.where(np.isinf(self.freedom), ndtri(tail), stdtrit(self.freedom, tail))
        (value, gain), (low, high) = self.estimate, self.bounds
        least, most = low[0] - high, high[0] - low
        most = np.maximum(most, -least)
        centre = value
        if self.size is not None:
            # Wilson's interval, for the number of patients that would give this variance.
            chance = value - low
            smoothed = (chance * self.size + 0.5) / (self.size + 1)
            pull = reach[0] ** 2 / (smoothed * (1 - smoothed))
            centre = low + (chance + pull / 2) / (1 + pull)
            reach[0] = np.sqrt(pull * (chance * (1 - chance)).clip(0) + pull**2 / 4) / (1 + pull)
        columns = {
            "estimate": value,
            "se": se[0],
            "lower": (centre - reach[0]).clip(low, value),
            "upper": (centre + reach[0]).clip(value, high),
            "gain": gain,
            "gain_se": se[1],
            "gain_lower": (gain - reach[1]).clip(-most, most),
            "gain_upper": (gain + reach[1]).clip(-most, most),
        }
        return pd.DataFrame(
            columns | ({} if self.cost is None else {"cost": self.cost}), self.names
        )

    def best_arm(self, sign: float) -> int:
        """The single arm with the best estimate, where there are no further rivals."""
        return int(np.argmax(np.where(self.offered, sign * self.estimate[0, 2:], -np.inf)))

    def arm_p_values(self) -> Array:
        """The single arms' p-values; 0 for an arm that nobody may have, which is no rival."""
        return self.p_values()[2:] * self.offered

    def p_values(self) -> Array:
        """For each row, twice the one-sided p-value for a positive gain, capped at 1."""
        from scipy.special import stdtr

        se = np.sqrt(self.variance[1])
        t = np.divide(self.estimate[1], se, out=np.zeros(len(se)), where=se > 0)
        return np.minimum(2 * stdtr(self.freedom[1].clip(max=1e9), -t), 1)


def single_arms(prepared: Prepared, choice: Array) -> dict[str, Array]:
    """Everyone on one arm, except that those not eligible for it follow the rule."""
    labels = prepared.study.labels
    return {
        f"all {label}": np.where(prepared.allowed[:, j], j, choice)
        for j, label in enumerate(labels)
    }


def evaluate(
    evidence: Evidence,
    choice: Array,
    estimator: str,
    against: Mapping[str, Array],
    refits: Sequence[Array] = (),
    searched: bool = False,
) -> Values:
    """Score the recommendations beside the arms received, each single arm and further rivals.

    `refits` are the recommendations of the folds' rules and, last, of the final rule. Folds
    train on one another, so the part of the error that comes from the rule's instability is
    counted once by the usual variance and is really there twice; the refits' disagreement
    measures it. A rule whose features are `searched` for gains more from the rows that a refit
    lacks, so its disagreement counts double.
    """
    study, sign = evidence.prepared.study, evidence.sign
    rivals = {"rule": choice, "observed": None, **single_arms(evidence.prepared, choice), **against}
    rule = evidence.estimate(choice, estimator)
    unstable = _instability(evidence, refits, estimator)
    overlap = max(len(refits) - 2, 2)  # the jackknife's factor: refits share most of their rows
    overlap *= 1 + searched
    # How far one event moves an outcome: from 0 to 1, or by half the horizon.
    event = 1 if study.endpoint.is_probability else (study.endpoint.horizon or 0) / 2
    rows = []
    for name, other in rivals.items():
        rival = evidence.estimate(other, estimator)
        own, freedom = evidence.variance(rival.influence)
        paired, paired_freedom = evidence.variance(rule.influence - rival.influence)
        if name == "rule":
            own += min(overlap * unstable, MOST_INFLATION * own)
        else:
            paired += min(overlap * unstable, MOST_INFLATION * max(paired, unstable))
        # Nothing is known of an untried arm, so its mean may be a standard deviation off.
        doubtful = (rule.untried | rival.untried) & (True if other is None else other != choice)
        own += float(evidence.spread * evidence.weight @ rival.untried) ** 2
        paired += float(evidence.spread * evidence.weight @ doubtful) ** 2
        # Few events or none still leave doubt: that of half an event more on each side.
        differ = evidence.weight @ (choice != (study.arm if other is None else other))
        own += (event / rival.size) ** 2 / 2
        paired += sum((event * min(1 / one.size, differ)) ** 2 for one in (rule, rival)) / 2
        gain = sign * (rule.value - rival.value) + 0.0
        if abs(gain) + paired**0.5 < 1e-12 * evidence.spread:  # the same arms, up to rounding
            gain = paired = 0.0
        rows.append(
            [rival.value, gain, own, paired, freedom, paired_freedom, rival.cost, rival.size]
        )
    table = np.array(rows).T
    bounds = np.array(study.endpoint.bounds)[:, None] - sign * table[6]
    cost = table[6] if study.cost.any() else None
    size = table[7] if study.endpoint.is_probability else None
    offered = evidence.prepared.allowed.sum(axis=0) > 0
    return Values(tuple(rivals), table[:2], table[2:4], table[4:6], cost, bounds, size, offered)


def _instability(evidence: Evidence, refits: Sequence[Array], estimator: str) -> float:
    """The variance of the difference between a refit's value and their average's."""
    if not len(refits):
        return 0.0
    influences = np.array([evidence.estimate(one, estimator).influence for one in refits])
    influences -= influences.mean(axis=0)
    return float(np.nansum([evidence.variance(one)[0] for one in influences]) / (len(refits) - 1))


def averaged(repeats: Sequence[Values]) -> Values:
    """The mean over splits. Its variance is at most the mean of theirs, which is what it gets."""
    names = [name for name, value in vars(repeats[0]).items() if isinstance(value, np.ndarray)]
    names.remove("offered")
    means = {name: np.mean([getattr(one, name) for one in repeats], axis=0) for name in names}
    return replace(repeats[0], **means)
