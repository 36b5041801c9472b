"""Scoring a rule that was learned from the same patients, and what that adds to its variance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from .evidence import Estimate, Evidence
from .uncertainty import sampling

MOST_INFLATION = 0.9


@dataclass(frozen=True)
class Recommended:
    """A rule's arms for the patients of a study."""

    scored: Array  # (n,) the arms by which it is judged
    refits: Array  # (folds, n) each fold's rule, applied to everyone; none if it is fixed
    final: Array  # (n,)
    untailored: Array  # (n,) whose arm follows from which arms are open to them, and nothing else
    searched: bool = False

    @classmethod
    def fixed(cls, choice: Array) -> Self:
        """By a rule that owes nothing to these patients."""
        return cls(choice, np.empty((0, len(choice))), choice, np.zeros(len(choice), dtype=bool))

    @classmethod
    def learned(
        cls, final: Array, refits: Array, fold: Array, allowed: Array, searched: bool
    ) -> Self:
        """Each patient is judged by the refit that left them out.

        But a final rule that gives one arm to all who may have it is that arm, whatever the
        refits did, and is judged as such.
        """
        plain = untailored(final, allowed)
        refits = np.where(plain, final, refits)
        return cls(refits[fold, np.arange(len(fold))], refits, final, plain, searched)


def untailored(choice: Array, allowed: Array) -> Array:
    """Who gets an arm that goes to all who may have it; and so on, among those left."""
    left = np.ones(len(choice), dtype=bool)
    while left.any():
        given = np.bincount(choice[left], minlength=allowed.shape[1])
        whole = np.flatnonzero((given > 0) & (given == allowed[left].sum(axis=0)))
        if not len(whole):
            break
        left &= ~np.isin(choice, whole)
    return ~left


def instability(evidence: Evidence, rule: Recommended) -> float:
    """The variance that the usual one leaves out because folds train on one another."""
    if not len(rule.refits):
        return 0.0
    influences = np.array([evidence.estimate(one).influence for one in (*rule.refits, rule.final)])
    influences -= influences.mean(axis=0)
    spread = np.nansum([sampling(evidence, one)[0] for one in influences]) / len(rule.refits)
    return float(spread * max(len(rule.refits) - 1, 2) * (1 + rule.searched))


def selection(evidence: Evidence, rule: Recommended, own: Estimate, arms: list[Estimate]) -> float:
    """The factor on the variance of an arm that was picked, for everyone, by its own results.

    It makes the 95% interval hold at once for all the arms that might have been picked: those
    that are not clearly worse (Bonferroni's bound).
    """
    from scipy.special import ndtri

    if not rule.untailored.any():
        return 1.0
    clearly = -ndtri(0.025 / len(arms))
    contenders = sum(
        evidence.sign * (own.value - arm.value)
        <= clearly * sampling(evidence, own.influence - arm.influence)[0] ** 0.5
        for arm in arms
    )
    factor = (ndtri(0.025 / max(contenders, 1)) / ndtri(0.025)) ** 2
    return float(1 + (factor - 1) * (evidence.weight @ rule.untailored))
