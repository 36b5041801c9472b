"""The one fitting procedure. Every out-of-sample figure reruns it on fewer rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..learners import angle, blend, fbsvm, owl
from ..learners.options import Options
from ..learners.rules import reordered
from ..learners.task import Task, TunedRule, WithMargins
from ..nuisance.models import Learners, Nuisance
from ..nuisance.protocols import Followed
from ..optimise.losses import Hinge
from . import refine, rewards
from .prepared import Prepared

ONE_SPLIT = 50_000  # with more rows than this, one held-out fold is enough to tune on


class Fitted(NamedTuple):
    tuned: TunedRule
    nuisance: Nuisance
    margins: Array | None  # (n, k) the rule's scores in the tuning folds, if every row has them


@dataclass(frozen=True)
class Procedure:
    options: Options
    learners: Learners = Learners()
    validation: Prepared | None = None

    def nuisance(self, prepared: Prepared) -> Nuisance:
        return Nuisance(prepared.study, self.learners, self.options.cv)

    def fit(self, prepared: Prepared) -> Fitted:
        options, study, nuisance = self.options, prepared.study, self.nuisance(prepared)
        if options.reward == "raw":
            return self._learn(prepared, nuisance, nuisance.weighted, None)._replace(margins=None)
        followed, mean, fold = nuisance.followed, nuisance.mean, nuisance.fold
        refinable = not nuisance.logistic and options.method != "qlearning"
        if refinable and (calmer := refine.tamed(study, followed, mean, prepared.inverse)):
            mean = self.learners.outcome(study, calmer, fold)[1]
            followed = refine.tamed(study, followed, mean, prepared.inverse) or calmer
        fitted = self._learn(prepared, nuisance, followed, mean)
        if fitted.margins is not None and refinable and options.kernel == "auto":
            sharper = refine.sharpened(study, followed, mean, fitted.margins, options.sign, fold)
            if sharper is not None:
                fitted = self._learn(prepared, nuisance, followed, sharper)
        return fitted

    def _learn(
        self, prepared: Prepared, nuisance: Nuisance, followed: Followed, mean: Array | None
    ) -> Fitted:
        """The rule for these outcomes and means. Raw rewards have no means."""
        options, study, fold = self.options, prepared.study, nuisance.fold
        task = rewards.task(prepared, followed, mean, options)
        if (other := self.validation) is not None:
            own = self.nuisance(other)
            means = None if mean is None else nuisance.outcome.mean(other.study.z)
            held = rewards.task(
                other, own.weighted if mean is None else own.followed, means, options
            )
            task = rewards.with_validation(task, held)
        elif options.tuned:
            task = replace(task, fold=fold if study.n <= ONE_SPLIT else np.where(fold, -1, 0))
        if mean is not None:
            task = rewards.normalised(task)
        # Arms are numbered as they appear, so that even rounding is independent of their names.
        order = pd.unique(np.r_[study.arm, np.arange(study.k)])
        order = np.arange(study.k) if options.penalty == "l1" else order
        tuned, back = learn(task.with_arms(order), options), np.argsort(order)
        path = {lam: coef[:, back] for lam, coef in tuned.path.items()}
        rule, margins = reordered(tuned.rule, back), None
        if isinstance(tuned, WithMargins) and task.fold.min() >= 0:
            margins = tuned.margins[:, back]
        tuned = TunedRule(rule, tuned.tuning, tuned.converged, tuned.at_edge, path)
        return Fitted(tuned, nuisance, margins)


def learn(task: Task, options: Options) -> TunedRule:
    if options.method == "fbsvm":
        return fbsvm.learn(task, options)
    if options.method.startswith("owl") or Hinge() in options.losses:
        return owl.learn(task, options)
    return (blend if options.kernel == "auto" else angle).learn(task, options)
