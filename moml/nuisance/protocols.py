"""What the procedure asks of a model of the arms, of dropout and of the outcome."""

from dataclasses import dataclass
from typing import Protocol

from ..arrays import Array
from ..intake.study import Study


@dataclass(frozen=True)
class Followed:
    """Outcomes and weights whose weighted mean, in any kind of patient, is that kind's mean."""

    y: Array  # (n,)
    weight: Array  # (n,) 0 where nothing is known


class PropensityModel(Protocol):
    @property
    def probabilities(self) -> Array:
        """(n, k) for the rows that it was fitted on."""
        ...

    @property
    def converged(self) -> bool: ...


class DropoutModel(Protocol):
    """Each method takes any patients, whether or not the model was fitted on them."""

    def weighted(self, study: Study) -> Followed:
        """The known outcomes, each weighted by its inverse chance of being known."""
        ...

    def completed(self, study: Study) -> Followed:
        """The same, with whatever can be credited for partial follow-up."""
        ...


class OutcomeModel(Protocol):
    def mean(self, z: Array) -> Array:
        """(n, k) in the outcome's units."""
        ...


class PropensityLearner(Protocol):
    def __call__(self, study: Study, x: Array, available: Array) -> PropensityModel:
        """Fit the arm on x, where only the (n, k) available arms could have been given."""
        ...


class DropoutLearner(Protocol):
    def __call__(self, study: Study) -> DropoutModel: ...


class OutcomeLearner(Protocol):
    def __call__(self, study: Study, followed: Followed, fold: Array) -> tuple[OutcomeModel, Array]:
        """The model on all rows, and each row's (n, k) means with its fold left out."""
        ...
