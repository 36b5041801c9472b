"""A fitted rule with all that applies it to new patients, and nothing about the old ones."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Array, blocks
from ..data.answers import labelled
from ..data.table import Table
from ..formula.encoding import Encoding, design
from ..intake import Reader, recorded
from ..intake.reader import NEW
from ..learners.options import Options
from ..learners.task import Rule, TunedRule, recommend
from ..nuisance.overlap import Overlap
from ..nuisance.protocols import OutcomeModel
from ..optimise.losses import Loss
from . import calibration, rewards
from .prepared import Prepared
from .procedure import ONE_SPLIT, Fitted

Ratios = Literal["means", "theorem", "bound"]
Need = Literal["scores", "choice", "outcomes"]  # each needs the columns of the one before


@dataclass(frozen=True)
class Patients:
    """Rows to answer for. The arrays hold only those that get an answer."""

    index: pd.Index
    complete: Array  # (rows of the index,)
    z: Array  # the rule's columns, and after them the outcome model's where they are needed
    allowed: Array  # eligible, and with overlap


@dataclass(frozen=True)
class Policy:
    reader: Reader
    options: Options
    max_weight: float | None
    tuned: TunedRule
    overlap: Overlap
    outcome: OutcomeModel
    blend: calibration.Calibration | None
    least_slope: float  # the least advantage, in outcome units, for a unit of score
    ratios: Ratios

    @property
    def rule(self) -> Rule:
        return self.tuned.rule

    @property
    def loss(self) -> Loss:
        return _chosen_losses(self.options, self.tuned)[0]

    @property
    def selected(self) -> list[str]:
        """The terms that the scores depend on."""
        groups = np.asarray(self.reader.groups, dtype=int)
        return [self.reader.terms[g] for g in np.unique(groups[self.rule.uses(len(groups))])]

    @cached_property
    def _used(self) -> tuple[Array, Encoding]:
        """The design columns that a recommendation depends on, and their encoding."""
        p, limits = len(self.reader.groups), self.overlap.by_columns
        columns = np.flatnonzero(self.rule.uses(p) | (limits is not None and limits.uses(p)))
        return columns, self.reader.encodings[0].keep(columns)

    def read(
        self, frame: pd.DataFrame, need: Need = "choice", extrapolate: bool = False
    ) -> Patients:
        """Encode new rows. Only a gap in a column that the answer depends on holds it back."""
        table, reader = Table(frame, NEW), self.reader
        encodings = reader.encodings if need == "outcomes" else (self._used[1],)
        limiting = [] if need == "scores" else self.overlap.variables
        used = {*limiting, *(name for one in encodings for name in one.variables)}
        # First, since a code such as -9 may not even have a logarithm.
        answered = ~self.turned_away(table, used, extrapolate)
        table = table.take(answered)
        z, data = design(encodings, table), recorded.read(reader, table, limiting)
        complete = ~np.isnan(z[:, :1].sum(axis=1))  # a gap blanks its whole row
        if z.shape[1] < len(reader.groups):
            z, some = np.zeros((table.n, len(reader.groups)), order="F"), z
            z[:, self._used[0]] = some
        allowed = np.ones((table.n, len(reader.labels)), dtype=bool)
        if need != "scores":
            eligible, unknown = reader.eligible(table.frame)
            allowed = self.overlap.allowed(data, z[:, : len(reader.groups)], eligible)
            complete &= ~unknown
        if limiting:
            complete &= ~self.overlap.unknown(data, *allowed.shape)
        answered[np.flatnonzero(answered)[~complete]] = False
        rows = slice(None) if complete.all() else complete
        return Patients(frame.index, answered, z[rows], allowed[rows])

    def turned_away(self, table: Table, used: Collection[str], extrapolate: bool) -> Array:
        """The rows that are unlike any in the study. A miscoded column is refused, used or not."""
        for source in self.reader.encodings[0].sources:
            coded = source.levels is not None or source.logical
            if coded and source.name not in used and source.name in table.headers:
                source.read(table)
        return self.reader.turned_away(table, used, extrapolate)

    def x(self, patients: Patients) -> Array:
        return patients.z[:, : len(self.reader.groups)]

    def scores(self, patients: Patients) -> Array:
        return self.rule.scores(self.x(patients))

    def choice(self, patients: Patients) -> Array:
        """The recommended arm's number; -1 where none is eligible."""
        allowed, x = patients.allowed, self.x(patients)
        if allowed.all():
            return np.concatenate([recommend(self.rule.scores(x[b])) for b in blocks(len(x))])
        return np.where(allowed.any(axis=1), recommend(self.rule.scores(x), allowed), -1)

    def expected(self, patients: Patients) -> Array:
        scores, mean, reader = self.scores(patients), self.outcome.mean(patients.z), self.reader
        if self.blend is not None:
            mean = self.blend.apply(mean, scores)
        terms = reader.cost, self.options.sign, reader.endpoint.bounds, self.least_slope
        return calibration.agreeing(mean, scores, patients.allowed, *terms)

    def reward_ratios(self, patients: Patients, reference: int) -> Array:
        if self.ratios == "means":
            return calibration.ratios_of_means(self.expected(patients), reference)
        return calibration.ratios_of_slopes(self.loss, self.scores(patients), reference)

    def frame(self, patients: Patients, values: Array, gap: float | bool = np.nan) -> pd.DataFrame:
        """(complete rows, k) values as a table with a row for every patient."""
        table = np.full((len(patients.index), values.shape[1]), gap)
        table[patients.complete] = values
        return pd.DataFrame(table, patients.index, self.arms, copy=False)

    @property
    def arms(self) -> pd.Index:
        return pd.Index(self.reader.labels, name=self.reader.treatment, tupleize_cols=False)

    def labelled(self, choice: Array, index: pd.Index) -> pd.Series:
        """Arm numbers as the user's labels; -1 becomes missing."""
        return labelled(self.reader.labels, choice, index, "recommended")


