"""The mean outcome under a rule and under its rivals, with paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..arrays import Array
from . import learning
from .evidence import Evidence
from .learning import Recommended
from .uncertainty import margin, uncertainty, wilson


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
    covered: Array  # (k,) the share of the patients who may have each arm
    repeats: int  # the splits into folds that were averaged

    def table(self, level: float) -> pd.DataFrame:
        se, reach = np.sqrt(self.variance), margin(self.variance, self.freedom, level)
        (value, gain), (low, high) = self.estimate, self.bounds
        most = np.maximum(high[0] - low, high - low[0])
        centre = value
        if self.size is not None:
            centre, reach[0] = wilson(value - low, reach[0], self.size)
            centre += low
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

    @property
    def arms(self) -> slice:
        """The rows of the single arms."""
        return slice(2, 2 + len(self.covered))

    def best_arm(self, sign: float) -> int:
        """Of the arms that anyone may have, the one with the best estimate."""
        return int(np.where(self.covered > 0, sign * self.estimate[0, self.arms], -np.inf).argmax())

    def arm_p_values(self) -> Array:
        """The single arms' p-values; 0 for an arm that nobody may have, which is no rival."""
        return self.p_values()[self.arms] * (self.covered > 0)

    def p_values(self) -> Array:
        """For each row, twice the one-sided p-value for a positive gain, capped at 1."""
        from scipy.special import stdtr

        se = np.sqrt(self.variance[1])
        t = np.divide(self.estimate[1], se, out=np.zeros(len(se)), where=se > 0)
        return np.minimum(2 * stdtr(self.freedom[1].clip(max=1e9), -t), 1)


def evaluate(evidence: Evidence, rule: Recommended, against: Mapping[str, Array]) -> Values:
    """Score a rule beside the arms received, each single arm and further rivals.

    Under a single arm, those who may not have it follow the rule.
    """
    study, allowed, sign = evidence.prepared.study, evidence.prepared.allowed, evidence.sign
    singles = {
        f"all {label}": np.where(allowed[:, j], j, rule.scored)
        for j, label in enumerate(study.labels)
    }
    choices = {"rule": rule.scored, "observed": None, **singles, **against}
    own, *_ = estimates = [evidence.estimate(choice) for choice in choices.values()]
    covered = allowed.mean(axis=0)
    offered = [estimates[2 + j] for j in np.flatnonzero(covered)]
    allowance = learning.allowance(evidence, rule, own, offered)
    # The rule is the very same as a single arm that it gives to all who may have it.
    same = [name for j, name in enumerate(singles) if (rule.final[allowed[:, j]] == j).all()]
    rows = []
    for name, rival in zip(choices, estimates):
        alone = uncertainty(evidence, [(1, rival)])
        paired = uncertainty(evidence, [(1, own), (-1, rival)])
        variances, gain = [alone.variance, paired.variance], sign * (own.value - rival.value) + 0.0
        if rival is own:
            variances[0] += allowance.added(alone.sampling)
        elif name not in same:
            learned = variances[1] + allowance.added(paired.sampling)
            variances[1] = max(learned, allowance.least(evidence, rival))
        if abs(gain) + variances[1] ** 0.5 < 1e-12 * evidence.spread:  # the same, up to rounding
            gain = variances[1] = 0.0
        rows.append(
            [rival.value, gain, *variances, alone.freedom, paired.freedom, rival.cost, rival.size]
        )
    table = np.array(rows).T
    bounds = np.array(study.endpoint.bounds)[:, None] - sign * table[6]
    cost = table[6] if study.cost.any() else None
    size = table[7] if study.endpoint.is_probability else None
    return Values(tuple(choices), table[:2], table[2:4], table[4:6], cost, bounds, size, covered, 1)


def averaged(repeats: Sequence[Values]) -> Values:
    """The mean over splits. Its variance is at most the mean of theirs, which is what it gets."""
    names = [name for name, value in vars(repeats[0]).items() if isinstance(value, np.ndarray)]
    names.remove("covered")
    means = {name: np.mean([getattr(one, name) for one in repeats], axis=0) for name in names}
    return replace(repeats[0], repeats=len(repeats), **means)
