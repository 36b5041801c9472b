"""The left side of a formula, bound to its columns and to its kind of outcome."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.labels import spelt, tidy
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from ..formula.scope import Scope
from ..formula.syntax import Node, parse
from .binary import Binary
from .continuous import Continuous
from .endpoint import Endpoint, Request
from .survival import RestrictedMean, Survival

# The first that recognises a left side takes it.
KINDS: tuple[type[Endpoint], ...] = (RestrictedMean, Survival, Binary, Continuous)


@dataclass(frozen=True)
class Outcome:
    """A left side, bound to its columns."""

    text: str
    measures: tuple[Measure, ...]  # what the endpoint is read from: a value, or a time and status
    endpoint: Endpoint

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(s.name for one in self.measures for s in one.sources))

    def read(self, table: Table) -> tuple[Array, Array | None]:
        """The outcome or time, and whether each time ended in the event."""
        return self.endpoint.read(self.measures, table, self.text)

    def check_arms(self, y: Array, arm: Array, labels: tuple[Any, ...]) -> None:
        """Refuse an arm whose records cannot show the outcome: first that with the least."""
        by_arm = [y[arm == j] for j in range(len(labels))]
        for j in np.argsort([np.fmax.reduce(one, initial=-np.inf) for one in by_arm]):
            self.endpoint.check_arm(by_arm[j], labels[j], self.text)

    def check_varies(self, y: Array, event: Array | None) -> None:
        """Refuse an outcome from which no rule can be learned."""
        self.endpoint.check_varies(y, event, self.text)

    def revealed_by(self, names: Collection[str]) -> list[str]:
        """Those of the covariates that give away the outcome, or one of its components.

        One column of a change score is its baseline, and may be a covariate.
        """
        if len(self.measures) > 1:
            return [name for name in self.variables if name in names]
        for part in _components(self.measures[0].expression.tree):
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
    request = Request(text, left_side(text, table), table, scope, horizon, estimand)
    endpoint, measures = next(found for kind in KINDS if (found := kind.bind(request)))
    return Outcome(text, measures, endpoint)