def policy_of(
    fitted: Fitted,
    prepared: Prepared,
    reader: Reader,
    options: Options,
    max_weight: float | None,
    overlap: Overlap,
) -> Policy:
    """The final fit, with what turns its scores into expected outcomes and ratios."""
    (tuned, nuisance, margins), study, blend = fitted, prepared.study, None
    if margins is not None and not nuisance.logistic:
        blend = calibration.calibrate(study, nuisance.followed, nuisance.mean, margins)
    net = (
        options.sign * rewards.doubly_robust(prepared, nuisance.followed, nuisance.mean)
        - study.cost
    )
    rows = np.arange(min(study.n, ONE_SPLIT))
    some = study.take(rows)
    slope = calibration.least_slope(
        some, net[rows], tuned.rule.scores(some.x), prepared.allowed[rows]
    )
    ratios = _kind_of_ratios(options, prepared, _chosen_losses(options, tuned))
    return Policy(
        reader, options, max_weight, tuned, overlap, nuisance.outcome, blend, slope, ratios
    )


def _chosen_losses(options: Options, tuned: TunedRule) -> list[Loss]:
    named = {str(loss): loss for loss in options.losses}
    return [named[row["loss"]] for row in tuned.chosen]


def _kind_of_ratios(options: Options, prepared: Prepared, losses: Iterable[Loss]) -> Ratios:
    """The paper's theorems where their conditions hold, and otherwise ratios of means."""
    study = prepared.study
    plain = options.maximize and not study.cost.any() and prepared.allowed.all()
    paper = options.method == "moml" and options.reward == "raw"
    if paper and plain and all(loss.decreasing for loss in losses):
        if np.nanmin(study.outcome) >= 0:
            return "theorem"
        if study.k == 2:
            return "bound"
    return "means"
