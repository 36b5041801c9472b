"""Kinds of patient on whom an arm was practically never seen, as conditions that can be read."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ..arrays import Array, softmax
from ..data.conditions import Question, Recorded, Region, inside, variables_of
from ..intake.reader import Reader
from ..intake.study import Study
from ..outcomes.survival import TimeToEvent
from .cox import Times
from .propensity import shares
from .regions import Aim, Finder

FLOOR = 0.01  # a smaller chance counts as never
CHANCE_GAPS = 1000  # chance alone would give a gap in fewer than one of so many studies
TREND = 6.0  # the log likelihood ratio by which a gap must be emptier than a smooth propensity
MOST_THIN = 3  # regions of low propensity for one arm; more could not be read
LEAST_THIN = 0.005  # the smallest share of the patients in such a region, and never under ten
SEEN_ELSEWHERE = 0.1  # a gap in follow-up is one arm's only if more are followed on the others
STILL_ALIVE = 0.1  # if fewer outlive the follow-up of a region, there is little left to see


@dataclass(frozen=True)
class Gap:
    """A region in which an arm was practically never "given", or never "followed" to an outcome."""

    arm: int | None  # None: every arm
    region: Region
    cause: str
    patients: int = 0  # how many of the fitted rows are in the region

    @property
    def unrecorded(self) -> bool:
        """Whether it goes by what is missing, which may follow from the arm."""
        return any(one.question.kind == "missing" for one in self.region)


@dataclass(frozen=True)
class ColumnLimits:
    """The limits of a rule saved in format 1: cuts in design columns, and a logit's floor."""

    cuts: tuple[tuple[int, int, float, bool], ...]  # the column, the arm, the cut, and if above it
    logit: Array | None  # (1 + p, k)
    floor: Array  # (k,)

    def uses(self, p: int) -> Array:
        cut = np.isin(np.arange(p), [one[0] for one in self.cuts])
        return cut if self.logit is None else cut | self.logit[1:].any(axis=1)

    def texts(self, reader: Reader) -> list[tuple[Any, str]]:
        """Each arm's conditions for not being offered."""
        found = [
            (reader.labels[arm], f"{reader.names[column]} {'>' if above else '<'} {cut:.6g}")
            for column, arm, cut, above in self.cuts
        ]
        floors = () if self.logit is None else zip(reader.labels, self.floor)
        return found + [(arm, f"its propensity is below {floor:.2g}") for arm, floor in floors]

    def allowed(self, x: Array, eligible: Array) -> Array:
        allowed = eligible.copy()
        for column, arm, cut, above in self.cuts:
            allowed[:, arm] &= ~(x[:, column] > cut if above else x[:, column] < cut)
        if self.logit is not None:
            eta = np.where(allowed, x @ self.logit[1:] + self.logit[0], -1e300)
            allowed &= softmax(eta, axis=1) >= self.floor
        return allowed


@dataclass(frozen=True)
class Overlap:
    """The regions in which a rule does not offer an arm."""

    limits: tuple[Gap, ...]
    by_columns: ColumnLimits | None = None

    @property
    def variables(self) -> list[str]:
        return variables_of(limit.region for limit in self.limits)

    def unknown(self, data: Recorded, n: int, k: int) -> Array:
        """The patients for whom a missing value leaves it open whether some arm is offered."""
        possible = np.zeros((n, k), dtype=bool)
        for limit in self.limits:
            ruled_out = np.any([one.negated().holds(data) for one in limit.region], axis=0)
            possible[:, limit.arm] |= ~ruled_out
        return (possible & ~in_gaps(self.limits, data, n, k)).sum(axis=1) > 0

    def allowed(self, data: Recorded, x: Array, eligible: Array) -> Array:
        """The eligible arms with overlap; all the eligible ones where none of them has it."""
        if not self.limits and self.by_columns is None:
            return eligible
        allowed = eligible & ~in_gaps(self.limits, data, *eligible.shape)
        if self.by_columns is not None:
            allowed = self.by_columns.allowed(x, allowed)
        return np.where(allowed.any(axis=1, keepdims=True), allowed, eligible)


def in_gaps(gaps: Iterable[Gap], data: Recorded, n: int, k: int) -> Array:
    """(n, k) which patients are in a gap of which arm."""
    covered = np.zeros((k, n), dtype=bool)
    for gap in gaps:
        covered[slice(None) if gap.arm is None else gap.arm] |= inside(gap.region, data, n)
    return covered.T


def floors(study: Study) -> Array:
    """The chance below which an arm counts as never given: 1%, or a tenth of its share."""
    return np.minimum(FLOOR, shares(study) / 10)


def search_size(questions: int, k: int) -> int:
    """How many rows of a study in random order are searched: enough for any gap that matters."""
    return int(np.clip(2e7 / max(questions * k, 1), 5000, 30_000))


