"""An outcome that is any number."""

from dataclasses import dataclass
from typing import Self

from ..arrays import Array
from ..errors import MomlError
from ..formula.expression import Measure
from .endpoint import Endpoint, Request


@dataclass(frozen=True)
class Continuous(Endpoint):
    kind = "continuous"

    @classmethod
    def bind(cls, request: Request) -> tuple[Self, tuple[Measure, ...]]:
        if request.horizon is not None or request.estimand is not None:
            raise MomlError(
                f"horizon= and estimand= apply to a time to event, and {request.text} is not one. "
                "Write Surv(time, status) on the left, or leave them out."
            )
        return cls(), (request.measure(request.node),)

    def logistic_range(self, seen: Array) -> tuple[float, float] | None:
        """Two values are a yes and a no, so that recoding them changes nothing."""
        low, high = seen.min(), seen.max()
        return (low, high) if high > low and ((seen == low) | (seen == high)).all() else None

    @property
    def measure(self) -> str:
        return "Mean outcome"
