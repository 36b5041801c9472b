"""What every kind of outcome must say of itself. The defaults suit a plain number."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..arrays import Array
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from ..formula.scope import Scope
from ..formula.syntax import Node
from ..limits import MAX_MAGNITUDE


@dataclass(frozen=True)
class Request:
    """A left side and the arguments that go with it, as the user gave them."""

    text: str
    node: Node
    table: Table
    scope: Scope | None
    horizon: Any
    estimand: Any

    def measure(self, node: Node) -> Measure:
        """A part of the left side, bound to its columns."""
        measure = Measure.of(node, self.table, self.scope, "The outcome")
        measure.check_rowwise(self.table)
        return measure


@dataclass(frozen=True)
class Endpoint:
    """A kind of outcome.

    A patient's record is `y` and `event`: an outcome (NaN if missing) and None, or a follow-up
    time and whether it ended in the event.
    """

    kind: ClassVar[str]
    is_probability: ClassVar[bool] = False
    ratio_name: ClassVar[str] = "Ratio"
    unknown_name: ClassVar[str] = "missing outcomes"
    followed_name: ClassVar[str] = "have an outcome"

    # How it is read.

    @classmethod
    def bind(cls, request: Request) -> tuple[Self, tuple[Measure, ...]] | None:
        """The endpoint and what it is read from, if the request is for this kind."""
        raise NotImplementedError

    def read(
        self, measures: tuple[Measure, ...], table: Table, text: str
    ) -> tuple[Array, Array | None]:
        """Each row's `y` and `event`."""
        return measures[0].read(table), None

    def check_arm(self, y: Array, label: Any, text: str) -> None:
        """Refuse an arm whose records cannot show the outcome."""
        if np.isnan(y).all():
            raise MomlError(
                f"The outcome {text} is missing for every patient in arm {label!r}. "
                "Fill it in, or drop that arm's rows."
            )

    def check_varies(self, y: Array, event: Array | None, text: str) -> None:
        """Refuse an outcome from which no rule can be learned."""
        low, high = np.nanmin(y), np.nanmax(y)
        if high - low <= max(1e-14 * abs(high), 1 / MAX_MAGNITUDE):
            raise MomlError(
                f"The outcome {text} is constant ({low:g}) in the rows used, so no arm can "
                "be better than another. Check the column and the formula's left side."
            )

    # How it is scored.

    def outcome(self, y: Array, event: Array | None) -> Array:
        """The number whose mean is a value; NaN where the record does not settle it."""
        return y

    def ended(self, y: Array, event: Array | None) -> Array:
        """Whose outcome was settled early, so that there was no need to follow them further."""
        return np.zeros(len(y), dtype=bool)

    # How it is bounded and linked.

    @property
    def bounds(self) -> tuple[float, float]:
        """The range in which a mean outcome must lie."""
        return -np.inf, np.inf

    @property
    def event_size(self) -> float:
        """How far one event moves a patient's outcome; 0 if the outcome is not made of events."""
        return 0.0

    def logistic_range(self, seen: Array) -> tuple[float, float] | None:
        """The range for a logistic link, given the outcomes seen; None for the identity."""
        return self.bounds

    # How it is named.

    @property
    def measure(self) -> str:
        """What a value is."""
        raise NotImplementedError

    def described(self, text: str) -> str:
        """The left side, with what is taken from it."""
        return text

    def tallies(self, y: Array, event: Array | None) -> dict[str, Array]:
        """The kinds of record that a summary counts by arm."""
        return {"Outcome missing": np.isnan(y)} if np.isnan(y).any() else {}
