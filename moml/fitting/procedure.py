"""The one fitting procedure. Every out-of-sample figure reruns it on fewer rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.folds import deal
from ..intake.study import Study
from ..learners import angle, blend, fbsvm, owl
from ..learners.options import Options
from ..learners.rules import reordered
from ..learners.task import Task, TunedRule
from ..nuisance import dropout, outcome
from ..nuisance.dropout import Followed
from ..nuisance.outcome import OutcomeModel
from ..optimise.losses import Hinge
from . import refine, rewards
from .calibration import Calibration, calibrate
from .prepared import Prepared

ONE_SPLIT = 50_000  # with more rows than this, one held-out fold is enough to tune on


class Fitted(NamedTuple):
    learned: TunedRule
    outcome: OutcomeModel | None  # None where the rule did not need one
    blend: Calibration | None


@dataclass(frozen=True)
class Procedure:
    options: Options
    validation: Prepared | None = None

    def fit(self, prepared: Prepared) -> Fitted:
        options, study = self.options, prepared.study
        followed, fold = (
            dropout.follow(study, options.reward != "raw"),
            inner_folds(study, options.cv),
        )
        if options.reward == "raw":
            return Fitted(self._learn(prepared, followed, None, None, fold)[0], None, None)
        model, mean = outcome.fit(study, followed, fold)
        plain = followed, mean
        refinable = not model.logistic and options.method != "qlearning"
        if refinable and (calmer := refine.tamed(study, followed, mean, prepared.inverse)):
            mean = outcome.fit(study, calmer, fold)[1]
            followed = refine.tamed(study, followed, mean, prepared.inverse) or calmer
        learned, margins = self._learn(prepared, followed, model, mean, fold)
        all_held_out = options.tuned and not self.validation and study.n <= ONE_SPLIT
        if margins is None or model.logistic or not all_held_out:
            return Fitted(learned, model, None)
        if refinable and options.kernel == "auto":
            sharper = refine.sharpened(study, followed, mean, margins, options.sign, fold)
            if sharper is not None:
                learned, margins = self._learn(prepared, followed, model, sharper, fold)
        assert margins is not None
        return Fitted(learned, model, calibrate(study, *plain, margins))

    def _learn(
        self,
        prepared: Prepared,
        followed: Followed,
        model: OutcomeModel | None,
        mean: Array | None,
        fold: Array,
    ) -> tuple[TunedRule, Array | None]:
        """The rule for these outcomes and means, and its held-out margins if it has any."""
        options, study = self.options, prepared.study
        task = rewards.task(prepared, followed, mean, options)
        if (other := self.validation) is not None:
            mean = None if model is None else model.mean(other.study.z)
            held = rewards.task(
                other, dropout.follow(other.study, model is not None), mean, options
            )
            task = rewards.with_validation(task, held)
        elif options.tuned:
            task = replace(task, fold=fold if study.n <= ONE_SPLIT else np.where(fold, -1, 0))
        if model is not None:
            task = rewards.normalised(task)
        # Arms are numbered as they appear, so that even rounding is independent of their names.
        order = pd.unique(np.r_[study.arm, np.arange(study.k)])
        order = np.arange(study.k) if options.penalty == "l1" else order
        learned, back = learn(task.with_arms(order), options), np.argsort(order)
        path = {lam: coef[:, back] for lam, coef in learned.path.items()}
        margins = None if learned.margins is None else learned.margins[:, back]
        return replace(
            learned, rule=reordered(learned.rule, back), path=path, margins=None
        ), margins


def inner_folds(study: Study, folds: int) -> Array:
    return deal(study.arm, study.cluster, folds)


def outcome_model(study: Study, followed: Followed, folds: int) -> tuple[OutcomeModel, Array]:
    """The outcome model alone, with its cross-fitted means."""
    return outcome.fit(study, followed, inner_folds(study, folds))


def learn(task: Task, options: Options) -> TunedRule:
    if options.method == "fbsvm":
        return fbsvm.learn(task, options)
    if options.method.startswith("owl") or Hinge() in options.losses:
        return owl.learn(task, options)
    return (blend if options.kernel == "auto" else angle).learn(task, options)