class GapSearch:
    """Finds a study's gaps. The variables that a rule may use are tried first, and alone."""

    def __init__(
        self, study: Study, asked: list[Question], data: Recorded, usable: Collection[str]
    ) -> None:
        self.study, self.data, self.floor = study, data, floors(study)
        own = [one for one in asked if one.variable in usable]
        lists = [own, asked] if len(own) < len(asked) else [own]
        self.finders = [Finder(one, data) for one in lists if one]
        self.usable = self.finders[:1] if own else []
        self.questions = max(len(asked), 1)

    def never_given(self, chance: Array) -> list[Gap]:
        """Where an arm is all but absent, beyond what its smooth (n, k) propensity explains."""
        study = self.study
        return [
            Gap(j, region, "given")
            for j in range(study.k)
            for region in self._absent(
                study.arm == j, study.eligible[:, j], self.floor[j], chance[:, j]
            )
        ]

    def thin(self, chance: Array, open_to: Array) -> list[Gap]:
        """Where an arm's mean propensity is below the floor, among the (n, k) pairs still open."""
        if not self.usable or self._assigned_by_cluster():
            return []
        return [
            Gap(j, region, "given")
            for j in range(self.study.k)
            for region in islice(self._thin(j, chance[:, j], open_to[:, j]), MOST_THIN)
        ]

    def _thin(self, arm: int, chance: Array, rows: Array) -> Iterator[Region]:
        floor, least = self.floor[arm], max(10, LEAST_THIN * len(chance))
        # A box cannot follow a slanted edge, so it may take in some patients just above the floor.
        wanted, low = Aim(chance, 3 * floor, floor, 2 * floor * least), chance < floor

        def accept(_: Region, members: Array, __: Array) -> bool:
            given = np.sum(self.study.arm[members] == arm)
            return low[members].sum() >= least and given <= 2 * floor * members.sum() + 1

        return self.usable[0].regions(
            rows, lambda left: wanted if low[left].sum() >= least else None, accept
        )

    def never_followed(self) -> list[Gap]:
        """Where nobody has an outcome: on every arm alike, and then on one arm."""
        study, seen, found = self.study, self.study.seen, []
        rows = ~study.endpoint.ended(study.y, study.event)
        for arm in (None, *range(study.k)):
            on_arm = np.ones(study.n, dtype=bool) if arm is None else study.arm == arm
            for region in list(self._absent(seen, rows & on_arm, FLOOR, None)):
                members = self.finders[-1].within(region, on_arm)
                rows = rows & ~members
                others = self.finders[-1].within(region, rows & ~on_arm)
                alone = seen[others].sum() > SEEN_ELSEWHERE * others.sum() or not others.any()
                if self._left_to_see(members):
                    found.append(Gap(arm if alone else None, region, "followed"))
        return found

    def _left_to_see(self, rows: Array) -> bool:
        """False where no patient reaches the horizon because nearly all have had the event."""
        study = self.study
        if not isinstance(study.endpoint, TimeToEvent):
            return True
        died = study.endpoint.ended(study.y, study.event)[rows]
        times = Times(1.0 * died, study.weight[rows], np.zeros(len(died), int), study.y[rows])
        hazard = times.baseline(np.ones(len(died)), product_limit=False)[0][-1]
        return bool(np.exp(-hazard[-1]) > STILL_ALIVE)

    def _absent(
        self, happened: Array, rows: Array, floor: float, expected: Array | None
    ) -> Iterator[Region]:
        """Regions in which under twice the floor had it happen, and chance is no explanation."""
        hits, most = happened.astype(float), 2 * floor
        needed = np.log(2 * CHANCE_GAPS * self.study.k * self.questions) + 1

        def aim(left: Array) -> Aim | None:
            if not 2 * most < (share := hits[left].sum() / max(left.sum(), 1)) < 1:
                return None
            # The rate at which a patient speaks neither for the floor nor for the share.
            miss = np.log((1 - floor) / (1 - share))
            unit = miss + np.log(share / floor)  # of the log likelihood ratio, in the aim's score
            return Aim(hits, miss / unit, most, 0.6 * needed / unit)

        def accept(region: Region, members: Array, left: Array) -> bool:
            size, count = members.sum(), hits[members].sum()
            if not 0 < size < left.sum() or count > most * size:
                return False
            evidence = _evidence(count, size, hits[left].mean()) * self._independent(members)
            return evidence > needed + self._price(region) and (
                expected is None or self._beyond_a_trend(region, members, count, most, expected)
            )

        for finder in self.finders:
            for region in finder.regions(rows, aim, accept):
                yield region
                rows = rows & ~finder.within(region, rows)

    def _beyond_a_trend(
        self, region: Region, members: Array, count: float, most: float, expected: Array
    ) -> bool:
        """Whether a region is a gap, and not just a lucky corner at the thin end of a trend.

        It is if its patients are many, share one value, or had far fewer than the trend gives them.
        """
        size, asked = members.sum(), region[0].question
        alike = len(region) == 1 and not np.ptp(asked.of(self.data[asked.variable])[members])
        if alike or count + 3 * len(region) <= most * size or 4 * size >= len(members):
            return True
        mean = np.clip(expected[members].mean(), 1e-12, 1 - 1e-12)
        if np.isnan(mean):  # known for the arm received alone
            return True
        return count < mean * size and _evidence(count, size, mean) > TREND + self._price(region)

    def _price(self, region: Region) -> float:
        """Each further condition is chosen among all questions, both ways, and some 20 cuts."""
        return (len(region) - 1) * np.log(40 * self.questions)

    def _independent(self, rows: Array) -> float:
        """The share of these rows that were assigned apart from the rest of their cluster."""
        study = self.study
        if study.cluster is None:
            return 1.0
        return len(np.unique(study.cluster[rows] * study.k + study.arm[rows])) / rows.sum()

    def _assigned_by_cluster(self) -> bool:
        """Whether a few clusters each had one arm, which a logit might separate by luck."""
        study = self.study
        if study.cluster is None:
            return False
        clusters = len(np.unique(study.cluster))
        few = clusters < 10 * study.k * len(study.groups)
        return few and len(np.unique(study.cluster * study.k + study.arm)) == clusters


def _evidence(count: float, size: float, share: float) -> float:
    """The binomial log likelihood ratio against a share."""
    rate = max(count / size, 1e-300)
    return count * np.log(rate / share) + (size - count) * np.log((1 - rate) / (1 - share))
