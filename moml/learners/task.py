"""What every learner is given, and what it returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from ..arrays import Array
from ..optimise.losses import simplex


@dataclass(frozen=True)
class Task:
    """A weighted classification of n rows into k arms, and the splits to tune it on.

    A margin learner minimises the mean over rows of
    sum_j positive[i, j] * loss(u[i, j]) + negative[i, j] * loss(-u[i, j]), plus a penalty.
    Sampling weights are already in every (n, k) array.
    """

    x: Array  # (n, p) in the covariates' own units, without an intercept
    groups: Array  # (p,) each column's term
    positive: Array  # (n, k), non-negative
    negative: Array  # (n, k), non-negative
    # A rule d has the value sum_i reward[i, d_i] / sum_i mass[i, d_i]. Doubly robust: the
    # scores, with mass 1. Raw: reward / propensity and 1 / propensity, at the received arm only.
    reward: Array
    mass: Array
    allowed: Array  # (n, k) arms that may be recommended; other pairs have no weight
    fold: Array  # (n,) the split in which a row is held out, from 0; -1 if in none
    final: Array  # (n,) rows that the returned rule is fitted on: all but a validation frame
    propensity: Array | None = None  # (n, k), for raw rewards; NaN where not known
    cluster: Array | None = None  # (n,) codes; the rows of one may all be one patient's

    @property
    def k(self) -> int:
        return self.positive.shape[1]

    @property
    def splits(self) -> int:
        """How many splits there are; none when there is nothing to tune."""
        return int(self.fold.max()) + 1

    def with_arms(self, order: Array) -> Self:
        """The task with its arms in the given order."""
        names = ("positive", "negative", "reward", "mass", "allowed", "propensity")
        parts = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[:, order] for name, a in parts.items() if a is not None})

    def clusters(self, rows: Array) -> Array | None:
        """The clusters of these rows, if there are any."""
        return None if self.cluster is None else self.cluster[rows]

    def training(self) -> Array:
        """(splits + 1, n): the training rows of each split, and last those of the final fit."""
        return np.vstack([self.fold != np.arange(self.splits)[:, None], self.final]) & self.final

    def value(self, scores: Array) -> float:
        """The value on held-out rows of the rule that follows their held-out (n, k) scores."""
        rows = np.flatnonzero(self.fold >= 0)
        chosen = recommend(scores[rows], self.allowed[rows])
        mass = self.mass[rows, chosen].sum()
        return float(self.reward[rows, chosen].sum() / mass) if mass > 0 else -np.inf


def advantage(task: Task) -> Array:
    """(n, k - 1): the direction in which each row pulls f, starting from zero."""
    return (task.positive - task.negative) @ simplex(task.k)


def recommend(scores: Array, allowed: Array | None = None) -> Array:
    """The allowed arm with the highest of each row's (n, k) scores; the first, of several."""
    if allowed is not None:
        scores = np.where(allowed, scores, -np.inf)
    if not scores.flags.f_contiguous:
        return scores.argmax(axis=1)
    # Linear rules store their scores arm by arm, and argmax is slow across that layout.
    k, by_arm = scores.shape[1], scores.T
    lower = by_arm < by_arm.max(axis=0)
    countdown = np.arange(k, 0, -1, dtype=np.min_scalar_type(k))[:, None]
    return np.subtract(k, (~lower * countdown).max(axis=0), dtype=np.intp)


class Rule(Protocol):
    """A fitted rule: a frozen dataclass of arrays, numbers and other such dataclasses."""

    def scores(self, x: Array) -> Array:
        """(n, k), the highest for the best arm. Each row depends on that row of x alone."""
        ...

    def uses(self, p: int) -> Array:
        """Which of the p columns the scores depend on."""
        ...


@dataclass(frozen=True)
class TunedRule:
    """A rule, and how it was chosen."""

    rule: Rule
    # One row per candidate tried: kernel, loss, lam, score (held out: a loss or a value, by the
    # criterion) and chosen. Without tuning, the one row has a NaN score.
    tuning: list[dict[str, Any]]
    converged: bool
    at_edge: bool = False  # the weakest penalty tried was the best
    # Linear margin rules: lam -> (p + 1, k) coefficients, as found while tuning.
    path: dict[float, Array] = field(default_factory=dict)

    @property
    def chosen(self) -> list[dict[str, Any]]:
        """The rows of the tuning table that make up the rule."""
        return [row for row in self.tuning if row["chosen"]]


@dataclass(frozen=True)
class WithMargins(TunedRule):
    """What a smooth-loss learner returns after tuning. The margins are for the procedure alone."""

    margins: Array = field(kw_only=True)  # (n, k) each row's scores while it was held out
