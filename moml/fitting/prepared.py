"""A study made ready to learn from: in random order, with its propensities and its gaps."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.conditions import Question, inside, variables_of
from ..data.folds import canonical_order, deal
from ..data.table import Table, gaps
from ..errors import MomlError
from ..intake import recorded
from ..intake.order import keys
from ..intake.reader import Intake, Reader
from ..intake.study import Study
from ..nuisance import overlap, propensity
from ..nuisance.overlap import Gap, GapSearch, Overlap, in_gaps
from ..nuisance.protocols import PropensityLearner, PropensityModel


@dataclass(frozen=True)
class Prepared:
    """A study in random order, with each patient's propensities and the arms open to them."""

    study: Study
    position: Array  # (n,) each row's place among the rows as given
    propensity: Array  # (n, k), bounded; NaN where not known
    allowed: Array  # (n, k) eligible, and with overlap
    untried: Array  # (n, k) the study has next to no outcome of such a patient on that arm
    cut_short: Array  # (n, k) such patients on that arm were followed, but none to the horizon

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
class Allocation:
    """How the arms were given out, and where they were not, in the prepared study's order."""

    probabilities: Array  # (n, k), not bounded
    available: Array  # (n, k) False where an arm is taken to have been impossible
    bounds: Array  # (k,) on the weights
    model: PropensityModel | None
    gaps: tuple[Gap, ...]  # in any covariate
    overlap: Overlap  # the gaps that the rule keeps out of


def prepare(
    taken: Intake,
    seed: int,
    max_weight: float | None,
    learner: PropensityLearner,
    learned: Overlap | None = None,
) -> tuple[Prepared, Allocation]:
    """Order the rows, and find their propensities and gaps. `learned` is a fitted rule's."""
    position = canonical_order(taken.study.z, seed, partial(keys, taken.study))
    study = taken.study.take(position)
    covariates = _Covariates(taken.reader, taken.frame, position)
    search, rows = covariates.search(study)
    available = _unless_given(study, study.eligible)
    chance, model = _propensities(study, available, learner)
    absent = search.never_given(chance[rows])
    fewer = available & _unless_given(study, ~covariates.covered(absent))
    if not np.array_equal(fewer, available):
        available, (chance, model) = fewer, _propensities(study, fewer, learner)
    absent += search.thin(chance[rows], (study.eligible & ~covariates.covered(absent))[rows])
    unseen = search.never_followed()
    found = tuple(map(covariates.counted, absent + unseen))
    learned = learned or Overlap(tuple(filter(covariates.avoidable, found)))
    data = {name: covariates.data[name][position] for name in learned.variables}
    allowed = learned.allowed(data, study.x, study.eligible)
    rare = (chance < overlap.floors(study)) & (study.arm[:, None] != np.arange(study.k))
    untried, short = covariates.unseen(study, unseen)
    untried |= rare | covariates.covered(absent)
    bounds = propensity.weight_bounds(study, max_weight)
    bounded = propensity.bounded(study, chance, bounds)
    prepared = Prepared(study, position, bounded, allowed, untried, short)
    return prepared, Allocation(chance, available, bounds, model, found, learned)


def with_outcome(prepared: Prepared, study: Study, reader: Reader, frame: pd.DataFrame) -> Prepared:
    """The same patients with another outcome, which has gaps of its own."""
    covariates = _Covariates(reader, frame, prepared.position)
    untried, short = covariates.unseen(study, covariates.search(study)[0].never_followed())
    return replace(prepared, study=study, untried=prepared.untried | untried, cut_short=short)


class _Covariates:
    """A study's covariates as they were recorded, in which its gaps are found and stated."""

    def __init__(self, reader: Reader, frame: pd.DataFrame, position: Array) -> None:
        self.reader, self.position = reader, position
        self.data = recorded.read(reader, Table(frame), reader.sources)

    def search(self, study: Study) -> tuple[GapSearch, Array]:
        """The search, and the rows that it looks at."""
        asked = recorded.asked(self.reader, self.data)
        if study.known is not None or not len(study.assignment):
            asked = self._before_randomisation(asked, study)
        rows = np.arange(min(study.n, overlap.search_size(len(asked), study.k)))
        sample = {name: values[self.position[rows]] for name, values in self.data.items()}
        return GapSearch(study.take(rows), asked, sample, self.reader.variables), rows

    def _before_randomisation(self, asked: list[Question], study: Study) -> list[Question]:
        """In a trial, what went unrecorded cannot have kept anyone from an arm.

        Gaps that go with the arm arose after randomisation, and distort the filled values too.
        """
        share = np.bincount(study.arm) / study.n

        def uneven(name: str) -> bool:
            counts = np.bincount(study.arm, gaps(self.data[name])[self.position])
            expected = counts.sum() * share
            return bool((np.abs(counts - expected) > 3 * np.sqrt(expected * (1 - share))).any())

        later = set(filter(uneven, {one.variable for one in asked if one.gaps}))
        return [one for one in asked if one.kind != "missing" and one.variable not in later]

    def covered(self, found: list[Gap]) -> Array:
        covered = in_gaps(found, self.data, len(self.position), len(self.reader.labels))
        return covered[self.position] if found else covered

    def counted(self, gap: Gap) -> Gap:
        return replace(gap, patients=int(inside(gap.region, self.data, len(self.position)).sum()))

    def avoidable(self, gap: Gap) -> bool:
        """Whether a rule keeps out of the gap. It withholds no arm for what went unrecorded."""
        usable = {*variables_of([gap.region])} <= {*self.reader.variables}
        return usable and gap.arm is not None and not gap.unrecorded

    def unseen(self, study: Study, found: list[Gap]) -> tuple[Array, Array]:
        """`untried` and `cut_short`. If all arms' follow-up is short, it still shows events."""
        short = [gap for gap in found if gap.arm is None and study.event is not None]
        return self.covered([gap for gap in found if gap not in short]), self.covered(short)


def _propensities(
    study: Study, available: Array, learner: PropensityLearner
) -> tuple[Array, PropensityModel | None]:
    if study.known is not None:
        return study.known, None
    if not len(study.assignment) and available.all():
        return np.tile(propensity.shares(study), (study.n, 1)), None
    model = learner(study, study.z[:, study.assignment], available)
    return model.probabilities, model


def _unless_given(study: Study, possible: Array) -> Array:
    """Drop the restrictions on an arm if anyone received it against them."""
    broken = np.bincount(study.arm, ~possible[np.arange(study.n), study.arm], study.k) > 0
    return possible | broken


def split(study: Study, folds: int, repeat: int = 0) -> Array:
    """Each row's fold, such that every arm has outcomes outside every fold."""
    check_sizes(study, folds)
    order = np.random.default_rng(repeat).permutation(study.n) if repeat else np.arange(study.n)
    fold = np.empty(study.n, dtype=np.intp)
    fold[order] = deal(
        study.arm[order], None if study.cluster is None else study.cluster[order], folds
    )
    seen = study.seen
    for j, label in enumerate(study.labels):
        if len(np.unique(fold[seen & (study.arm == j)])) < 2:
            raise MomlError(
                f"All {np.sum(seen & (study.arm == j))} patients with an outcome on arm {label!r} "
                "fall in one fold, so nothing could be learned about that arm without them. An "
                "arm needs several clusters: leave it out or merge it, or try another random_state."
            )
    return fold


def check_sizes(study: Study, folds: int) -> None:
    counts = np.bincount(study.arm[study.seen], minlength=study.k)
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
