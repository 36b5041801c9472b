"""A study as arrays: all that the numerical code knows of the user's data."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..arrays import Array
from ..outcomes.endpoint import Endpoint


@dataclass(frozen=True)
class Study:
    """n patients on k arms. No design has an intercept, a gap or an infinity."""

    z: Array  # (n, q) the outcome model's design; the rule's columns come first
    groups: Array  # (p,) the term, numbered from 0 in order, of each of the rule's columns
    assignment: Array  # the columns of z that the propensity model sees
    known: Array | None  # (n, k) known propensities, NaN where not given; None: estimate them
    dropout: Array | None  # (n, r) the dropout model's design; None: z
    arm: Array  # (n,) the arm received, 0 to k - 1
    y: Array  # (n,) the outcome on the user's scale, NaN if missing; or the follow-up time
    event: Array | None  # (n,) whether follow-up ended in the event; None unless time to event
    endpoint: Endpoint
    weight: Array  # (n,) positive sampling weights with mean 1
    cluster: Array | None  # (n,) integer codes
    eligible: Array  # (n, k) arms that `eligible=` allows; each row has at least one
    cost: Array  # (k,) in outcome units
    labels: tuple[Any, ...]  # the user's label of each arm

    @property
    def x(self) -> Array:
        """The rule's design."""
        return self.z[:, : len(self.groups)]

    @property
    def n(self) -> int:
        return len(self.arm)

    @property
    def k(self) -> int:
        return len(self.labels)

    @property
    def outcome(self) -> Array:
        """(n,) the number whose mean is a value; NaN where it is missing or censored."""
        return self.endpoint.outcome(self.y, self.event)

    @property
    def seen(self) -> Array:
        """Whose outcome is known."""
        return ~np.isnan(self.outcome)

    def take(self, rows: Array) -> Self:
        """The study of the given rows, in that order."""
        parts = {name: getattr(self, name) for name in PER_PATIENT}
        return replace(self, **{name: a[rows] for name, a in parts.items() if a is not None})


PER_PATIENT = ("z", "known", "dropout", "arm", "y", "event", "weight", "cluster", "eligible")
