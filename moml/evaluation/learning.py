"""Scoring a rule that was learned from the same patients, and what that adds to its variance."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..arrays import Array
from .evidence import Estimate, Evidence
from .uncertainty import sampling


@dataclass(frozen=True)
class Recommended:
    """A rule's arms for the patients of a study."""

    scored: Array  # (n,) the arms by which it is judged
    refits: Array  # (folds, n) each fold's rule, applied to everyone; none if it is fixed
    final: Array  # (n,)
    untailored: Array  # (n,) whose arm follows from which arms are open to them, and nothing else

    @classmethod
    def fixed(cls, choice: Array) -> Self:
        """By a rule that owes nothing to these patients."""
        return cls(choice, np.empty((0, len(choice))), choice, np.zeros(len(choice), dtype=bool))

    @classmethod
    def learned(cls, final: Array, refits: Array, fold: Array, allowed: Array) -> Self:
        """Each patient is judged by the refit that left them out.

        But a final rule that gives one arm to all who may have it is that arm, whatever the
        refits did, and is judged as such.
        """
        plain = untailored(final, allowed)
        refits = np.where(plain, final, refits)
        return cls(refits[fold, np.arange(len(fold))], refits, final, plain)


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


class Allowance(NamedTuple):
    """What learning a rule adds to the variance of its value and of its gains."""

    disagreement: float
    folds: int
    pessimism: float
    selection: float
    final: Estimate  # the final rule's, in sample

    def added(self, usual: float) -> float:
        """Given the usual variance of an estimate.

        Folds train on one another, so the part of the error that comes from the rule's own
        instability is there twice, and the usual variance has it once. The jackknife measures
        that part; it cannot be more than the whole.
        """
        unstable = min(max(self.folds - 1, 2) * self.disagreement, max(usual, self.disagreement))
        return unstable + self.pessimism**2 + (self.selection - 1) * usual

    def least(self, evidence: Evidence, rival: Estimate) -> float:
        """A gain is never better known than it would be had the final rule been fixed beforehand.

        This matters where the refits all gave one arm, and so never tried what the final rule does.
        """
        return float(np.nan_to_num(sampling(evidence, self.final.influence - rival.influence)[0]))


def allowance(
    evidence: Evidence, rule: Recommended, own: Estimate, arms: list[Estimate]
) -> Allowance:
    """`own` is the rule's out-of-sample estimate, and `arms` are those of the single arms."""
    if not (folds := len(rule.refits)):
        return Allowance(0.0, 0, 0.0, 1.0, own)
    fits = [evidence.estimate(one) for one in (*rule.refits, rule.final)]
    return Allowance(
        disagreement(evidence, fits),
        folds,
        pessimism(fits[-1], own, folds),
        selection(evidence, rule, own, arms),
        fits[-1],
    )


def disagreement(evidence: Evidence, fits: list[Estimate]) -> float:
    """The variance of the difference between one fit's value and that of their average."""
    influences = np.array([one.influence for one in fits])
    influences -= influences.mean(axis=0)
    return float(np.nansum([sampling(evidence, one)[0] for one in influences]) / (len(fits) - 1))


def pessimism(in_sample: Estimate, held_out: Estimate, folds: int) -> float:
    """How much better the final rule may be than the refits, which had fewer patients.

    If a rule's regret r falls as 1 / n, the final rule looks r too good in sample, and the refits
    are r K / (K - 1) short of the best. The gap between them, over 2K - 1, is then r / (K - 1).
    """
    return float(np.nan_to_num(in_sample.value - held_out.value)) / (2 * folds - 1)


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
