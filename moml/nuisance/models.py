"""The learners of the nuisance models, and their fits to one study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Array
from ..data.folds import deal
from ..intake.study import Study
from . import dropout, outcome, propensity
from .protocols import (
    DropoutLearner,
    DropoutModel,
    Followed,
    OutcomeLearner,
    OutcomeModel,
    PropensityLearner,
)


@dataclass(frozen=True)
class Learners:
    """Any of these can be replaced by another that follows its protocol."""

    propensity: PropensityLearner = propensity.estimate
    dropout: DropoutLearner = dropout.fit
    outcome: OutcomeLearner = outcome.fit


@dataclass(frozen=True)
class Nuisance:
    """A study's models of dropout and of the outcome, each fitted once and only if needed."""

    study: Study
    learners: Learners
    folds: int

    @cached_property
    def fold(self) -> Array:
        return deal(self.study.arm, self.study.cluster, self.folds)

    @cached_property
    def dropout(self) -> DropoutModel:
        return self.learners.dropout(self.study)

    @cached_property
    def weighted(self) -> Followed:
        return self.dropout.weighted(self.study)

    @cached_property
    def followed(self) -> Followed:
        return self.dropout.completed(self.study)

    @cached_property
    def _outcome(self) -> tuple[OutcomeModel, Array]:
        return self.learners.outcome(self.study, self.followed, self.fold)

    @property
    def outcome(self) -> OutcomeModel:
        return self._outcome[0]

    @property
    def mean(self) -> Array:
        """(n, k) each row's means, with its fold left out."""
        return self._outcome[1]

    @property
    def logistic(self) -> bool:
        """Whether the outcome has a logistic link."""
        seen = self.followed.y[self.followed.weight > 0]
        return self.study.endpoint.logistic_range(seen) is not None

    def applied(self, other: Study) -> tuple[Followed, Array]:
        """Further patients' outcomes and (n, k) means, from these models alone."""
        seen = self.followed.y[np.flatnonzero(self.followed.weight)]
        return self.dropout.completed(other), outcome.within_reach(self.outcome.mean(other.z), seen)
