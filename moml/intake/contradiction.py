"""Whether the arms received could have come from the known propensities."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.table import Labels, Table, Values, gaps
from ..errors import MomlError
from .ties import Groups, any_keys, chance_agreement

LEVEL = 2e-5  # of each family of tests, so that together they stay under 1 in 10,000
ODDS = 1.3  # a smaller discrepancy, such as 56% for 50%, is let pass however large the study
MISREAD = 3.7  # standard errors that suffice where the column fits as one arm's probability
MISREAD_IN_STRATA = 2.0  # and where it is also constant within strata that hold both arms
FITS = 3.0  # standard errors within which that reading must fit
ROWS = 100_000  # enough to show any discrepancy that is not let pass
UNEVEN_GAPS = 0.1  # a covariate whose gaps differ more between arms was not recorded before them
# How many times the next weight a lone one must be. Other arms' propensities, where given, show
# a heavy tail that the weights alone may hide.
LONE, LONE_IF_UNSEEN = 100, 2000


@dataclass(frozen=True)
class Draws:
    """The arms received, and all that bears on their chances."""

    arm: Array
    known: Array  # (n, k), NaN where not given
    weight: Array
    cluster: Array | None
    covariates: Mapping[str, Values]
    labels: tuple[Any, ...]

    @property
    def received(self) -> Array:
        return self.known[np.arange(len(self.arm)), self.arm]

    @property
    def stated(self) -> Array:
        """The propensities. With two arms, one gives the other."""
        if len(self.labels) > 2:
            return self.known
        return np.where(np.isnan(self.known), 1 - self.known[:, ::-1], self.known)

    def thinned(self) -> "Draws":
        """With at most `ROWS` rows."""
        if len(self.arm) <= ROWS:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.arm), ROWS, replace=False))
        cluster = None if self.cluster is None else self.cluster[rows]
        covariates = {name: one[rows] for name, one in self.covariates.items()}
        parts = self.arm[rows], self.known[rows], self.weight[rows]
        return Draws(*parts, cluster, covariates, self.labels)


@dataclass(frozen=True)
class _Event:
    """Something that each row does `observed` times in `trials`, and should do `expected` times."""

    words: str  # with places for the observed and the expected share
    observed: Array
    expected: Array
    trials: Array
    at_most: bool = False  # doing it less often is no contradiction
    scale: float = 1.0  # of the shares, in the words


@dataclass(frozen=True)
class _Finding:
    z: float  # standard errors from what was stated; negative if too few
    limit: float
    words: str


def check_weights(draws: Draws, table: Table, argument: str) -> None:
    """Refuse a propensity so small that its row outweighs the study, and that no other nears."""
    inverse, stated = 1 / draws.received, draws.stated
    heavy = inverse > max(table.n, 1000)
    if not heavy.any():
        return
    ratio = LONE_IF_UNSEEN if np.isnan(stated).any() else LONE
    rest = stated[~heavy]
    limit = min(ratio / rest[rest > 0].min(initial=1.0), stated.size / LEVEL)
    if (bad := heavy & (inverse >= limit)).any():
        raise MomlError(
            f"{argument} gives probability {1 / inverse[bad][0]:.2g} to the arm received in "
            f"{table.where(bad)}. That is too unlikely to have happened, and one such patient "
            "would outweigh the study. Correct it, or drop those rows."
        )


def contradiction(draws: Draws, table: Table, column: str | None, treatment: str) -> str | None:
    """The cause and the remedy, if the data contradict the propensities."""
    whole, draws = draws, draws.thinned()
    overall, within = _findings(draws)
    worst = next((one for one in map(_worst, (overall, within)) if one), None)
    if column is not None and len(draws.labels) == 2:
        likelier = overall[-1]
        doubted = worst or likelier.z < -MISREAD
        doubted = doubted or (likelier.z < -MISREAD_IN_STRATA and _follows_strata(whole, table))
        if doubted and (j := _one_arms(draws)) is not None:
            p, label = f"data[{column!r}]", draws.labels[j]
            return (
                f"{(worst or likelier).words}. The column fits as the probability of arm "
                f"{label!r}, but it must hold that of the arm received. Mend it with "
                f"{p} = {p}.where(data[{treatment!r}] == {label!r}, 1 - {p})."
            )
    if worst is None:
        return None
    remedy = (
        "Check that each probability is under its own arm's label"
        if column is None
        else "Check that the column holds each patient's probability of the arm received"
    )
    return (
        f"{worst.words}. {remedy}, and is meant for these rows and arms; or leave "
        "propensity= out, to have it estimated."
    )


def _worst(findings: list[_Finding]) -> _Finding | None:
    beyond = [one for one in findings if abs(one.z) > one.limit]
    return max(beyond, key=lambda one: abs(one.z), default=None)


def _follows_strata(draws: Draws, table: Table) -> bool:
    """Whether some column of labels or whole numbers fixes the propensity, whatever the arm."""
    for _, series in table.frame.items():
        keys = any_keys(series)
        groups = Groups.of(keys)
        if groups.count <= table.n / 10 and not (keys % 1).any():
            mixed = groups.split(draws.arm).count > 1.5 * groups.count
            if mixed and groups.split(draws.received).count == groups.count:
                return True
    return False


def _one_arms(draws: Draws) -> int | None:
    """The arm, of two, as whose probability the column fits the data."""
    p = draws.received
    likelihood = [draws.weight @ np.log(np.where(draws.arm == j, p, 1 - p) + 1e-12) for j in (0, 1)]
    j = int(np.argmax(likelihood))
    overall, within = _findings(replace(draws, known=np.c_[p, 1 - p][:, :: 1 - 2 * j]))
    return j if max(abs(one.z) for one in overall) < FITS and not _worst(within) else None


def _findings(draws: Draws) -> tuple[list[_Finding], list[_Finding]]:
    """Each event in all the rows; and those that stand out in some of them."""
    subsets = list(_subsets(draws))
    events = _events(draws, subsets)
    masks = np.array([np.ones(len(draws.arm), dtype=bool), *(rows for _, rows in subsets)])
    parts = [part for e in events for part in (e.observed, e.expected, e.trials)]
    weighted = np.array(parts).T * draws.weight[:, None]
    sums = np.array([rows @ weighted for rows in masks])
    trials = np.maximum(sums[:, 2::3], 1e-300)
    seen, due = ((sums[:, j::3] / trials).clip(1e-12, 1 - 1e-12) for j in (0, 1))
    hit, miss = np.log(seen / due), np.log((1 - seen) / (1 - due))
    z = np.sign(hit) * np.sqrt(2 * trials * np.abs(seen * hit + (1 - seen) * miss))
    slight = np.abs(hit - miss) < np.log(ODDS)
    slight |= np.abs(seen - due) < (ODDS - 1) / 2 * due[0] * (1 - due[0])
    z[slight | ((z < 0) & np.array([e.at_most for e in events]))] = 0

    def finding(i: int, j: int, tests: int) -> _Finding:
        event, among = events[j], f"among patients {subsets[i - 1][0]}, " if i else ""
        words = among + event.words.format(seen[i, j] * event.scale, due[i, j] * event.scale)
        effect = _design_effect(draws, masks[i]) if abs(z[i, j]) > FITS else 1.0
        return _Finding(z[i, j] / effect**0.5, -NormalDist().inv_cdf(LEVEL / 2 / tests), words)

    strongest = np.argsort(-np.abs(z[1:]), axis=None)[:10].tolist()
    return (
        [finding(0, j, len(events)) for j in range(len(events))],
        [finding(1 + at // len(events), at % len(events), z.size) for at in strongest],
    )


def _events(draws: Draws, subsets: list[tuple[str, Array]]) -> list[_Event]:
    """What can be counted. The last is about the likeliest arm, where that differs by row."""
    stated, p, k = draws.stated, draws.received, len(draws.labels)
    ones, events = np.ones(len(p)), []
    names = [repr(label).replace("{", "{{").replace("}", "}}") for label in draws.labels]
    whole = not np.isnan(stated).any()
    # One number for every row and arm, unless some patients were plainly never offered an arm.
    flat = not whole and np.ptp(p) == 0 and all(_all_arms(draws, rows) for _, rows in subsets)
    for j in range(k == 2, k):
        got = draws.arm == j
        if whole or flat:
            words = f"{{:.1%}} received arm {names[j]}, where the propensities give {{:.1%}}"
            events.append(_Event(words, got, stated[:, j] if whole else p, ones))
        elif got.any():  # an arm's weights add up to the patients who could have had it, at most
            floor = float(np.quantile(p[got], 0.1))
            words = f"the weights of arm {names[j]} add up to {{:.0%}} of the patients"
            capped = got * np.minimum(floor / p, 1)
            events.append(_Event(words, capped, floor * ones, ones, True, 1 / floor))
    if not whole:  # for each row on a likelier arm, there are (1 - p) / p on the others
        due, rest = (p > 0.5) * (1 - p) / p, p < 0.5
        words = "too few received an arm of low probability, given how many have a high one"
        events.append(_Event(words, due, (due + rest) / 2, due + rest, True))
    elif np.ptp(stated, axis=0).any():
        top = stated.max(axis=1)
        clear = (stated == top[:, None]).sum(axis=1) == 1
        words = "{:.1%} received their likeliest arm, where the propensities give {:.1%}"
        events.append(_Event(words, clear & (p == top), clear * top, clear))
    return events


def _all_arms(draws: Draws, rows: Array) -> bool:
    k = len(draws.labels)
    return rows.sum() < 5 * k or bool(np.bincount(draws.arm[rows], minlength=k).all())


def _subsets(draws: Draws) -> Iterator[tuple[str, Array]]:
    """Groups of patients that were fixed before the arm was, each with its description."""
    stated, sizes = draws.stated, np.maximum(np.bincount(draws.arm), 1)
    if not np.isnan(stated).any():
        for j in range(len(draws.labels) == 2, len(draws.labels)):
            yield from _cuts(f"a propensity for arm {draws.labels[j]!r}", stated[:, j].round(9))
    for name, values in draws.covariates.items():
        if np.ptp(np.bincount(draws.arm, gaps(values)) / sizes) > UNEVEN_GAPS:
            continue
        if isinstance(values, Labels):
            for j, level in enumerate(values.levels):
                yield f"with {name} = {level!r}", values.codes == j
        else:
            yield from _cuts(name, values)


def _cuts(name: str, values: Array) -> Iterator[tuple[str, Array]]:
    """Each of a few values; or else the halves, the outer quarters and the middle half."""
    ordered = np.sort(values[~np.isnan(values)])
    found = ordered[np.r_[True, ordered[1:] > ordered[:-1]]] if len(ordered) else ordered
    if len(found) > 10:
        low, middle, high = ordered[np.arange(1, 4) * len(ordered) // 4]
        for cut in (low, middle):
            yield f"with {name} up to {cut:.3g}", values <= cut
        for cut in (middle, high):
            yield f"with {name} above {cut:.3g}", values > cut
        yield f"with {name} from {low:.3g} to {high:.3g}", (values > low) & (values <= high)
    elif len(found) > 1:
        for one in found:
            yield f"with {name} of {one:.3g}", values == one


def _design_effect(draws: Draws, rows: Array) -> float:
    """At most how much weights, and arms shared within clusters, add to a count's variance."""
    weight, arm, k = draws.weight, draws.arm, len(draws.labels)
    effect = max(
        (np.bincount(arm, w**2) / np.maximum(np.bincount(arm, w), 1e-300)).max()
        for w in (weight, weight * rows)
    )
    if draws.cluster is not None:
        groups, chance = Groups.of(draws.cluster), chance_agreement(arm)
        shared = max(groups.agreement(arm, k) - chance, 0) / (1 - chance)
        totals = np.bincount(groups.codes, weight * rows)
        effect *= 1 + shared * (totals @ totals / (weight**2 @ rows) - 1)
    return float(effect)
