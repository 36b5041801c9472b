"""The rows that a rule was fitted on, and the refits that judge it, kept once computed."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.policy import Patients
from ..fitting.prepared import Assignment, Prepared, split
from ..fitting.procedure import Procedure
from ..intake import Account
from ..learners.task import Rule, recommend
from ..nuisance import dropout
from ..nuisance.dropout import Followed
from ..parallel import working
from .crossfit import HeldOut, cross_fit
from .value import Evidence, Values, averaged, evaluate


@dataclass(frozen=True)
class Refits:
    """Per-row arrays are in the prepared study's order; `frame` is in the user's."""

    frame: pd.DataFrame
    account: Account
    prepared: Prepared
    assignment: Assignment
    procedure: Procedure
    rule: Rule
    n_jobs: int | None
    progress: bool | str
    _splits: list[HeldOut] = field(default_factory=list)

    @contextmanager
    def working(self) -> Iterator[None]:
        with working(self.n_jobs, self.progress):
            yield

    @cached_property
    def followed(self) -> Followed:
        with self.working():
            return dropout.follow(self.prepared.study)

    @cached_property
    def choice(self) -> Array:
        """The final rule's recommendations."""
        return recommend(self.rule.scores(self.prepared.study.x), self.prepared.allowed)

    @property
    def searched(self) -> bool:
        """Whether the rule's features are learned from the rows."""
        return self.procedure.options.kernel != "linear"

    def sample(self, size: int = 20_000) -> Patients:
        """A random sample of the patients: all of them, in any but a large study."""
        study = self.prepared.study
        index = self.frame.index[self.prepared.position[:size]]
        return Patients(
            index, np.ones(len(index), dtype=bool), study.z[:size], study.eligible[:size]
        )

    def splits(self, repeats: int = 1) -> list[HeldOut]:
        """The procedure refitted without each fold, for so many different splits."""
        cv, study = self.procedure.options.cv, self.prepared.study
        folds = [split(study, cv, repeat) for repeat in range(len(self._splits), repeats)]
        if folds:
            with self.working():
                self._splits.extend(cross_fit([(self.procedure, self.prepared, f) for f in folds]))
        return self._splits[:repeats]

    def evidence(self, held: HeldOut) -> Evidence:
        return Evidence(self.prepared, self.followed, held.mean, self.procedure.options.sign)

    def values(
        self,
        estimator: str,
        against: Mapping[str, Array],
        repeats: int = 1,
        evidence: Evidence | None = None,
    ) -> Values:
        """Out-of-sample values, on the fitted outcome unless there is `evidence` of another."""
        found = []
        for held in self.splits(repeats):
            refits = [*held.choices.astype(np.intp), self.choice]
            with self.working():
                scored = evidence or self.evidence(held)
                found.append(
                    evaluate(scored, held.choice, estimator, against, refits, self.searched)
                )
        return averaged(found)
