"""Kinds of patient who practically never receive an arm."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..intake.study import Study
from .propensity import shares
from .regression import expit

ROWS = 50_000  # of a study in random order, enough to find any gap that matters


@dataclass(frozen=True)
class Gap:
    """An arm is almost never given beyond a cut in one column."""

    column: int
    arm: int
    cut: float
    above: bool

    def covers(self, z: Array) -> Array:
        return z[:, self.column] > self.cut if self.above else z[:, self.column] < self.cut


@dataclass(frozen=True)
class Overlap:
    """Judges from the rule's columns which arms have been tried on patients like these."""

    gaps: tuple[Gap, ...]
    logit: Array | None  # (1 + p, k)
    floor: Array  # (k,) a smaller chance counts as never

    def allowed(self, x: Array, eligible: Array) -> Array:
        """The eligible arms with overlap; all the eligible ones where none of them has it."""
        allowed = eligible & ~in_gaps(self.gaps, x, len(self.floor))
        if self.logit is not None:
            eta = self.logit[1:].T @ x.T + self.logit[0, :, None]
            eta[~allowed.T] = -1e300
            odds = np.exp(eta - eta.max(axis=0))
            allowed &= (odds >= self.floor[:, None] * odds.sum(axis=0)).T
        elif not self.gaps:
            return eligible
        return np.where(allowed.any(axis=1, keepdims=True), allowed, eligible)


def in_gaps(gaps: tuple[Gap, ...], z: Array, k: int) -> Array:
    covered = np.zeros((len(z), k), dtype=bool)
    for gap in gaps:
        covered[:, gap.arm] |= gap.covers(z)
    return covered


def floors(study: Study) -> Array:
    """The chance below which an arm counts as never given: 1%, or a tenth of its share."""
    return np.minimum(0.01, shares(study) / 10)


def find_gaps(study: Study) -> tuple[Gap, ...]:
    """For each column, arm and direction, the clearest tail in which the arm is all but absent.

    A tail counts if under twice the floor of its patients had the arm, and chance would leave
    one so empty in fewer than one study in a thousand.
    """
    z, arm = study.z[:ROWS], study.arm[:ROWS]
    share, rate = np.bincount(arm, minlength=study.k) / len(arm), 2 * floors(study)
    needed, gaps = np.log(2000 * max(z.shape[1], 1) * study.k) + 1, []
    # No tail can count unless it begins with a run that has at most one patient on the arm.
    run = min(int(needed / -np.log1p(-share.max().clip(max=0.999))), len(z) - 1)
    order = np.argsort(z.T, axis=1, kind="stable")
    for above, ranked in ((False, order), (True, order[:, ::-1])):
        counts = (arm[ranked[:, :run], None] == np.arange(study.k)).sum(axis=1)
        for column, j in np.argwhere((counts <= 1) & (share > 0) & (share < 1)):
            rows = ranked[column]
            values, given = z[rows, column], np.cumsum(arm[rows] == j)
            ends = np.flatnonzero((given <= rate[j] * np.arange(1, len(z) + 1))[:-1])
            ends = ends[values[ends] != values[ends + 1]]
            if not len(ends):
                continue
            evidence = _evidence(given[ends], ends + 1, share[j])
            end = ends[evidence.argmax()]
            clear = evidence.max() * _independent(study, rows[: end + 1]) > needed
            if clear and _beyond_a_trend(values, arm[rows] == j, end + 1, rate[j]):
                gaps.append(Gap(int(column), int(j), float(values[end : end + 2].mean()), above))
    return tuple(gaps)


def _evidence(given: Array, size: Array, share: float) -> Array:
    """The binomial log likelihood ratio against the arm's overall share."""
    rate = np.maximum(given / size, 1e-300)
    return given * np.log(rate / share) + (size - given) * np.log((1 - rate) / (1 - share))


def _beyond_a_trend(values: Array, received: Array, size: int, rate: float) -> bool:
    """Whether the first rows are a gap, and not just the thin end of a logistic trend.

    They are if they share one value, are many, or hold far fewer on the arm than the trend has.
    """
    given = received[:size].sum()
    if values[0] == values[size - 1] or given + 3 <= rate * size or 4 * size >= len(values):
        return True
    design, beta = np.c_[np.ones(len(values)), (values - values.mean()) / values.std()], np.zeros(2)
    for _ in range(8):
        chance = expit(design @ beta)
        information = (design.T * (chance * (1 - chance))) @ design + np.eye(2)
        beta += np.linalg.solve(information, (received - chance) @ design - beta)
    expected = chance[:size].mean()
    return bool(given < expected * size and _evidence(given, np.array(size), expected) > 6)


def _independent(study: Study, rows: Array) -> float:
    """The share of these rows that were assigned apart from the rest of their cluster."""
    if study.cluster is None:
        return 1.0
    return len(np.unique(study.cluster[rows] * study.k + study.arm[rows])) / len(rows)
