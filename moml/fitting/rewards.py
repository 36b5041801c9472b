"""From outcomes to a weight for each (patient, arm) pair, which is all that a learner sees."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..learners.options import Options
from ..learners.task import Task
from ..nuisance.protocols import Followed
from .prepared import Prepared

MOST_SHRINKAGE = 0.9  # so that the arms' overall means still break ties between them


def doubly_robust(prepared: Prepared, followed: Followed, mean: Array) -> Array:
    """(n, k) scores in outcome units, each unbiased for the patient's mean under that arm."""
    arm, rows = prepared.study.arm, np.arange(prepared.study.n)
    residual, weight = followed.y - mean[rows, arm], prepared.inverse * followed.weight
    scores = mean.copy()
    scores[rows, arm] += weight * residual
    return scores


def task(prepared: Prepared, followed: Followed, mean: Array | None, options: Options) -> Task:
    """The learning problem, so far without splits. Raw rewards need no `mean`."""
    study, allowed = prepared.study, prepared.allowed
    weight = study.weight[:, None]
    received = (study.arm[:, None] == np.arange(study.k)) * (followed.weight[:, None] * weight)
    net = (options.sign * followed.y - study.cost[study.arm])[:, None]
    if mean is None:
        mass = received * prepared.inverse[:, None]
        reward = mass * net
        positive, negative = np.maximum(reward, 0), np.maximum(-reward, 0)
    else:
        gamma = options.sign * doubly_robust(prepared, followed, mean) - study.cost
        mass, reward = np.broadcast_to(weight, gamma.shape), weight * gamma
        if options.method == "qlearning":
            # With these weights the squared margin loss is (residual - margin)^2 + a constant.
            residual = net - (options.sign * mean - study.cost).mean(axis=1, keepdims=True)
            residual = residual * (followed.weight > 0)[:, None]
            residual /= np.abs(residual).max() or 1
            positive, negative = received * (1 + residual) / 2, received * (1 - residual) / 2
        else:
            gamma = _stein(gamma, study.weight)
            weight = weight * _precision(prepared) if options.kernel == "auto" else weight
            positive = weight * (gamma - gamma.min(axis=1, where=allowed, initial=np.inf)[:, None])
            negative = weight * (gamma.max(axis=1, where=allowed, initial=-np.inf)[:, None] - gamma)
    fold, final = np.full(study.n, -1), np.ones(study.n, dtype=bool)
    found = Task(
        study.x,
        study.groups,
        positive * allowed,
        negative * allowed,
        reward,
        mass,
        allowed,
        fold,
        final,
        cluster=study.cluster,
    )
    return found if mean is not None else replace(found, propensity=prepared.propensity)


def _precision(prepared: Prepared) -> Array | float:
    """Row weights that favour patients who could have had any arm (Kallus 2021).

    They leave the best arm at each x as it is, provided that they are a function of x.
    """
    study = prepared.study
    if study.known is not None or (study.assignment >= len(study.groups)).any():
        return 1.0
    return 1 / (1 / prepared.propensity).mean(axis=1, where=prepared.allowed, keepdims=True)


def _stein(gamma: Array, weight: Array) -> Array:
    """The scores with the arms' overall means drawn together by James and Stein's factor.

    With four or more arms that lowers their total error, whatever the true means are.
    """
    k, share = gamma.shape[1], weight / weight.sum()
    if k < 4:
        return gamma
    centred = gamma - gamma.mean(axis=1, keepdims=True)
    means = share @ centred
    noise = (share**2 @ (centred - means) ** 2).sum() / (k - 1)
    return gamma - min((k - 3) * noise / (means @ means + 1e-300), MOST_SHRINKAGE) * means


def with_validation(training: Task, validation: Task) -> Task:
    """One task whose only split holds out the validation rows."""
    n = len(validation.x)
    validation = replace(validation, fold=np.zeros(n, dtype=int), final=np.zeros(n, dtype=bool))
    joined = {
        name: np.concatenate([values, getattr(validation, name)])
        for name, values in vars(training).items()
        if name not in ("groups", "cluster") and values is not None
    }
    if training.cluster is not None:  # features are learned on the training rows alone
        joined["cluster"] = np.r_[training.cluster, np.full(n, -1)]
    return replace(training, **joined)


def normalised(task: Task) -> Task:
    """The task with a mean row total of 1, so that the outcome's units do not matter."""
    total = (task.positive + task.negative).sum(axis=1)[task.final].mean() or 1.0
    return replace(task, positive=task.positive / total, negative=task.negative / total)
