"""A yes or a no."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Array
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from .continuous import Continuous
from .endpoint import Endpoint, Request


@dataclass(frozen=True)
class Binary(Endpoint):
    kind = "binary"
    is_probability = True
    ratio_name = "Risk ratio"

    @classmethod
    def bind(cls, request: Request) -> tuple[Self, tuple[Measure, ...]] | None:
        measures = Continuous.bind(request)[1]
        return None if _neither(measures[0].read(request.table)).any() else (cls(), measures)

    def read(self, measures: tuple[Measure, ...], table: Table, text: str) -> tuple[Array, None]:
        y = measures[0].read(table)
        if (bad := _neither(y)).any():
            raise MomlError(
                f"The outcome {text} was 0 or 1 when fitted, but is {y[bad][0]:g} in "
                f"{table.where(bad)}. Code it the same way."
            )
        return y, None

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def event_size(self) -> float:
        return 1.0

    @property
    def measure(self) -> str:
        return "Risk of the outcome"

    def described(self, text: str) -> str:
        return f"{text} (yes/no)"


def _neither(y: Array) -> Array:
    return (y != 0) & (y != 1) & ~np.isnan(y)
