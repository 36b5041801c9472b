"""The forward-backward support vector machine of Zhou, Wang and Zeng (2020).

The last class in play is the target. A step separates one other class from the classes left,
and a point that it scores below 0 goes on without that class. A point that is left with the
target alone gets the target. The others go round again with one class fewer.

In the population a step is negative where its class is less probable than the mean of those
left, whatever the order in which the others went. So chains that reach the same set of classes
can share its steps. And since any negative step keeps the most probable class, a point needs
only one way down, and steps that no training row needs are not fitted.

In a sample, a class can slip through one of the many steps that set it against several others.
So we also fit an SVM for each pair of classes. Where one clearly beats the target, a point's way
must keep that rival to the end, as the order of increasing probability does. The pairs also rank
the classes that the chains do not give.

A set of classes is written as an integer with a bit for each.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arrays import Array, blocks
from ..errors import MomlError
from ..optimise.svm import solve_hinge
from ..parallel import progress_bar
from . import hinge
from .options import Options
from .rules import rule_on
from .task import Rule, Task, TunedRule

MOST_CLASSES = 12  # noisy labels can need most steps, and their number doubles with each class


@dataclass(frozen=True)
class Chains:
    """Scores above 1 for the class that the chains give, and from 0 to 1 for the others."""

    machines: Rule  # a score for each pair of classes, and then for each step
    steps: Array  # (m, 2) the set of classes left and the class to remove; larger sets first
    k: int
    clearly: float  # the score by which a class must beat the target to be its rival

    def scores(self, x: Array) -> Array:
        return np.concatenate([self._scores(x[rows]) for rows in blocks(len(x), 2048)])

    def _scores(self, x: Array) -> Array:
        pairs, steps = np.split(self.machines.scores(x), [self.k * (self.k - 1) // 2], axis=1)
        rivals = _rivals(pairs, self.k, self.clearly)
        reached: dict[int, Array] = defaultdict(lambda: np.zeros(len(x), dtype=bool))
        reached.update({_up_to(target): np.ones(len(x), dtype=bool) for target in range(self.k)})
        for (left, removed), negative in zip(self.steps.tolist(), (steps < 0).T.copy()):
            in_turn = _in_turn(left, removed, rivals[left.bit_length() - 1])
            reached[left ^ 1 << removed] |= reached[left] & negative & in_turn
        winner = np.max([target * reached[1 << target] for target in range(self.k)], axis=0)
        return _votes(pairs, self.k) + np.eye(self.k)[winner]

    def uses(self, p: int) -> Array:
        return self.machines.uses(p)


def _up_to(target: int) -> int:
    return (2 << target) - 1


def _clear_win(k: int) -> float:
    """Each further class adds steps to slip through, so a narrower win makes a rival."""
    return float(np.clip((8 - k) / 6, 0, 0.5))


def _rivals(pairs: Array, k: int, clearly: float) -> dict[int, Array]:
    """For each target, the earlier class that most clearly beats it at each point, or else -1."""
    against, rivals = hinge.by_arm(pairs, k), {}
    for target in range(1, k):
        earlier = against[:, target, :target]
        rivals[target] = np.where(earlier.min(axis=1) < -clearly, earlier.argmin(axis=1), -1)
    return rivals


def _in_turn(left: int, removed: int, rival: Array) -> Array:
    """Which points may take a step: the target's rival is the last class to go."""
    return (rival != removed) | (left.bit_count() == 2)


def _votes(pairs: Array, k: int) -> Array:
    """Between 0 and 1, by the number of pairs won and then by the sum of their scores."""
    against = hinge.by_arm(pairs, k)
    total = against.sum(axis=2)
    return ((against > 0).sum(axis=2) + 0.5 + total / (2 + 2 * np.abs(total))) / k


def _signed(weights: Array, allowed: Array, members: list[int], removed: int) -> Array:
    """A step's weights: with s classes left, (s - 1) / s for its class and -1 / s for the rest."""
    mean = weights[:, members].sum(axis=1) / np.maximum(allowed[:, members].sum(axis=1), 1)
    return (weights[:, removed] - mean) * allowed[:, removed]


