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
from .task import Rule, Task, TunedRule, WithMargins

BAGGED_ROWS = 5000  # up to here the splits' rules differ enough for their average to be steadier
# A candidate with no more of the blend than this is dropped, so that the rule needs few covariates.
# The ridge uses them all, which only a real share is worth.
LEAST_WEIGHT = 0.05
LEAST_RIDGE_WEIGHT = 0.2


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
    weights = _stack(task, candidates[0].tuned.best.loss, held_out)
    least = [LEAST_RIDGE_WEIGHT if one.name == "ridge" else LEAST_WEIGHT for one in candidates]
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
    return WithMargins(_blend(parts, task.x), table, converged, margins=margins)


def _candidates(task: Task, options: Options) -> list[Candidate]:
    """Every shape of rule, tuned. The first is the sparse linear one, which chooses the loss."""
    explorer, linear = Explorer(task), Standardised.learn(task.x[task.final])
    tuned = tuning.Tuner(task, [linear], replace(options, penalty="adaptive")).run()
    candidates = [Candidate("linear", linear, "adaptive", tuned, [])]
    if not task.x.shape[1]:
        return candidates
    options = replace(options, losses=(tuned.best.loss,))
    tuned = tuning.Tuner(task, [linear], replace(options, penalty="l2")).run()
    candidates.append(Candidate("ridge", linear, "l2", tuned, []))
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


def _stack(task: Task, loss: Loss, margins: Array) -> Array:
    """Weights, summing to 1, of the blend of held-out margins with the least loss."""
    from scipy.optimize import minimize

    rows = np.flatnonzero(task.fold >= 0)
    u, scale = margins[:, rows].reshape(len(margins), -1), 100 / len(rows)
    positive, negative = task.positive[rows].ravel(), task.negative[rows].ravel()
    patient = (positive + negative).sum() / len(rows) + 1e-300

    def objective(weights: Array) -> tuple[float, Array]:
        blend = weights @ u
        value = loss.weighted(blend, positive, negative).sum() / patient
        slope = u @ loss.weighted_slope(blend, positive, negative) / patient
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
