"""The rows that a rule was fitted on, and the refits that judge it, kept once computed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ..arrays import Array
from ..fitting.policy import Patients
from ..fitting.prepared import Allocation, Prepared, split
from ..fitting.procedure import Procedure
from ..intake import Account
from ..learners.task import Rule, recommend
from ..nuisance.protocols import Followed
from ..parallel import working
from .crossfit import HeldOut, cross_fit
from .evidence import Evidence
from .learning import Recommended
from .value import Values, averaged, evaluate

# Below this many patients the choice of folds moves a gain enough to change a reader's mind.
STEADY_SIZE = 500
MOST_REPEATS = 20


@dataclass(frozen=True)
class Refits:
    """Per-row arrays are in the prepared study's order; `frame` is in the user's."""

    frame: pd.DataFrame
    account: Account
    prepared: Prepared
    allocation: Allocation
    procedure: Procedure
    rule: Rule
    weighted: Followed  # by the dropout model of all the rows
    n_jobs: int | None
    progress: bool | str
    made: list[HeldOut] = field(default_factory=list)  # the splits so far

    @contextmanager
    def working(self) -> Iterator[None]:
        with working(self.n_jobs, self.progress):
            yield

    @cached_property
    def choice(self) -> Array:
        """The final rule's recommendations."""
        return recommend(self.rule.scores(self.prepared.study.x), self.prepared.allowed)

    @property
    def usual_repeats(self) -> int:
        """How many splits are averaged by default."""
        return min(math.ceil((STEADY_SIZE / self.prepared.study.n) ** 2), MOST_REPEATS)

    def patients(self) -> Patients:
        """The fitted rows, in the user's order."""
        prepared = self.prepared
        z, allowed = prepared.restore(prepared.study.z), prepared.restore(prepared.allowed)
        return Patients(self.frame.index, np.ones(len(z), dtype=bool), z, allowed)

    def splits(self, repeats: int = 1) -> list[HeldOut]:
        """The procedure refitted without each fold, for so many different splits."""
        cv, study = self.procedure.options.cv, self.prepared.study
        folds = [split(study, cv, repeat) for repeat in range(len(self.made), repeats)]
        if folds:
            with self.working():
                self.made.extend(cross_fit([(self.procedure, self.prepared, f) for f in folds]))
        return self.made[:repeats]

    def evidence(self, held: HeldOut, estimator: str = "doubly_robust") -> Evidence:
        """The paper's estimator has weights alone, found on all rows as the propensities are."""
        followed = self.weighted if estimator == "ipw" else held.followed
        return Evidence(self.prepared, followed, held.mean, self.procedure.options.sign, estimator)

    def recommended(
        self, held: HeldOut, final: Array | None = None, refits: Array | None = None
    ) -> Recommended:
        """The rule's arms in one split; or, given its choices, those of a rule made from it."""
        return Recommended.learned(
            self.choice if final is None else final,
            held.choices if refits is None else refits,
            held.fold,
            self.prepared.allowed,
        )

    def values(
        self, splits: Sequence[HeldOut], evidence: Sequence[Evidence], against: Mapping[str, Array]
    ) -> Values:
        """The rule's out-of-sample values on each split's evidence, averaged."""
        with self.working():
            return averaged(
                [
                    evaluate(one, self.recommended(held), against)
                    for held, one in zip(splits, evidence)
                ]
            )
