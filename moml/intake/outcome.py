"""The left side of a formula: a number, a yes or no, or a time to an event."""

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..arguments import choice
from ..arrays import Array
from ..data.labels import listing, plain, spelt, tidy
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from ..formula.scope import Scope
from ..formula.syntax import Node, parse
from ..limits import MAX_MAGNITUDE
from .study import Endpoint

RIGHT_CENSORED = Node("keyword", "type", (Node("literal", "right"),))


@dataclass(frozen=True)
class Outcome:
    """A left side, bound to its columns."""

    text: str
    value: Measure  # the outcome, or the follow-up time
    status: Measure | None
    censored: int  # the status that means no event: 0, or 1 in R's 1/2 coding
    endpoint: Endpoint

    @property
    def measures(self) -> tuple[Measure, ...]:
        return (self.value,) if self.status is None else (self.value, self.status)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(s.name for one in self.measures for s in one.sources))

    def read(self, table: Table) -> tuple[Array, Array | None]:
        """The outcome or time, and whether each time ended in the event."""
        y = self.value.read(table)
        if self.status is None:
            if self.endpoint.kind == "binary" and (bad := (y != 0) & (y != 1) & (y == y)).any():
                raise MomlError(
                    f"The outcome {self.text} was 0 or 1 when fitted, but is {y[bad][0]:g} in "
                    f"{table.where(bad)}. Code it the same way."
                )
            return y, None
        if (y < 0).any():
            raise MomlError(
                f"The time in {self.text} is negative in {table.where(y < 0)}. Correct it, or "
                "make it missing."
            )
        status = self.status.read(table)
        unknown = np.isnan(y) | np.isnan(status)
        event = status == _censored(status, self.status, self.censored) + 1
        return np.where(unknown, 0.0, y), event & ~unknown

    def check_arms(self, y: Array, arm: Array, labels: tuple[Any, ...]) -> None:
        """Refuse an arm with no outcomes, or with no follow-up as long as the horizon."""
        longest = np.full(len(labels), -np.inf)
        np.maximum.at(longest, arm, np.where(np.isnan(y), -np.inf, y))
        last, label = float(longest.min()), labels[longest.argmin()]
        if last == -np.inf:
            raise MomlError(
                f"The outcome {self.text} is missing for every patient in arm {label!r}. "
                "Fill it in, or drop that arm's rows."
            )
        if self.endpoint.horizon is not None and self.endpoint.horizon > last:
            raise MomlError(
                f"horizon={plain(self.endpoint.horizon)} is beyond the follow-up of arm {label!r}. "
                f"The largest usable horizon is {plain(last)}."
            )

    def check_varies(self, y: Array, event: Array | None) -> None:
        """Refuse an outcome from which no rule can be learned."""
        if event is not None:
            if not (event & (y <= self.endpoint.horizon)).any():
                raise MomlError(
                    f"{self.text} has no event by horizon={plain(self.endpoint.horizon)}. Choose "
                    "a later horizon, in the units of the time, and check the status coding."
                )
            return
        low, high = np.nanmin(y), np.nanmax(y)
        if high - low <= max(1e-14 * abs(high), 1 / MAX_MAGNITUDE):
            raise MomlError(
                f"The outcome {self.text} is constant ({low:g}) in the rows used, so no arm can "
                "be better than another. Check the column and the formula's left side."
            )

    def revealed_by(self, names: Collection[str]) -> list[str]:
        """Those of the covariates that give away the outcome, or one of its components.

        One column of a change score is its baseline, and may be a covariate.
        """
        if self.status is not None:
            return [name for name in self.variables if name in names]
        for part in _components(self.value.expression.tree):
            columns = [name for name in part.names if name in self.variables]
            if columns and all(name in names for name in columns):
                return columns
        return []


def _components(node: Node) -> list[Node]:
    if node.kind in ("&", "|", "!") or node.calls("I"):
        return [part for arg in node.args for part in _components(arg)]
    return [node]


def left_side(text: Any, table: Table) -> Node:
    """The tree of a left side. A column's name needs no backticks when it stands alone."""
    if not isinstance(text, str) or not text.strip():
        raise MomlError("An outcome is needed, as text: the left side of 'outcome ~ age + sex'.")
    return parse(spelt(tidy(text)) if tidy(text) in table.headers else text)


def bind_outcome(
    text: Any, table: Table, scope: Scope | None, horizon: Any, estimand: Any
) -> Outcome:
    """Bind a left side, and decide what kind of outcome it is."""
    node = left_side(text, table)
    if not node.calls("Surv"):
        if horizon is not None or estimand is not None:
            raise MomlError(
                f"horizon= and estimand= apply to a time to event, and {text} is not one. "
                "Write Surv(time, status) on the left, or leave them out."
            )
        value = Measure.of(node, table, scope, "The outcome")
        y = value.read(table)
        value.check_rowwise(table)
        binary = ((y == 0) | (y == 1) | np.isnan(y)).all()
        return Outcome(text, value, None, 0, Endpoint("binary" if binary else "continuous"))
    if (
        isinstance(horizon, bool)
        or not isinstance(horizon, Real)
        or not 0 < float(horizon) < np.inf
    ):
        raise MomlError(
            f"{text} needs horizon=, a positive time in the units of the data up to which "
            f"survival is compared; it is {horizon!r}."
        )
    kind: Any = choice("estimand", "rmst" if estimand is None else estimand, ("rmst", "survival"))
    time, status = (Measure.of(one, table, scope, "The outcome") for one in _surv_arguments(node))
    censored = _censored(status.read(table), status, 0)
    return Outcome(text, time, status, censored, Endpoint(kind, float(horizon)))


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
