"""Rerunning the procedure without the patients that it is then scored on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..fitting.prepared import Prepared
from ..fitting.procedure import Procedure, outcome_model
from ..learners.task import Rule, recommend
from ..nuisance import dropout
from ..nuisance.outcome import within_reach
from ..parallel import spread


@dataclass(frozen=True)
class HeldOut:
    """One split of a prepared study into folds, with what each patient got from the other folds."""

    fold: Array  # (n,)
    scores: Array  # (n, k) the rule's
    mean: Array  # (n, k) the outcome model's
    choices: Array  # (folds, n) every fold's rule, applied to every patient
    rules: tuple[Rule, ...]
    converged: bool

    @property
    def choice(self) -> Array:
        """Each patient's out-of-sample recommendation."""
        return self.choices[self.fold, np.arange(len(self.fold))].astype(np.intp)


def cross_fit(jobs: Sequence[tuple[Procedure, Prepared, Array]]) -> list[HeldOut]:
    """For each procedure, prepared and folds, refit without each fold, over the workers."""
    calls = [(*job, f) for job in jobs for f in range(job[2].max() + 1)]
    results, found = iter(spread(_without, calls, "Refitting")), []
    for _, prepared, fold in jobs:
        rules, scores, means, choices, converged = zip(
            *(next(results) for _ in range(fold.max() + 1))
        )
        back = np.argsort(np.argsort(fold, kind="stable"))
        score, mean = np.concatenate(scores)[back], np.concatenate(means)[back]
        assert len(score) == prepared.study.n
        found.append(HeldOut(fold, score, mean, np.array(choices), rules, all(converged)))
    return found


def _without(
    procedure: Procedure, prepared: Prepared, fold: Array, number: int
) -> tuple[Rule, Array, Array, Array, bool]:
    held = fold == number
    training = prepared.take(np.flatnonzero(~held))
    learned, model, _ = procedure.fit(training)
    study = training.study
    if model is None:
        model = outcome_model(study, dropout.follow(study), procedure.options.cv)[0]
    mean = model.mean(prepared.study.z[held])
    if study.event is None:
        mean = within_reach(mean, study.y[dropout.known(study)])
    scores = learned.rule.scores(prepared.study.x)
    choice = recommend(scores, prepared.allowed).astype(np.int8)
    return learned.rule, scores[held], mean, choice, learned.converged
