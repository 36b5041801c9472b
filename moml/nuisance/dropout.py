"""Letting patients with a known outcome stand for those censored or missing."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..intake.study import Study
from . import regression
from .cox import Cox, Times

LEAST_CHANCE = 0.02  # of being followed to the outcome, so no weight is above 50
STEPS = 24  # times at which a patient's prospects are updated


@dataclass(frozen=True)
class Followed:
    """Outcomes and weights whose weighted mean, in any kind of patient, is that kind's mean."""

    y: Array  # (n,)
    weight: Array  # (n,) 0 where nothing is known
    heaviest: float = 1.0  # the largest inverse chance of being followed


def known(study: Study) -> Array:
    """Whose outcome is known: for a time to event, whose state at the horizon."""
    if study.event is None:
        return ~np.isnan(study.y)
    return study.event | (study.y >= study.endpoint.horizon)


def follow(study: Study, augment: bool = True) -> Followed:
    """The outcomes with inverse-probability weights, from a logistic or Cox model.

    With `augment`, censored follow-up counts too, and every patient has an outcome of weight 1.
    """
    seen, y, horizon = known(study), study.y, study.endpoint.horizon or 0.0
    if study.event is not None:
        died = study.event & (y <= horizon)
        y = np.minimum(y, horizon) if study.endpoint.kind == "rmst" else 1.0 - died
    y, z = np.where(seen, y, 0), study.z if study.dropout is None else study.dropout
    if seen.all():
        return Followed(y, np.ones(study.n))
    if study.event is None:
        weight = seen / np.maximum(_chance_seen(study, z, seen), LEAST_CHANCE)
        return Followed(y, weight, weight.max())
    # Times become ranks, in which an event comes before a tied censoring.
    times, place = np.unique(np.minimum(study.y, horizon), return_inverse=True)
    rank = 2 * place + ~seen
    censoring = Cox(z, Times(1.0 * ~seen, study.weight, study.arm, rank), study.k)
    weight = seen * _inverse_chance(censoring.hazard(rank))
    if not augment:
        return Followed(y, weight, weight.max())
    deaths = Cox(study.z, Times(1.0 * died, study.weight, study.arm, rank), study.k)
    completed = _augmented(study, Followed(y, weight), times, place, censoring, deaths)
    return Followed(completed, np.ones(study.n), weight.max())


def _inverse_chance(hazard: Array) -> Array:
    return np.exp(np.minimum(hazard, -np.log(LEAST_CHANCE)))


def _chance_seen(study: Study, z: Array, seen: Array) -> Array:
    lost, w = 1.0 * ~seen, study.weight
    odds = np.exp(regression.own_predictor(z, regression.YesNo(lost, w, study.arm), study.k))
    # The odds are scaled so that each arm's weights add up to its size.
    scale = np.bincount(study.arm, w * lost) / np.bincount(study.arm, w * odds * seen).clip(1e-300)
    return 1 / (1 + odds * scale[study.arm])


def _augmented(
    study: Study, plain: Followed, times: Array, place: Array, censoring: Cox, deaths: Cox
) -> Array:
    """Outcomes that are unbiased if the censoring model is right (Rubin and van der Laan 2007).

    Each starts as the patient's expected outcome. At each of a few times that they outlive, it
    gains the change in that expectation, over their chance of being followed so long. A known
    outcome adds its difference from the last expectation in the same way.
    """
    horizon, rmst = study.endpoint.horizon or 0.0, study.endpoint.kind == "rmst"
    earlier = place[times[place] < horizon]
    steps = np.unique(np.quantile(earlier, np.linspace(0, 1, STEPS + 1)[1:], method="lower"))
    # Backwards from the horizon: `ahead` is the time left, or the chance of reaching the horizon.
    ahead, then, hazard = np.full(study.n, 1.0 - rmst), horizon, deaths.hazard(2.0 * len(times))
    total = plain.weight * plain.y
    later: Array = np.zeros(study.n)
    for step in [*steps[::-1], -1]:
        now, before = times[step] if step >= 0 else 0.0, deaths.hazard(2.0 * step + 1)
        alive = np.exp(before - hazard)
        ahead = alive * ahead + rmst * (then - now) * (1 + alive) / 2
        weight = (place > step) * _inverse_chance(censoring.hazard(2.0 * step + 1))
        # Summed by parts: each expectation counts by the weight that is lost after it.
        followed_on = (place > step) * np.where(later > 0, later, plain.weight)
        total += (rmst * now + ahead) * (weight - followed_on)
        later, then, hazard = weight, now, before
    return total
