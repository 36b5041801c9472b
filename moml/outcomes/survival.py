"""A right-censored time to an event, judged at a horizon."""

import re
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Self

import numpy as np

from ..arguments import choice
from ..arrays import Array
from ..data.labels import listing, plain, typed_number
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from ..formula.syntax import Node
from .endpoint import Endpoint, Request

RIGHT_CENSORED = Node("keyword", "type", (Node("literal", "right"),))
# Names under which 1 usually means no event. `cens` is not one: it usually marks events.
SAYS_CENSORED = re.compile(
    r"cnsr|(?<!un)(?<!not)(?<!not_)censor|alive|survived|(?<![a-z])living|(event|disease|relapse).?free$",
    re.I,
)
CASTS = ("I", "as.numeric", "as.double", "as.integer", "as.logical", "as.character")


@dataclass(frozen=True)
class TimeToEvent(Endpoint):
    """What the estimands share. Each is the outcome of an event at some time, or of none."""

    horizon: float
    censored: int = field(default=0, compare=False)  # that status: 0, or 1 in R's 1/2 coding

    unknown_name = "censored patients"
    followed_name = "get followed to the horizon"

    def worth(self, time: Array, survived: Array | float) -> Array:
        """The outcome, or its mean, from the time lived and the chance of reaching the horizon."""
        raise NotImplementedError

    @classmethod
    def bind(cls, request: Request) -> tuple[Self, tuple[Measure, ...]] | None:
        if not request.node.calls("Surv"):
            return None
        horizon, estimand = request.horizon, request.estimand
        if (
            isinstance(horizon, bool)
            or not isinstance(horizon, Real)
            or not 0 < float(horizon) < np.inf
        ):
            raise MomlError(
                f"{request.text} needs horizon=, a positive time in the units of the data up to "
                f"which survival is compared; it is {horizon!r}."
            )
        estimands = tuple(kind.kind for kind in TimeToEvent.__subclasses__())
        if choice("estimand", "rmst" if estimand is None else estimand, estimands) != cls.kind:
            return None
        time, status = _surv_arguments(request.node)
        measures = request.measure(time), request.measure(status)
        _check_status_name(time, status)
        censored = _censored(measures[1].read(request.table), measures[1], 0)
        return cls(typed_number(horizon), censored), measures

    def read(self, measures: tuple[Measure, ...], table: Table, text: str) -> tuple[Array, Array]:
        y = measures[0].read(table)
        if (y < 0).any():
            raise MomlError(
                f"The time in {text} is negative in {table.where(y < 0)}. Correct it, or "
                "make it missing."
            )
        status = measures[1].read(table)
        unknown = np.isnan(y) | np.isnan(status)
        event = status == _censored(status, measures[1], self.censored) + 1
        return np.where(unknown, 0.0, y), event & ~unknown

    def check_arm(self, y: Array, label: Any, text: str) -> None:
        if self.horizon > y.max():
            raise MomlError(
                f"horizon={plain(self.horizon)} is beyond the follow-up of arm {label!r}. "
                f"The largest usable horizon is {plain(y.max())}."
            )

    def check_varies(self, y: Array, event: Array | None, text: str) -> None:
        if not self.ended(y, event).any():
            raise MomlError(
                f"{text} has no event by horizon={plain(self.horizon)}. Choose "
                "a later horizon, in the units of the time, and check the status coding."
            )

    def ended(self, y: Array, event: Array | None) -> Array:
        assert event is not None
        return event & (y <= self.horizon)

    def outcome(self, y: Array, event: Array | None) -> Array:
        died = self.ended(y, event)
        worth = self.worth(np.minimum(y, self.horizon), 1.0 - died)
        return np.where(died | (y >= self.horizon), worth, np.nan)

    def described(self, text: str) -> str:
        return f"{text}, {self.measure.lower()}"

    def tallies(self, y: Array, event: Array | None) -> dict[str, Array]:
        return {
            "Events by the horizon": self.ended(y, event),
            "Censored before it": np.isnan(self.outcome(y, event)),
            "Followed to it": y >= self.horizon,
        }


@dataclass(frozen=True)
class RestrictedMean(TimeToEvent):
    kind = "rmst"

    def worth(self, time: Array, survived: Array | float) -> Array:
        return time

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, self.horizon

    @property
    def event_size(self) -> float:
        return self.horizon / 2

    @property
    def measure(self) -> str:
        return f"Restricted mean survival to {self.horizon:g}"


@dataclass(frozen=True)
class Survival(TimeToEvent):
    kind = "survival"
    is_probability = True
    ratio_name = "Survival ratio"

    def worth(self, time: Array, survived: Array | float) -> Array:
        return np.broadcast_to(survived, time.shape)

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def event_size(self) -> float:
        return 1.0

    @property
    def measure(self) -> str:
        return f"Chance of surviving to {self.horizon:g}"


def _check_status_name(time: Node, status: Node) -> None:
    """Refuse a bare status whose name suggests that 1 is not the event."""
    while status.calls(*CASTS):
        status = status.args[0]
    if status.kind == "name" and SAYS_CENSORED.search(status.value):
        raise MomlError(
            f"The status, column {status.value!r}, sounds as if 1 means censored, but Surv() takes "
            "1 for the event. Write the event as a comparison: "
            f"Surv({time.text}, {status.text} == 0) if 1 is censored, or {status.text} == 1 if it "
            "is the event."
        )


def _surv_arguments(node: Node) -> list[Node]:
    args = [arg for arg in node.args if arg != RIGHT_CENSORED]
    named = {arg.value: arg.args[0] for arg in args if arg.kind == "keyword"}
    unnamed = [arg for arg in args if arg.kind != "keyword"]
    if len(args) != 2 or len(named) + len(unnamed) != 2 or set(named) - {"time", "event"}:
        raise MomlError(
            f"{node.text} is not supported. Write Surv(time, status), for right-censored times "
            "from the start of treatment."
        )
    return [named.get(key) or unnamed.pop(0) for key in ("time", "event")]


def _censored(status: Array, measure: Measure, default: int) -> int:
    """The code for a censored time. `default` decides when every status is 1."""
    codes = set(np.unique(status[~np.isnan(status)]).tolist())
    if not (codes <= {0, 1} or codes <= {1, 2}):
        text = measure.expression.text
        raise MomlError(
            f"The status {text} has the values {listing(map(plain, sorted(codes)))}. Use 0/1 or "
            f"1/2 for censored/event, or say which is the event, as in Surv(time, {text} == 2)."
        )
    return 1 if 2 in codes else 0 if 0 in codes else default
