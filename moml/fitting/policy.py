"""A fitted rule with all that applies it to new patients, and nothing about the old ones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from ..arrays import Array, blocks
from ..intake import Reader
from ..learners.options import Options
from ..learners.task import TunedRule, recommend
from ..nuisance.outcome import OutcomeModel
from ..nuisance.overlap import Overlap
from ..optimise.losses import Loss
from . import calibration

Ratios = Literal["means", "theorem", "bound"]


@dataclass(frozen=True)
class Patients:
    """Rows to answer for. The arrays hold only those that have every value needed."""

    index: pd.Index
    complete: Array  # (rows of the index,)
    z: Array  # the rule's columns, and after them the outcome model's where they are needed
    eligible: Array


@dataclass(frozen=True)
class Policy:
    reader: Reader
    options: Options
    max_weight: float | None
    learned: TunedRule
    overlap: Overlap
    outcome: OutcomeModel
    blend: calibration.Calibration | None
    ratios: Ratios

    @property
    def loss(self) -> Loss:
        named = {str(loss): loss for loss in self.options.losses}
        return named[self.learned.chosen[0]["loss"]]

    def read(self, frame: pd.DataFrame, outcomes: bool = False, choose: bool = True) -> Patients:
        """Encode new rows: for the outcome model too, and with `eligible=` if an arm is chosen."""
        z = self.reader.z(frame) if outcomes else self.reader.x(frame)
        complete = ~np.isnan(z[:, :1].sum(axis=1))  # a gap blanks its whole row
        eligible = np.ones((len(z), len(self.reader.labels)), dtype=bool)
        if choose:
            eligible, unknown = self.reader.eligible(frame)
            complete &= ~unknown
        rows = slice(None) if complete.all() else complete
        return Patients(frame.index, complete, z[rows], eligible[rows])

    def x(self, patients: Patients) -> Array:
        return patients.z[:, : len(self.reader.groups)]

    def scores(self, patients: Patients) -> Array:
        return self.learned.rule.scores(self.x(patients))

    def allowed(self, patients: Patients) -> Array:
        return self.overlap.allowed(self.x(patients), patients.eligible)

    def choice(self, patients: Patients) -> Array:
        """The recommended arm's number; -1 where none is eligible."""
        allowed, x, rule = self.allowed(patients), self.x(patients), self.learned.rule
        if allowed.all():
            return np.concatenate([_highest(rule.scores(x[b]).T) for b in blocks(len(x))])
        return np.where(allowed.any(axis=1), recommend(rule.scores(x), allowed), -1)

    def expected(self, patients: Patients) -> Array:
        scores, allowed = self.scores(patients), self.allowed(patients)
        cost, sign = self.reader.cost, self.options.sign
        mean = self.outcome.mean(patients.z)
        if self.blend is not None:
            mean = self.blend.apply(mean, scores)
        return calibration.expected(self.outcome, mean, scores, allowed, cost, sign)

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
        labels = pd.Series(self.reader.labels).array.take(choice, allow_fill=True)
        return pd.Series(labels, index, name="recommended", copy=False)


def _highest(scores: Array) -> Array:
    """Each column's first highest row: argmax, which is slow on so short an axis."""
    k, lower = len(scores), scores < scores.max(axis=0)
    return k - (~lower * np.arange(k, 0, -1, dtype=np.int8)[:, None]).max(axis=0)
