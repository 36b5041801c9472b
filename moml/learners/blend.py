"""kernel="auto": rules of several shapes, blended by their held-out loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..features.maps import FeatureMap, Standardised
from ..optimise.losses import Loss
from ..parallel import progress_bar
from . import tuning
from .explorer import Explorer
from .options import Options
from .rules import Blend, LinearRule
from .task import Rule, Task, TunedRule, recommend

# What a candidate must save, in patients' worth of loss, to displace the constant rule.
PRICES = {"constant": 0.0, "linear": 1.0, "group": 1.0, "ridge": 3.0}
NONLINEAR_PRICE = 2.0
BAGGED_ROWS = 5000  # in a larger study the splits' rules hardly differ


@dataclass(frozen=True)
class Candidate:
    name: str
    features: FeatureMap  # learned on all rows
    penalty: str
    tuned: tuning.Tuned
    by_split: list[Rule]  # where each split learned features of its own


def learn(task: Task, options: Options) -> TunedRule:
    """Tune each candidate with its features learned inside the splits, then stack them."""
    candidates = _candidates(task, options)
    held_out = np.array([one.tuned.margins for one in candidates])
    prices = np.array([PRICES.get(one.name, NONLINEAR_PRICE) for one in candidates])
    weights = _stack(task, candidates[0].tuned.best.loss, held_out, prices)
    margins = np.tensordot(weights, held_out, axes=1)
    plain = _chance_better(task, held_out[0], margins)
    weights = (1 - plain) * weights + plain * np.eye(len(weights))[0]
    # These two use many covariates, which only a real share of the blend is worth.
    least = [0.2 if one.name in ("group", "ridge") else 0.05 for one in candidates]
    weights = np.where(weights > least, weights, 0)
    weights /= weights.sum()
    margins = np.tensordot(weights, held_out, axes=1)
    parts, table, converged = [], [], True
    for one, weight in zip(candidates, weights):
        for row in one.tuned.table(one.name, options.criterion):
            chosen = row["chosen"] and bool(weight)
            table.append(row | {"chosen": chosen, "weight": float(weight) * chosen})
        if weight:
            rules, done = _final(task, one)
            parts += [(weight / len(rules), rule) for rule in rules]
            converged &= done
    return TunedRule(_blend(parts, task.x), table, converged, margins=margins)


def _candidates(task: Task, options: Options) -> list[Candidate]:
    """Every shape of rule, tuned. The first is the sparse linear one, which chooses the loss."""
    explorer, linear = Explorer(task), Standardised.learn(task.x[task.final])
    tuned = tuning.Tuner(task, [linear], replace(options, penalty="adaptive")).run()
    candidates = [Candidate("linear", linear, "adaptive", tuned, [])]
    if not task.x.shape[1]:
        return candidates
    options = replace(options, losses=(tuned.best.loss,))
    fixed: list[tuple[str, FeatureMap, str]] = [
        ("constant", explorer.constant(), "l2"),
        ("group", linear, "group"),
        ("ridge", linear, "l2"),
    ]
    for name, features, penalty in fixed:
        tuned = tuning.Tuner(task, [features], replace(options, penalty=penalty)).run()
        candidates.append(Candidate(name, features, penalty, tuned, []))
    shapes: dict[str, Callable[[Array], FeatureMap]] = {
        "additive": explorer.additive,
        "gaussian": explorer.weighted_kernel,
        "tree": explorer.tree,
        "regions": explorer.regions,
    }
    for name, shape in progress_bar(shapes.items(), len(shapes), "Tuning"):
        *maps, final = (shape(rows) for rows in task.training())
        tuner = tuning.Tuner(task, maps, options)
        tuned = tuner.run()
        candidates.append(Candidate(name, final, "l2", tuned, tuner.rules(tuned.best)))
        del tuner  # its features are as large as the data
    return candidates


def _final(task: Task, one: Candidate) -> tuple[list[Rule], bool]:
    """The fit on all rows, with the splits' fits to steady it if its features were searched for."""
    best = one.tuned.best
    start = None if one.by_split else best.beta.mean(axis=0)
    rule, converged = tuning.fit(task, one.features, one.penalty, best.loss, best.lam, start, 1e-8)
    bagged = task.splits > 1 and len(task.x) <= BAGGED_ROWS
    return [rule, *one.by_split * bagged], converged


def _chance_better(task: Task, margins: Array, others: Array) -> float:
    """How surely the first margins make better choices, from the paired held-out values.

    The loss rewards curves that only calibrate the scores, even where their choices are worse.
    """
    from scipy.special import ndtr

    rows = np.flatnonzero(task.fold >= 0)
    first, second = (recommend(u[rows], task.allowed[rows]) for u in (margins, others))
    gains = task.reward[rows, first] - task.reward[rows, second]
    return float(ndtr(gains.sum() / np.linalg.norm(gains))) if gains.any() else 0.0


def _stack(task: Task, loss: Loss, margins: Array, prices: Array) -> Array:
    """Weights, summing to 1, of the blend of held-out margins with the least loss and price."""
    from scipy.optimize import minimize

    rows = np.flatnonzero(task.fold >= 0)
    u, scale = margins[:, rows].reshape(len(margins), -1), 100 / len(rows)
    positive, negative = task.positive[rows].ravel(), task.negative[rows].ravel()
    patient = (positive + negative).sum() / len(rows) + 1e-300

    def objective(weights: Array) -> tuple[float, Array]:
        blend = weights @ u
        value = loss.weighted(blend, positive, negative).sum() / patient + prices @ weights
        slope = u @ loss.weighted_slope(blend, positive, negative) / patient + prices
        return scale * value, scale * slope

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    even, bounds = np.full(len(u), 1 / len(u)), [(0, 1)] * len(u)
    found = minimize(
        objective, even, jac=True, method="SLSQP", bounds=bounds, constraints=whole, tol=1e-8
    )
    return found.x.clip(0)


def _blend(parts: list[tuple[float, Rule]], x: Array) -> Rule:
    """The weighted sum of the rules, with those that are linear or constant merged into one."""
    coef, curved = np.zeros((1 + x.shape[1], parts[0][1].scores(x[:1]).shape[1])), []
    for weight, rule in parts:
        if isinstance(rule, LinearRule):
            coef += weight * rule.coef
        elif not rule.uses(x.shape[1]).any():
            coef[0] += weight * rule.scores(x[:1])[0]
        else:
            curved.append((weight, rule))
    weights, rules = zip((1.0, LinearRule(coef)), *curved)
    return Blend(np.array(weights), rules) if curved else rules[0]
