"""A study made ready to learn from: in random order, with all that is found without outcomes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..arrays import Array
from ..data.folds import canonical_order, deal
from ..errors import MomlError
from ..intake.study import Study
from ..nuisance import dropout, overlap, propensity
from ..nuisance.overlap import Gap, Overlap
from ..nuisance.propensity import Logit


@dataclass(frozen=True)
class Prepared:
    study: Study
    position: Array  # (n,) each row's place among the rows as given
    propensity: Array  # (n, k), bounded; NaN where not known
    allowed: Array  # (n, k) eligible, and with overlap
    untried: Array  # (n, k) next to no chance, on all that the assignment is known to depend on

    @property
    def inverse(self) -> Array:
        """1 / the propensity of the arm received."""
        return 1 / self.propensity[np.arange(self.study.n), self.study.arm]

    def take(self, rows: Array) -> Self:
        parts = {name: a[rows] for name, a in vars(self).items() if name != "study"}
        return replace(self, study=self.study.take(rows), **parts)

    def restore(self, values: Array) -> Array:
        """Per-row values in the order in which the rows were given."""
        restored = np.empty_like(values)
        restored[self.position] = values
        return restored


@dataclass(frozen=True)
class Assignment:
    """How the arms were given out, in the prepared study's order."""

    probabilities: Array  # (n, k), not bounded
    available: Array  # (n, k) False where an arm is taken to have been impossible
    bounds: Array  # (k,) on the weights
    logit: Logit | None
    gaps: tuple[Gap, ...]  # in any column of the outcome model
    overlap: Overlap


def prepare(
    study: Study, seed: int, max_weight: float | None, learned: Overlap | None = None
) -> tuple[Prepared, Assignment]:
    """Order the rows and find their propensities. `learned` is a fitted rule's overlap."""
    position = canonical_order(study.z, seed)
    study = study.take(position)
    gaps = overlap.find_gaps(study)
    in_gap = overlap.in_gaps(gaps, study.z, study.k)
    available = _unless_given(study, study.eligible) & _unless_given(study, ~in_gap)
    logit = None
    if study.known is not None:
        chance = study.known
    elif len(study.assignment) or not available.all():
        logit = propensity.estimate(study, study.z[:, study.assignment], available)
        chance = logit.probabilities
    else:
        chance = np.tile(propensity.shares(study), (study.n, 1))
    learned = learned or _overlap(study, gaps, available, logit)
    bounds = propensity.weight_bounds(study, max_weight)
    untried = in_gap | (chance < overlap.floors(study))
    untried[np.arange(study.n), study.arm] &= in_gap[np.arange(study.n), study.arm]
    allowed = learned.allowed(study.x, study.eligible)
    prepared = Prepared(
        study, position, propensity.bounded(study, chance, bounds), allowed, untried
    )
    return prepared, Assignment(chance, available, bounds, logit, gaps, learned)


def _unless_given(study: Study, possible: Array) -> Array:
    """Drop the restrictions on an arm if anyone received it against them."""
    broken = np.bincount(study.arm, ~possible[np.arange(study.n), study.arm], study.k) > 0
    return possible | broken


def _overlap(study: Study, gaps: tuple[Gap, ...], available: Array, logit: Logit | None) -> Overlap:
    p, floor, coef = len(study.groups), overlap.floors(study), None
    if study.known is None:
        randomised = not len(study.assignment)
    else:
        randomised = bool((study.known >= floor).all())
    if p and not randomised and not _assigned_by_cluster(study):
        if logit is not None and (study.assignment < p).all():
            coef = np.zeros((p + 1, study.k))
            coef[np.r_[0, study.assignment + 1]] = logit.coef
        else:
            rows = np.arange(min(study.n, overlap.ROWS))
            rows = np.union1d(rows, np.unique(study.arm, return_index=True)[1])
            coef = propensity.estimate(study.take(rows), study.x[rows], available[rows]).coef
    return Overlap(tuple(gap for gap in gaps if gap.column < p), coef, floor)


def _assigned_by_cluster(study: Study) -> bool:
    """Whether a few clusters each had one arm, so that a logit could tell them apart by chance."""
    if study.cluster is None:
        return False
    clusters = len(np.unique(study.cluster))
    few = clusters < 10 * study.k * len(study.groups)
    return few and len(np.unique(study.cluster * study.k + study.arm)) == clusters


def split(study: Study, folds: int, repeat: int = 0) -> Array:
    """Each row's fold, such that every arm has outcomes outside every fold."""
    check_sizes(study, folds)
    order = np.random.default_rng(repeat).permutation(study.n) if repeat else np.arange(study.n)
    fold = np.empty(study.n, dtype=np.intp)
    fold[order] = deal(
        study.arm[order], None if study.cluster is None else study.cluster[order], folds
    )
    seen = dropout.known(study)
    for j, label in enumerate(study.labels):
        if len(np.unique(fold[seen & (study.arm == j)])) < 2:
            raise MomlError(
                f"All {np.sum(seen & (study.arm == j))} patients with an outcome on arm {label!r} "
                "fall in one fold, so nothing could be learned about that arm without them. An "
                "arm needs several clusters: leave it out or merge it, or try another random_state."
            )
    return fold


def check_sizes(study: Study, folds: int) -> None:
    counts = np.bincount(study.arm[dropout.known(study)], minlength=study.k)
    if counts.min() < folds:
        listed = ", ".join(f"{label!r}: {count}" for label, count in zip(study.labels, counts))
        raise MomlError(
            f"Arm {study.labels[counts.argmin()]!r} has {counts.min()} patients with an outcome, "
            f"too few for cv={folds} folds ({listed}). Leave that arm out, merge it with another, "
            "or lower cv."
        )
    if study.cluster is not None and (clusters := len(np.unique(study.cluster))) <= folds:
        raise MomlError(
            f"cluster= gives {clusters} clusters, and cv={folds} folds need at least {folds + 1}. "
            "Lower cv, or put so few groups in adjust= instead."
        )
