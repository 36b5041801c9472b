"""Outcome weighted learning (Zhao et al. 2012): one binary rule, or several for more arms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..arrays import Array, blocks
from ..errors import MomlError
from ..optimise.losses import Hinge
from ..parallel import progress_bar
from . import angle, hinge
from .options import Options
from .rules import LinearRule, rule_on
from .task import Rule, Task, TunedRule

# Hinge scores tie at 1 where several arms each beat another outright, and their means then decide.
# This weight on the mean is above the solver's error, and below any difference that matters.
TIE_BREAK = 1e-4


@dataclass(frozen=True)
class Pairwise:
    """One-versus-one: an arm's score is its largest against any other arm."""

    pairs: Rule  # a score for each pair j < l, positive in favour of j
    k: int
    tie_break: float  # the weight of its mean score, which is added

    def scores(self, x: Array) -> Array:
        tables = (hinge.by_arm(self.pairs.scores(x[rows]), self.k) for rows in blocks(len(x)))
        return np.concatenate([t.max(axis=2) + self.tie_break * t.mean(axis=2) for t in tables])

    def uses(self, p: int) -> Array:
        return self.pairs.uses(p)


@dataclass(frozen=True)
class SideBySide:
    """The first arm's score under each of several two-arm rules."""

    rules: tuple[Rule, ...]

    def scores(self, x: Array) -> Array:
        return np.column_stack([rule.scores(x)[:, 0] for rule in self.rules])

    def uses(self, p: int) -> Array:
        return np.logical_or.reduce([rule.uses(p) for rule in self.rules])


def learn(task: Task, options: Options) -> TunedRule:
    """Fit "owl_ovr" or "owl_ovo", or "moml" with the hinge. With two arms they are one method."""
    if options.method == "moml" and task.k > 2:
        raise MomlError(
            f"loss='hinge' can pick the wrong one of {task.k} arms or classes however much data "
            "there is: it is Fisher consistent only for two. Use loss=LUM(a=1, c=1000), which is "
            "close to it and consistent."
        )
    pairwise = options.method == "owl_ovo" and task.k > 2
    if options.losses == (Hinge(),):
        return _by_hinge(task, options, pairwise)
    return angle.learn(task, options) if task.k == 2 else _by_smooth_loss(task, options, pairwise)


def _contests(task: Task, pairwise: bool) -> Iterator[tuple[int, Array]]:
    """Each binary problem: an arm, and the (n, k) mixture of allowed arms that opposes it.

    "The rest" mixes the other arms as they were assigned, which gives a patient on any of them
    the weight reward / (1 - propensity of the arm). Without propensities it mixes them equally.
    """
    arms = np.eye(task.k)
    if pairwise or task.k == 2:
        contests = ((arm, arms[other]) for arm, other in combinations(range(task.k), 2))
    else:
        shares = np.ones(task.allowed.shape) if task.propensity is None else task.propensity
        shares = np.where(np.isnan(shares).any(axis=1, keepdims=True), 1.0, shares)
        contests = ((arm, shares * (1 - arms[arm])) for arm in range(task.k))
    for arm, rest in contests:
        rest = rest * (task.allowed & task.allowed[:, [arm]])
        yield arm, rest / np.maximum(rest.sum(axis=1, keepdims=True), 1e-300)


def _sides(table: Array, arm: int, rest: Array) -> Array:
    """An (n, k) table as two columns, the arm and its opponent; 0 where there is no contest."""
    return np.column_stack([table[:, arm] * rest.any(axis=1), np.vecdot(table, rest)])


def _signed(task: Task, arm: int, rest: Array) -> Array:
    """Each row's weight, positive where it speaks for the arm."""
    return _sides(task.positive - task.negative, arm, rest) @ np.array([1.0, -1.0])


def _by_hinge(task: Task, options: Options, pairwise: bool) -> TunedRule:
    signed = np.column_stack([_signed(task, *contest) for contest in _contests(task, pairwise)])

    def assemble(machines: hinge.Machines) -> tuple[Rule, bool]:
        rule = rule_on(machines.features, machines.coef * ([1, -1] if task.k == 2 else 1))
        return Pairwise(rule, task.k, TIE_BREAK) if pairwise else rule, machines.converged

    return hinge.learn(task, options, signed, assemble, precise=True)


def _two_arms(task: Task, arm: int, rest: Array) -> Task:
    positive = np.maximum(_signed(task, arm, rest)[:, None] * [1, -1], 0)
    return replace(
        task,
        positive=positive,
        negative=np.zeros_like(positive),
        reward=_sides(task.reward, arm, rest),
        mass=_sides(task.mass, arm, rest),
        allowed=np.ones(positive.shape, dtype=bool),
        propensity=None,
    )


def _by_smooth_loss(task: Task, options: Options, pairwise: bool) -> TunedRule:
    """Each binary problem is tuned by itself, so the tuning table has a chosen row for each."""
    count = task.k * (task.k - 1) // 2 if pairwise else task.k
    contests = progress_bar(_contests(task, pairwise), count, "Binary rules")
    fits = [angle.learn(_two_arms(task, *contest), options) for contest in contests]
    lines = [fit.rule.coef[:, 0] for fit in fits if isinstance(fit.rule, LinearRule)]
    rule = LinearRule(np.column_stack(lines)) if lines else SideBySide(tuple(f.rule for f in fits))
    return TunedRule(
        Pairwise(rule, task.k, TIE_BREAK) if pairwise else rule,
        [row | {"problem": place} for place, fit in enumerate(fits) for row in fit.tuning],
        all(fit.converged for fit in fits),
        any(fit.at_edge for fit in fits),
    )
