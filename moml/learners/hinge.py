"""Several binary support vector machines on shared features, with one tuned penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, blocks
from ..features.maps import FeatureMap
from ..optimise.svm import solve_hinge
from ..parallel import progress_bar
from .basis import basis
from .options import Gaussian, Options
from .task import Rule, Task, TunedRule

PATH_LENGTH = 10
ENOUGH_HELD_OUT = 10_000  # further splits are skipped once this many rows are held out
ENOUGH_TRAINING = 25_000  # a split trains on at most this many rows, which come in random order


@dataclass(frozen=True)
class Machines:
    """The machines of one training set at one penalty."""

    features: FeatureMap
    rows: Array  # a mask on the task's rows
    design: Array  # the features of those rows
    lam: float
    coef: Array  # (1 + features, machines)
    converged: bool


#: Makes the arms' rule from the machines, and says whether all its fits converged.
Assemble = Callable[[Machines], tuple[Rule, bool]]


def by_arm(pairs: Array, k: int) -> Array:
    """(n, k, k - 1): each arm's score against each other, from one column for each j < l."""
    first, second = np.triu_indices(k, 1)
    column = np.zeros((k, k), dtype=np.intp)
    column[first, second] = column[second, first] = np.arange(len(first))
    arm, other = np.nonzero(~np.eye(k, dtype=bool))
    return (pairs[:, column[arm, other]] * np.sign(other - arm)).reshape(len(pairs), k, k - 1)


def learn(
    task: Task, options: Options, signed: Array, assemble: Assemble, precise: bool = False
) -> TunedRule:
    """Tune and fit one machine for each of the (n, m) columns of signed weights.

    The criterion is the machines' held-out hinge loss, or the assembled rule's held-out value.
    """
    final = _Sample(task, signed, basis(task, task.final, options), task.final)
    if task.splits:
        lams, scores, best = _tune(task, options, final, assemble)
    else:
        assert options.lams is not None
        lams, scores, best = list(options.lams), [float("nan")], 0
    # With many rows, liblinear's usual tolerance already gives the objective to about four digits.
    precise = precise and len(final.design) <= ENOUGH_TRAINING
    rule, converged = assemble(final.fit(lams[best], precise))
    kernel = "gaussian" if isinstance(options.kernel, Gaussian) else "linear"
    tuning = [
        {"kernel": kernel, "loss": "hinge", "lam": lam, "score": score, "chosen": place == best}
        for place, (lam, score) in enumerate(zip(lams, scores))
    ]
    return TunedRule(rule, tuning, converged, at_edge=0 < best == len(lams) - 1)


class _Sample:
    """A training set, on the given features."""

    def __init__(self, task: Task, signed: Array, features: FeatureMap, rows: Array) -> None:
        self.signed, self.features, self.rows = signed, features, rows
        self.design = self.transform(task.x[rows])

    def transform(self, x: Array) -> Array:
        return np.concatenate([self.features.transform(x[b]) for b in blocks(len(x), 2048)])

    def fit(self, lam: float, precise: bool = False) -> Machines:
        fits = [solve_hinge(self.design, one[self.rows], lam, precise) for one in self.signed.T]
        coef, converged = np.column_stack([c for c, _ in fits]), all(done for _, done in fits)
        return Machines(self.features, self.rows, self.design, lam, coef, converged)


def _tune(
    task: Task, options: Options, final: _Sample, assemble: Assemble
) -> tuple[list[float], list[float], int]:
    """The penalties, the held-out scores of those tried, and the place of the best."""
    held_so_far = np.bincount(task.fold[task.fold >= 0]).cumsum()
    used = task.fold <= np.searchsorted(held_so_far, ENOUGH_HELD_OUT)
    task, signed = replace(task, fold=np.where(used, task.fold, -1)), final.signed
    splits = []
    for split, rows in enumerate(task.training()[:-1]):
        rows = rows & (rows.cumsum() <= ENOUGH_TRAINING)
        same = not isinstance(options.kernel, Gaussian) or np.array_equal(rows, task.final)
        sample = _Sample(task, signed, final.features if same else basis(task, rows, options), rows)
        held = task.fold == split
        splits.append((sample, held, sample.transform(task.x[held])))

    # The penalty gives way to a feature at about the mean weight times the feature's variance.
    turning = np.abs(signed[task.final]).mean() * final.design.var(axis=0)
    turning = turning if turning.any() else np.ones(1)
    lams = list(options.lams or [float(turning.max()) / 4**step for step in range(PATH_LENGTH)])
    losses, values, by_value = [], [], options.criterion == "value"
    for lam in progress_bar(lams, len(lams), "Tuning"):
        total, scores = 0.0, np.zeros(task.allowed.shape)
        for sample, held, design in splits:
            machines = sample.fit(lam)
            margins = signed[held] * (design @ machines.coef[1:] + machines.coef[0])
            total += np.maximum(np.abs(signed[held]) - margins, 0).mean(axis=1).sum()
            if by_value:
                scores[held] = assemble(machines)[0].scores(task.x[held])
        losses.append(float(total / (task.fold >= 0).sum()))
        values.append(task.value(scores) if by_value else 0.0)
        if options.lams is None and _has_settled(losses, weak=lam < turning.mean() / 50):
            break
    # Values tie whenever two rules make the same choices, and the loss then decides.
    best = int(np.lexsort(np.array([losses, np.negative(values)]))[0])
    return lams, values if by_value else losses, best


def _has_settled(losses: list[float], weak: bool) -> bool:
    """Whether the held-out loss has risen twice, or has stopped falling under a weak penalty."""
    if len(losses) < 4:
        return False
    risen = losses[-1] > losses[-2] > losses[-3] and losses[-1] > 1.02 * min(losses)
    return risen or (weak and losses[-1] >= 0.98 * min(losses[:-1]))
