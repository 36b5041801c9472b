"""One arm against another: the difference or the ratio of their mean outcomes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..arrays import Array
from .evidence import Evidence
from .uncertainty import margin, uncertainty


def effect(splits: Sequence[Evidence], arm: int, reference: int, ratio: bool) -> Array:
    """The estimate and its 95% limits, before costs, among patients who may have both arms.

    A ratio takes the delta method on the log scale, and is NaN unless both means are positive.
    """
    estimate, variance, freedom = np.mean([_one(e, arm, reference, ratio) for e in splits], axis=0)
    found = estimate + np.array([0, -1, 1]) * margin(variance, freedom, 0.95)
    return np.exp(found.clip(max=700)) if ratio else found


def _one(evidence: Evidence, arm: int, reference: int, ratio: bool) -> tuple[float, float, float]:
    prepared, undefined = evidence.prepared, (np.nan, np.nan, np.inf)
    study, both = prepared.study, prepared.allowed[:, arm] & prepared.allowed[:, reference]
    had = [both & (study.arm == j) & (evidence.followed.weight > 0) for j in (arm, reference)]
    if not all(rows.any() and (not ratio or np.nansum(study.outcome[rows]) > 0) for rows in had):
        return undefined
    study = replace(study, weight=study.weight * both, cost=np.zeros(study.k))
    among = replace(evidence, prepared=replace(prepared, study=study))
    a, b = (among.estimate(np.full(study.n, j)) for j in (arm, reference))
    if ratio and min(a.value, b.value) <= 0:
        return undefined
    doubt = uncertainty(
        among, [(1 / a.value, a), (-1 / b.value, b)] if ratio else [(1, a), (-1, b)]
    )
    return np.log(a.value / b.value) if ratio else a.value - b.value, doubt.variance, doubt.freedom
