"""Rerunning the procedure without the patients that it is then scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..fitting.prepared import Prepared
from ..fitting.procedure import Procedure
from ..learners.task import Rule, recommend
from ..nuisance.protocols import Followed
from ..parallel import spread


@dataclass(frozen=True)
class HeldOut:
    """One split of a study into folds, with what each patient got from the other folds."""

    fold: Array  # (n,)
    scores: Array  # (n, k) the rule's
    followed: Followed
    mean: Array  # (n, k) the outcome model's
    choices: Array  # (folds, n) every fold's rule, applied to every patient
    rules: tuple[Rule, ...]
    converged: bool

    @property
    def choice(self) -> Array:
        """Each patient's out-of-sample recommendation."""
        return self.choices[self.fold, np.arange(len(self.fold))].astype(np.intp)


def cross_fit(jobs: Sequence[tuple[Procedure, Prepared, Array]]) -> list[HeldOut]:
    """For each procedure, study and folds, refit without each fold, over the workers."""
    calls = [(*job, f) for job in jobs for f in range(job[2].max() + 1)]
    results, found = iter(spread(_without, calls, "Refitting")), []
    for _, _, fold in jobs:
        rules, scores, models, choices, converged = zip(
            *(next(results) for _ in range(fold.max() + 1))
        )
        joined = _joined(scores, fold), *_joined_models(models, fold)
        found.append(HeldOut(fold, *joined, np.array(choices), rules, all(converged)))
    return found


def cross_fit_models(
    procedure: Procedure, prepared: Prepared, fold: Array
) -> tuple[Followed, Array]:
    """Each patient's outcome and (n, k) means, from the other folds' nuisance models."""
    calls = [(procedure, prepared, fold == f) for f in range(fold.max() + 1)]
    return _joined_models(spread(_models_without, calls, "Refitting"), fold)


def _without(
    procedure: Procedure, prepared: Prepared, fold: Array, number: int
) -> tuple[Rule, Array, tuple[Followed, Array], Array, bool]:
    held = fold == number
    tuned, nuisance, _ = procedure.fit(prepared.take(np.flatnonzero(~held)))
    scores = tuned.rule.scores(prepared.study.x)
    choice = recommend(scores, prepared.allowed).astype(np.int8)
    models = nuisance.applied(prepared.study.take(held))
    return tuned.rule, scores[held], models, choice, tuned.converged


def _models_without(
    procedure: Procedure, prepared: Prepared, held: Array
) -> tuple[Followed, Array]:
    return procedure.nuisance(prepared.take(~held)).applied(prepared.study.take(held))


def _joined(parts: Sequence[Array], fold: Array) -> Array:
    """The folds' rows, back in their places."""
    return np.concatenate(parts)[np.argsort(np.argsort(fold, kind="stable"))]


def _joined_models(parts: Sequence[tuple[Followed, Array]], fold: Array) -> tuple[Followed, Array]:
    y, weight, mean = zip(*((one.y, one.weight, mean) for one, mean in parts))
    return Followed(_joined(y, fold), _joined(weight, fold)), _joined(mean, fold)