def check_classes(k: int) -> None:
    """Refuse more classes than the chains can fit in reasonable time."""
    if k > MOST_CLASSES:
        raise MomlError(
            f"FB-SVM takes at most {MOST_CLASSES} classes or arms, but there are {k}, and its work "
            "can double with each. Merge some, or use AngleClassifier or method='moml'."
        )


def learn(task: Task, options: Options) -> TunedRule:
    """Fit the chains. The loss to tune by is that of the pairs, which are their last steps."""
    check_classes(task.k)
    if options.reward == "raw" and task.negative.any():
        raise MomlError(
            "method='fbsvm' with reward='raw' weights each patient by their reward, so none may be "
            f"negative, but {task.negative.any(axis=1).sum()} are (maximize=False and cost= count "
            "too). Leave reward= out, or recode the outcome to be non-negative, higher for better."
        )
    pairs = np.column_stack(
        [
            _signed(task.positive, task.allowed, [first, second], first)
            for first, second in combinations(range(task.k), 2)
        ]
    )

    def assemble(machines: hinge.Machines) -> tuple[Rule, bool]:
        grower = _Grower(task, machines)
        grower.grow()
        rule = rule_on(machines.features, np.column_stack([machines.coef, *grower.steps.values()]))
        return Chains(rule, np.array(list(grower.steps)), task.k, grower.clearly), grower.converged

    return hinge.learn(task, options, pairs, assemble)


class _Grower:
    """Fits the steps that the training rows need, from the last target to the first.

    A level maps each set of one size to three masks: the rows that are negative along some
    fitted chain to it, which train its steps; those that also kept their rival on the way, which
    have reached it; and those that have no other way down, which decide how many steps it needs.
    """

    def __init__(self, task: Task, pairs: hinge.Machines) -> None:
        self.design, self.lam, self.converged = pairs.design, pairs.lam, pairs.converged
        self.weights, self.allowed = task.positive[pairs.rows], task.allowed[pairs.rows]
        self.clearly = _clear_win(task.k)
        self.rivals = _rivals(self.design @ pairs.coef[1:] + pairs.coef[0], task.k, self.clearly)
        self.steps: dict[tuple[int, int], Array] = {}  # (classes left, class removed) -> coef

    def grow(self) -> None:
        n, k = self.weights.shape
        stages = [(target, depth) for target in range(k - 1, 0, -1) for depth in range(target)]
        playing = np.ones(n, dtype=bool)
        for target, depth in progress_bar(stages, len(stages), "Chains"):
            if not depth:
                # Should no row be left, new points still need a rule: learn it from all rows.
                start = playing | (not self.weights[playing, : target + 1].any())
                level = {_up_to(target): np.tile(start, (3, 1))}
            level = self._descend(level, target)
            if 1 << target in level:
                playing = playing & ~level[1 << target][1]

    def _descend(self, level: dict[int, Array], target: int) -> dict[int, Array]:
        below: dict[int, Array] = {}
        rival = self.rivals[target]
        for left in sorted(level, key=lambda left: -level[left][2].sum()):
            training, reached, waiting = level[left]
            members = [j for j in range(target + 1) if left >> j & 1]
            # Join another chain if possible; else remove the class that these rows have least.
            alone = [(left ^ 1 << j) not in below for j in members[:-1]]
            for *_, removed in sorted(zip(alone, (waiting @ self.weights)[members], members)):
                in_turn = _in_turn(left, removed, rival)
                if not (waiting & in_turn).any():
                    continue
                coef = self.steps[left, removed] = self._fit(training, members, removed)
                negative = self.design @ coef[1:] + coef[0] < 0
                passed = negative & in_turn
                masks = below.setdefault(left ^ 1 << removed, np.zeros_like(level[left]))
                masks |= np.array([training & negative, reached & passed, waiting & passed])
                waiting = waiting & ~passed
        return below

    def _fit(self, rows: Array, members: list[int], removed: int) -> Array:
        signed = _signed(self.weights, self.allowed, members, removed) * rows
        if not signed.any():  # nothing bears on this class: go on if anything speaks for the target
            go_on = self.weights[rows, members[-1]].any()
            return np.r_[-1.0 if go_on else 1.0, np.zeros(self.design.shape[1])]
        coef, converged = solve_hinge(self.design, signed, self.lam)
        self.converged &= converged
        return coef
