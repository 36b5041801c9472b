"""The table of `Result.value`: on the fitted rows or a new study, with any rivals and outcome."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import choice, flag, share
from ..arrays import Array
from ..data.table import Table
from ..errors import MomlError, warn
from ..evaluation.crossfit import cross_fit_models
from ..evaluation.evidence import ESTIMATORS, Evidence
from ..evaluation.learning import Recommended
from ..evaluation.value import Values, evaluate
from ..fitting.prepared import Prepared, prepare, split, with_outcome
from ..fitting.procedure import Procedure
from ..formula.scope import Scope
from ..intake import check_not_fitted
from ..intake.reader import NEW, Intake
from ..learners.task import recommend
from ..parallel import working
from .analysis import Analysis


@dataclass(frozen=True)
class Valuing:
    """The arguments of one call of `Result.value`."""

    analysis: Analysis
    estimator: str = "doubly_robust"
    against: Any = None
    outcome: str | None = None
    maximize: bool | None = None
    scope: Scope | None = None

    def table(
        self, new: Any, level: float, propensity: Any, repeats: Any, extrapolate: bool = False
    ) -> pd.DataFrame:
        choice("estimator", self.estimator, ESTIMATORS)
        level = share("level", level)
        if isinstance(new, float):
            raise MomlError(f"The first argument is a new study. Did you mean level={new}?")
        if new is None and propensity is not None:
            raise MomlError("propensity= describes a new study. Pass `new` too, or leave it out.")
        if new is not None and repeats not in (None, 1):
            raise MomlError("A new study is not split into folds, so leave repeats= out.")
        if self.outcome is None and self.maximize is not None:
            raise MomlError("maximize= goes with outcome=. The fitted outcome keeps its direction.")
        if new is None:
            return self._held_out(self.analysis.repeats(repeats)).table(level)
        with working(None, False):
            return self._external(new, propensity, flag("extrapolate", extrapolate)).table(level)

    @property
    def _sign(self) -> float:
        if self.maximize is None:
            return self.analysis.policy.options.sign
        return 2.0 * flag("maximize", self.maximize) - 1

    def _held_out(self, repeats: int) -> Values:
        if self.against is None and self.outcome is None:
            return self.analysis.values(self.estimator, repeats)
        refits, reader = self.analysis.refits, self.analysis.policy.reader
        prepared, rivals = refits.prepared, self._rivals(refits.frame, refits.prepared)
        if self.outcome is None:
            evidence = [refits.evidence(held, self.estimator) for held in refits.splits(repeats)]
        else:
            y, event, endpoint = reader.response(refits.frame, self.outcome, self.scope)
            event = None if event is None else event[prepared.position]
            study = replace(prepared.study, y=y[prepared.position], event=event, endpoint=endpoint)
            other = with_outcome(prepared, study, reader, refits.frame)
            with refits.working():
                evidence = [
                    self._other_outcome(refits.procedure, other, held.fold)
                    for held in refits.splits(repeats)
                ]
        return refits.values(refits.splits(repeats), evidence, rivals)

    def _other_outcome(self, procedure: Procedure, prepared: Prepared, fold: Array) -> Evidence:
        """Without costs, and with nuisance models of its own."""
        study = replace(prepared.study, cost=np.zeros(prepared.study.k))
        prepared = replace(prepared, study=study)
        if self.estimator == "ipw":
            scored = procedure.nuisance(prepared).weighted, np.zeros((study.n, study.k))
        else:
            scored = cross_fit_models(procedure, prepared, fold)
        return Evidence(prepared, *scored, self._sign, self.estimator)

    def _external(self, new: Any, propensity: Any, extrapolate: bool) -> Values:
        policy, fitted = self.analysis.policy, self.analysis.fitted
        taken = self._read(new, propensity, extrapolate)
        procedure = fitted.procedure if fitted else Procedure(policy.options)
        seed, learner = policy.options.random_state, procedure.learners.propensity
        prepared = prepare(taken, seed, policy.max_weight, learner, policy.overlap)[0]
        study = prepared.study
        if self.outcome is None:
            own = procedure.nuisance(prepared)
            followed = own.weighted if self.estimator == "ipw" else own.followed
            mean = policy.outcome.mean(study.z[:, : len(policy.reader.z_names)])
            evidence = Evidence(prepared, followed, mean, self._sign, self.estimator)
        else:
            evidence = self._other_outcome(procedure, prepared, split(study, policy.options.cv))
        chosen = Recommended.fixed(recommend(policy.rule.scores(study.x), prepared.allowed))
        return evaluate(evidence, chosen, self._rivals(taken.frame, prepared))

    def _read(self, new: Any, propensity: Any, extrapolate: bool) -> Intake:
        """The patients of a new study to whom the rule gives an arm."""
        policy, fitted = self.analysis.policy, self.analysis.fitted
        settings = {"propensity": propensity, "outcome": self.outcome, "scope": self.scope}
        taken = policy.reader.read(new, **settings)
        check_not_fitted(policy.reader, fitted and fitted.frame, taken.frame, "`new`")
        if taken.account.dropped:
            warn(
                f"{taken.account.dropped} of {taken.account.given} new patients lack a covariate "
                f"({', '.join(taken.account.missing_by_column)}). The values describe the rest."
            )
        away = policy.turned_away(Table(taken.frame, NEW), policy.reader.variables, extrapolate)
        if away.mean() > 0.5:
            raise MomlError(
                f"{away.sum():,} of the {len(away):,} new patients are far outside the study, in "
                "the column that the warning names. Check its units, or pass extrapolate=True."
            )
        return policy.reader.read(taken.frame[~away], **settings) if away.any() else taken

    def _rivals(self, frame: pd.DataFrame, prepared: Prepared) -> dict[str, Array]:
        """The arm numbers, in the prepared study's order, of each further row of `value`."""
        if (against := self.against) is None:
            return {}
        if not isinstance(against, Mapping):
            raise MomlError("against= takes names and arms, as in {'guideline': series}.")
        reader, rivals = self.analysis.policy.reader, {}
        for name, series in against.items():
            argument = f"against[{name!r}]"
            if name in ("rule", "observed", *(f"all {label}" for label in reader.labels)):
                raise MomlError(f"{argument} has the name of a row of value(). Give it another.")
            codes, labels = pd.factorize(reader.align(series, frame.index, argument))
            if (codes < 0).any():
                raise MomlError(
                    f"{argument} has no arm for {(codes < 0).sum()} patients. Fill them in."
                )
            arms = np.array([reader.arm_index(label, argument) for label in labels])[codes]
            rivals[name] = arms = arms[prepared.position]
            if barred := (~prepared.study.eligible[np.arange(len(arms)), arms]).sum():
                warn(f"{argument} gives {barred} patients an arm that eligible= rules out.")
        return rivals
