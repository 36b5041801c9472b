"""What a user must be told before trusting a fit. Each function gives sentences, or none."""

import numpy as np

from ..data.conditions import Region, in_words
from ..errors import MomlError
from ..evaluation.refits import Refits
from ..fitting.policy import Policy
from ..nuisance.overlap import Gap, floors
from ..render.numbers import count

WIDESPREAD = 0.05  # lack of overlap for a larger share of the patients is warned of at fitting


def about_fit(policy: Policy, refits: Refits) -> list[str]:
    """All that is warned of at fitting."""
    found = []
    if not policy.tuned.converged:
        found.append(
            "The fit did not converge, so the rule may be off its optimum. Try a larger lam, a "
            "softer loss or standardize=True."
        )
    if problems := about_overlap(policy, refits, WIDESPREAD):
        found.append(f"Lack of overlap. {' '.join(problems)}")
    return found + about_data(refits)


def about_overlap(policy: Policy, refits: Refits, least: float = 0.0) -> list[str]:
    """The gaps of each arm in which more than the `least` share of the patients lie."""
    prepared, allocation = refits.prepared, refits.allocation
    study = prepared.study
    affected = (study.eligible & (prepared.untried | prepared.cut_short)).mean(axis=0) > least
    alike: dict[tuple[Region, str, bool], list[Gap]] = {}
    for gap in allocation.gaps:
        if affected.any() if gap.arm is None else affected[gap.arm]:
            alike.setdefault((gap.region, gap.cause, gap in policy.overlap.limits), []).append(gap)
    found = [_gaps(policy, gaps) for gaps in alike.values()]
    rare = prepared.allowed & prepared.untried & (allocation.probabilities < floors(study))
    explained = [gap.arm for gap in allocation.gaps if gap not in policy.overlap.limits]
    return found + [
        f"Arm {study.labels[j]} is offered to {count(n)} who had next to no chance of it, so "
        "that part of its value rests on extrapolation."
        for j, n in enumerate(rare.sum(axis=0))
        if n and affected[j] and j not in explained
    ]


def _gaps(policy: Policy, gaps: list[Gap]) -> str:
    """The sentence for some arms' gaps in one region."""
    gap, followed = gaps[0], policy.reader.endpoint.followed_name
    who = f"{count(gap.patients)} patients ({in_words(gap.region)}) practically never"
    if gap.arm is None:
        return f"{who} {followed}, so their part of every value rests on extrapolation."
    arms = " or ".join(str(policy.arms[one.arm]) for one in gaps)
    what = f"receive {arms}" if gap.cause == "given" else f"{followed} on {arms}"
    if gap in policy.overlap.limits:
        return f"{who} {what}, and are not offered {'it' if len(gaps) == 1 else 'them'}."
    hint = " If the arms were randomised, say so with propensity='~ 1'."
    hint *= gap.unrecorded and gap.cause == "given"
    return f"{who} {what}, so that part of its value rests on extrapolation.{hint}"


def about_data(refits: Refits) -> list[str]:
    """Signs that the data or the arguments are not what the user takes them for."""
    study = refits.prepared.study
    nobody = [
        f"No patient is eligible for arm {study.labels[j]!r}. Check its condition in eligible=."
        for j in np.flatnonzero(~study.eligible.any(axis=0))
    ]
    return nobody + _weights(refits) + _follow_up(refits) + _imputed_confounders(refits)


def _weights(refits: Refits) -> list[str]:
    study, allocation = refits.prepared.study, refits.allocation
    cut = (allocation.probabilities * allocation.bounds)[np.arange(study.n), study.arm] < 1
    return [
        f"max_weight= bounds {cut.mean():.0%} of the weights, which leaves confounding to the "
        "outcome model alone. Raise it."
    ] * bool(cut.mean() > 0.25)


def _follow_up(refits: Refits) -> list[str]:
    study = refits.prepared.study
    lasting = ~study.endpoint.ended(study.y, study.event)
    followed, lost = (np.bincount(study.arm, lasting & a) for a in (study.seen, ~study.seen))
    return [
        f"Only {followed[j]:.0f} on arm {study.labels[j]!r} {study.endpoint.followed_name}, and "
        f"stand for {lost[j]:.0f} who do not, which makes its interval wide."
        for j in np.flatnonzero((followed < 10) & (lost > 5 * np.maximum(followed, 2)))
    ]


def _imputed_confounders(refits: Refits) -> list[str]:
    study, frame, found = refits.prepared.study, refits.frame, []
    if study.known is not None or not len(study.assignment):
        return []
    arm = refits.prepared.restore(study.arm)
    for name, filled in refits.account.imputed_by_column.items():
        if filled > 0.1 * study.n and name in frame and frame[name].dtype.kind in "fi":
            values = frame[name].astype(float)
            groups = values.groupby(arm)
            if (
                (groups.mean() - values.mean()).abs() > 0.1 * values.std() + 3 * groups.sem()
            ).any():
                found.append(name)
    return [
        f"Imputed covariates differ between the arms ({', '.join(found)}), so some confounding by "
        "them remains. Compare the result with missing='drop'."
    ] * bool(found)


def check_foretold(policy: Policy, refits: Refits) -> None:
    """Refuse a `.` that took in what the outcome was computed from, so that no arm can matter."""
    study = refits.prepared.study
    rows = np.flatnonzero(study.seen)[:2000]
    if not refits.account.dot or len(rows) < 5 * study.z.shape[1]:
        return
    y, mean = study.outcome[rows], policy.outcome.mean(study.z[rows])
    if (y - mean.mean(axis=1)).var() < 0.002 * y.var():
        raise MomlError(
            f"The covariates predict {policy.reader.outcome} almost exactly, whatever the arm. `.` "
            "has probably taken in columns that it was computed from: subtract them, as in "
            "`. - after`. If all were known before treatment, list them by name."
        )
