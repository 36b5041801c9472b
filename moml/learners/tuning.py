"""Tuning and fitting the angle-based rule on given features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..arrays import Array, blocks
from ..features.maps import FeatureMap, Standardised
from ..optimise import exact, penalties
from ..optimise.losses import LUM, Loss, simplex
from ..optimise.objective import Objective
from ..optimise.penalties import Penalty
from ..optimise.proximal import Batch, Descent, suits_sweep, sweep
from ..parallel import progress_bar
from .options import Options
from .rules import rule_on
from .task import Rule, Task, advantage

PATH_LENGTH = 16
RANKING = 2e-5  # the solvers' tolerance while candidates are only being ranked


@dataclass(frozen=True)
class Trial:
    """One loss and penalty, fitted on every split."""

    loss: Loss
    lam: float
    beta: Array  # (splits, coefficients)
    error: float  # held out; lower is better


@dataclass(frozen=True)
class Tuned:
    trials: list[Trial]
    best: Trial
    margins: Array  # (n, k) the best trial's, held out
    at_edge: bool

    def table(self, kernel: str, criterion: str) -> list[dict[str, Any]]:
        sign = -1 if criterion == "value" else 1
        return [
            {"kernel": kernel, "loss": str(trial.loss), "lam": trial.lam}
            | {"score": sign * trial.error, "chosen": trial is self.best}
            for trial in self.trials
        ]


def stack(maps: Sequence[FeatureMap], x: Array, dtype: type = np.float32) -> Array:
    """(maps, 1 + features, n) designs, padded with zeros to the widest."""
    design: Array | None = None
    for b in blocks(len(x), 2048):
        parts = [features.transform(x[b]) for features in maps]
        if design is None:
            design = np.zeros((len(maps), 1 + max(p.shape[1] for p in parts), len(x)), dtype)
            design[:, 0] = 1
        for one, part in zip(design, parts):
            one[1 : 1 + part.shape[1], b] = part.T
    assert design is not None
    return design


def _penalty(task: Task, name: str, design: Array, training: Array) -> Penalty:
    """The penalty for each training set; an adaptive one has its own ridge pilot in each."""
    d = design.shape[1] - 1
    groups = np.arange(d) if name == "l2" else task.groups
    if name != "adaptive":
        return penalties.build(name, groups, task.k)
    target, gram, moment = advantage(task), 0.0, 0.0
    for b in blocks(len(target)):
        inside = design[..., b] * training[:, None, b]
        gram = gram + (inside @ design[..., b].mT).astype(float)
        moment = moment + inside @ target[b]
    ridge = np.r_[0, np.full(d, 0.01 + 5 * d / training.sum(axis=1).min())]
    scale = np.diagonal(gram, axis1=1, axis2=2)
    pilot = np.linalg.solve(gram + np.eye(d + 1) * (ridge * scale + 1e-9)[:, None], moment)
    return penalties.build(name, groups, task.k, pilot[:, 1:])


def _objective(task: Task, design: Array, rows: Array, loss: Loss) -> Objective:
    keep = slice(None) if rows.all() else rows
    return Objective(design.T[keep], task.positive[keep], task.negative[keep], loss)


def _of_split(penalty: Penalty, split: int) -> Penalty:
    return replace(penalty, weights=penalty.weights[split]) if penalty.weights.ndim > 1 else penalty


class Tuner:
    """Walks the penalty path of each loss, on all splits at once, with warm starts."""

    def __init__(self, task: Task, maps: Sequence[FeatureMap], options: Options) -> None:
        self.task, self.maps, self.options = task, maps, options
        self.training = task.training()[:-1]
        self.batch = Batch(stack(maps, task.x), task.positive, task.negative, self.training)
        self.penalty = _penalty(task, options.penalty, self.batch.design, self.training)
        self.held = task.fold >= 0
        self.positive, self.negative = task.positive[self.held], task.negative[self.held]
        self.scored = self.batch  # the rows that are held out
        if not self.held.all():
            design, every = self.batch.design[..., self.held], np.ones((1, self.held.sum()))
            self.scored = Batch(design, self.positive, self.negative, every)
        self.solved: dict[tuple[Loss, float], Array] = {}

    def run(self) -> Tuned:
        self._sweep()
        # In this order each hard LUM loss starts from the solution of a softer one.
        losses = sorted(self.options.losses, key=lambda loss: getattr(loss, "c", 0))
        paths = [self._path(loss) for loss in losses]
        winners = [min(path, key=lambda trial: trial.error) for path in paths]
        best = min(winners, key=lambda trial: trial.error)
        path = paths[[winner is best for winner in winners].index(True)]
        at_edge = len(path) > 1 and best is path[-1]
        return Tuned(sum(paths, []), best, self.batch.margins(best.beta, self.task.fold), at_edge)

    def _sweep(self) -> None:
        """Solve a given grid of LUM losses and penalties all at once, where that is faster."""
        task, design = self.task, self.batch.design
        settings = list(product(self.options.losses, self.options.lams or ()))
        if suits_sweep(settings, design.shape[1], task.positive, task.negative):
            found = []
            for i, rows in enumerate(self.training):
                data = design[i % len(design)].T[rows], task.positive[rows], task.negative[rows]
                found.append(sweep(*data, _of_split(self.penalty, i), settings))
            self.solved = dict(zip(settings, np.stack(found, axis=1)))

    def _solver(self, loss: Loss) -> Callable[[float], Array]:
        if any(loss == swept for swept, _ in self.solved):
            return lambda lam: self.solved[loss, lam]
        return self._by_gradients(loss) if exact.is_soft(loss) else self._by_newton(loss)

    def _path(self, loss: Loss) -> list[Trial]:
        solve = self._solver(loss)
        trials: list[Trial] = []
        own_path = self.options.lams is None and self.options.criterion == "loss"
        lams = self.options.lams or self._lams(loss)
        for lam in progress_bar(lams, len(lams), "Tuning"):
            beta = solve(lam)
            trials.append(Trial(loss, lam, beta, self._error(loss, beta)))
            errors = np.array([trial.error for trial in trials])
            if own_path and len(trials) > len(lams) - PATH_LENGTH and _has_turned(errors):
                break
        return trials

    def _lams(self, loss: Loss) -> list[float]:
        """Geometric steps down from a penalty that leaves next to nothing but the intercepts."""
        batch, penalty = self.batch, self.penalty
        if len(penalty.sizes) == 1:
            return [1.0]
        if not penalty.sparse:
            top = 4 * min(loss.stiffness, 2) * batch.diagonal[:, self.task.k - 1 :].max()
            return [float(max(top, 1e-12)) / 3.0**step for step in self._steps(3.0)]
        soft = loss if exact.is_soft(loss) else LUM()
        null = Descent(batch, soft, np.zeros_like(batch.diagonal))
        null.minimise(penalty.times(1e30), RANKING)
        top = (penalty.norms(null.gradient)[:, 1:] / penalty.weights[..., 1:]).max()
        ratio = 2.5 if self.options.penalty == "adaptive" else 1.6
        return [1.3 * float(max(top, 1e-12)) / ratio**step for step in self._steps(ratio)]

    def _steps(self, ratio: float) -> range:
        """Unstandardised columns in small units enter late, so the path is longer for them."""
        scales = self.batch.diagonal[0, self.task.k - 1 :]
        if self.options.standardize or not isinstance(self.maps[0], Standardised):
            return range(PATH_LENGTH)
        spread = np.log(scales.max() / scales[scales > 0].min()) if scales.any() else 0
        return range(PATH_LENGTH + min(int(spread / np.log(ratio)), 60))

    def _by_gradients(self, loss: Loss) -> Callable[[float], Array]:
        descent = Descent(self.batch, loss, np.zeros_like(self.batch.diagonal))

        def solve(lam: float) -> Array:
            self.solved[loss, lam] = descent.minimise(self.penalty.times(lam), RANKING)
            return self.solved[loss, lam]

        return solve

    def _by_newton(self, loss: Loss) -> Callable[[float], Array]:
        designs = np.broadcast_to(
            self.batch.design.astype(float), (len(self.training), *self.batch.design.shape[1:])
        )
        objectives = [_objective(self.task, *pair, loss) for pair in zip(designs, self.training)]

        def solve(lam: float) -> Array:
            starts = self._nearest(loss, lam)
            self.solved[loss, lam] = np.array(
                [
                    exact.by_newton(one, _of_split(self.penalty, i).times(lam), start, 1e-7)[0]
                    for i, (one, start) in enumerate(zip(objectives, starts))
                ]
            )
            return self.solved[loss, lam]

        return solve

    def _nearest(self, loss: Loss, lam: float) -> Array:
        """The solution so far whose loss and penalty are most like these."""

        def distance(key: tuple[Loss, float]) -> float:
            if not isinstance(key[0], LUM) or not isinstance(loss, LUM):
                return abs(np.log(key[1] / lam)) + 100 * (key[0] != loss)
            ratios = [key[1] / lam, key[0].a / loss.a, (1 + key[0].c) / (1 + loss.c)]
            return float(np.abs(np.log(ratios)) @ [3, 1, 1])

        if not self.solved:
            return np.zeros_like(self.batch.diagonal)
        return self.solved[min(self.solved, key=distance)]

    def _error(self, loss: Loss, beta: Array) -> float:
        if self.options.criterion == "value":
            return -self.task.value(self.batch.margins(beta, self.task.fold))
        u = self.scored.margins(beta, self.task.fold[self.held])
        if len(self.options.losses) == 1:
            return float(loss.weighted(u, self.positive, self.negative).sum() / len(u))
        # Losses have scales of their own, so compare how well each one's implied chance that an
        # arm is the better, h(u), predicts the arms' advantages, up to a factor.
        up, down = loss.slope(u), loss.slope(-u)
        h = (down / (up + down)) @ simplex(self.task.k)
        target = advantage(self.task)[self.held]
        explained = max((h * target).sum(), 0) ** 2 / ((h * h).sum() + 1e-300)
        return float(1 - explained / ((target**2).sum() + 1e-300))

    def rules(self, trial: Trial) -> list[Rule]:
        """The trial's rule on each split, where each had features of its own."""
        k, x = self.task.k, self.task.x[:1]
        coefs = trial.beta.reshape(len(trial.beta), -1, k - 1) @ simplex(k).T
        return [rule_on(f, c[: 1 + f.transform(x).shape[1]]) for f, c in zip(self.maps, coefs)]

    def path(self, tuned: Tuned) -> dict[float, Array]:
        """A linear rule's coefficients along the chosen loss's path, averaged over the splits."""
        features, vertices = self.maps[0], simplex(self.task.k)
        if not isinstance(features, Standardised):
            return {}
        return {
            t.lam: features.original(t.beta.mean(axis=0).reshape(-1, self.task.k - 1) @ vertices.T)
            for t in tuned.trials
            if t.loss == tuned.best.loss
        }


def _has_turned(errors: Array) -> bool:
    """Whether the held-out error has risen twice running, and is past its best."""
    steps = np.diff(errors[-3:])
    return len(errors) > 3 and bool((steps > 0).all())


def fit(
    task: Task,
    features: FeatureMap,
    name: str,
    loss: Loss,
    lam: float,
    start: Array | None = None,
    tolerance: float = exact.TOLERANCE,
) -> tuple[Rule, bool]:
    """The rule on all final rows with the named penalty, and whether the optimum was reached."""
    design = stack([features], task.x, np.float64)
    penalty = _of_split(_penalty(task, name, design, task.final[None]), 0).times(lam)
    beta = np.zeros(penalty.sizes.sum()) if start is None else start
    if penalty.sparse and exact.is_soft(loss):
        batch = Batch(design.astype(np.float32), task.positive, task.negative, task.final[None])
        beta = Descent(batch, loss, beta[None]).minimise(penalty, 1e-9)[0]
    objective = _objective(task, design[0], task.final, loss)
    beta, converged = exact.minimise(objective, penalty, beta, tolerance)
    return rule_on(features, beta.reshape(-1, task.k - 1) @ simplex(task.k).T), converged
