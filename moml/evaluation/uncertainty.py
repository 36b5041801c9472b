"""The variance of an estimate, or of a contrast of two, and the interval that goes with it.

The variance is that of sampling, plus a term for each thing that the sample's spread cannot show.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from .evidence import Estimate, Evidence

Terms = Sequence[tuple[float, Estimate]]  # a sum of multiples of one estimate or two


class Uncertainty(NamedTuple):
    sampling: float
    unseen: float  # of what the study could not show: untried arms, late and rare events
    freedom: float

    @property
    def variance(self) -> float:
        return self.sampling + self.unseen


def uncertainty(evidence: Evidence, terms: Terms) -> Uncertainty:
    """Of fixed recommendations. `learning` has what is added for a rule that was learned."""
    variance, freedom = sampling(evidence, np.sum([c * e.influence for c, e in terms], axis=0))
    arms = [evidence.prepared.study.arm if e.choice is None else e.choice for _, e in terms]
    # Errors of a model cancel in a contrast, for patients who get one arm on both sides.
    apart = evidence.weight if len(terms) == 1 else evidence.weight * (arms[0] != arms[1])
    unseen = sum(term(evidence, terms, apart) for term in UNSEEN)
    return Uncertainty(variance, unseen, freedom)


def sampling(evidence: Evidence, influence: Array) -> tuple[float, float]:
    """The usual variance, and its degrees of freedom.

    Clusters get the jackknife's correction, and Satterthwaite's degrees of freedom, which fall
    when a few clusters carry the estimate.
    """
    cluster = evidence.prepared.study.cluster
    if cluster is None:
        n = len(influence)
        return float(influence @ influence * n / max(n - 1, 1)), np.inf
    share = np.bincount(cluster, evidence.weight)
    count = np.count_nonzero(share)
    squares = (np.bincount(cluster, influence) / (1 - share).clip(1e-12)) ** 2
    relative = squares / (squares.sum() or 1)
    freedom = min(max(3 / (relative @ relative or 1e-300) - 2, 2), max(int(count) - 1, 1))
    return float(squares.sum() * (count - 1) / count), float(freedom)


def untried(evidence: Evidence, terms: Terms, weight: Array) -> float:
    """Nothing is known of an untried arm, so its mean may be a standard deviation off."""
    table, rows = evidence.prepared.untried, np.arange(len(weight))
    if not table.any():
        return 0.0
    marked = [abs(c) * table[rows, e.choice] for c, e in terms if e.choice is not None]
    return float(evidence.spread * weight @ np.max(marked, axis=0)) ** 2 if marked else 0.0


def cut_short(evidence: Evidence, terms: Terms, weight: Array) -> float:
    """Where follow-up ends early for all, the later events are a Cox model's extrapolation.

    It rests on the hazard of these patients relative to that of the others on their arm, whose
    logarithm has the variance 1 / events + 1 / others' events. A unit of that moves an outcome by
    up to about its standard deviation.
    """
    prepared = evidence.prepared
    if not prepared.cut_short.any():
        return 0.0
    study, rows, total = prepared.study, np.arange(len(weight)), 0.0
    ended, short = study.endpoint.ended(study.y, study.event), prepared.cut_short[:, 0]
    doubt = sum(1 / (np.bincount(study.arm, ended & side, study.k) + 1) for side in (short, ~short))
    for c, estimate in terms:
        arm = study.arm if estimate.choice is None else estimate.choice
        shares = np.bincount(arm, weight * prepared.cut_short[rows, arm], study.k)
        total += float((c * evidence.spread * shares) ** 2 @ doubt)
    return total


def few_events(evidence: Evidence, terms: Terms, weight: Array) -> float:
    """Few events or none still leave doubt: that of half an event more on each side."""
    event = evidence.prepared.study.endpoint.event_size
    return sum((c * event * min(1 / e.size, weight.sum())) ** 2 for c, e in terms) / 2


def few_followed(evidence: Evidence, terms: Terms, weight: Array) -> float:
    """The last patients at risk stand for all survivors, so half an event among them counts too."""
    study = evidence.prepared.study
    if study.event is None or not study.endpoint.is_probability or study.seen.all():
        return 0.0
    lasted, total = study.outcome == 1, 0.0
    for c, e in terms:
        followed = np.sum(lasted if e.choice is None else lasted & (e.choice == study.arm))
        survivors = e.value + evidence.sign * e.cost
        total += (c * min(survivors / (followed + 1), weight.sum())) ** 2 / 2
    return total


UNSEEN = (untried, cut_short, few_events, few_followed)


def margin(variance: Array, freedom: Array, level: float) -> Array:
    """Half the width of the interval."""
    from scipy.special import ndtri, stdtrit

    tail = (1 + level) / 2
    return np.sqrt(variance) * np.where(np.isinf(freedom), ndtri(tail), stdtrit(freedom, tail))


def wilson(chance: Array, margin: Array, size: Array) -> tuple[Array, Array]:
    """The centre and margin of Wilson's interval, for as many patients as would give this one."""
    smoothed = (chance * size + 0.5) / (size + 1)
    pull = margin**2 / (smoothed * (1 - smoothed))
    reach = np.sqrt(pull * (chance * (1 - chance)).clip(0) + pull**2 / 4)
    return (chance + pull / 2) / (1 + pull), reach / (1 + pull)
