"""kernel="auto": rules of several shapes, blended by their held-out loss."""

from dataclasses import dataclass, replace

import numpy as np

from ..features import FeatureMap, Standardised
from ..losses import Loss
from ..options import Options
from ..parallel import progress_bar
from ..study import Array
from . import margin
from .bases import Explorer, P
from .rules import Blend, LinearRule
from .task import Learned, Rule, Task


@dataclass(frozen=True)
class Candidate:
    name: str
    features: FeatureMap  # learned on all rows
    penalty: str
    tuned: margin.Tuned
    shared: bool  # every split had these same features


def learn(task: Task, options: Options) -> Learned:
    """Tune each candidate with its features learned inside the splits, then stack them."""
    explorer, training = Explorer(task), task.training()
    shapes = {
        "additive": explorer.additive,
        "gaussian": explorer.weighted_kernel,
        "tree": explorer.tree,
    }
    shapes = {name: shapes[name] for name in P["shapes"]}
    linear = Standardised.learn(task.x[task.final])
    tuned = margin.Tuner(task, [linear], replace(options, penalty="adaptive")).run()
    options = replace(options, losses=(tuned.best.loss,))
    candidates = [Candidate("linear", linear, "adaptive", tuned, True)]
    constant = explorer.constant()
    tuned = margin.Tuner(task, [constant], options).run()
    candidates.insert(0, Candidate("constant", constant, "l2", tuned, True))
    for name, shape in progress_bar(shapes.items(), len(shapes), "Tuning"):
        maps = [shape(rows) for rows in training]
        candidates.append(
            Candidate(name, maps[-1], "l2", margin.Tuner(task, maps[:-1], options).run(), False)
        )
    weights = _stack(task, options.losses[0], [one.tuned.margins for one in candidates])
    rules, table, converged = {}, [], True
    for one, weight in zip(candidates, weights):
        for row in one.tuned.table(one.name, options.criterion):
            chosen = row["chosen"] and bool(weight)
            table.append(row | {"chosen": chosen, "weight": float(weight) * chosen})
        if weight:
            best = one.tuned.best
            start = best.beta.mean(axis=0) if one.shared else None
            rules[one.name], done = margin.fit(
                task, one.features, one.penalty, best.loss, best.lam, start, 1e-8
            )
            converged &= done
    margins = np.tensordot(weights, [one.tuned.margins for one in candidates], axes=1)
    return Learned(_blend(rules, weights[weights > 0], task.x), table, converged, margins=margins)


def _stack(task: Task, loss: Loss, margins: list[Array]) -> Array:
    """Weights, summing to 1, of the blend of held-out margins with the least loss."""
    from scipy.optimize import minimize

    rows = np.flatnonzero(task.fold >= 0)
    u = np.array([one[rows].ravel() for one in margins])
    positive, negative = task.positive[rows].ravel(), task.negative[rows].ravel()
    total = (positive + negative).sum() / len(rows) + 1e-300
    price = np.r_[0, P["price"][0], np.full(len(u) - 2, P["price"][1])]

    def objective(weights: Array) -> tuple[float, Array]:
        blend = weights @ u
        value = loss.weighted(blend, positive, negative).sum() / total + price @ weights
        return value / len(rows) * 100, (
            u @ loss.weighted_slope(blend, positive, negative) / total + price
        ) / len(rows) * 100

    whole = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    even = np.full(len(u), 1 / len(u))
    weights = minimize(
        objective,
        even,
        jac=True,
        method="SLSQP",
        bounds=[(0, 1)] * len(u),
        constraints=whole,
        tol=1e-8,
    ).x
    weights = np.where(weights > 0.05, weights, 0)
    return weights / weights.sum()


def _blend(rules: dict[str, Rule], weights: Array, x: Array) -> Rule:
    """The weighted sum of the rules: one linear rule, if they all are."""
    if set(rules) - {"constant", "linear"}:
        return Blend(tuple(rules), weights, tuple(rules.values()))
    coefs = [
        rule.coef
        if isinstance(rule, LinearRule)
        else np.pad(rule.scores(x[:1]), ((0, x.shape[1]), (0, 0)))
        for rule in rules.values()
    ]
    return LinearRule(np.tensordot(weights, coefs, axes=1))
