"""The numerical members of a result: recommendations, expected outcomes and values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arguments import choice, flag, share, whole
from ..arrays import Array
from ..data.table import as_frame
from ..errors import MomlError, warn
from ..evaluation import concerns
from ..evaluation.diagnostics import Propensity
from ..evaluation.refits import Refits
from ..evaluation.value import ESTIMATORS, Evidence, Values, evaluate
from ..fitting.policy import Patients, Policy
from ..fitting.prepared import Prepared, prepare
from ..fitting.procedure import outcome_model
from ..formula.scope import caller_scope
from ..learners.rules import LinearRule
from ..learners.task import recommend
from ..nuisance import dropout
from ..parallel import working


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    _policy: Policy
    _nobs: int
    _fitted: Refits | None  # None after loading
    _values: dict[str, Values]  # by estimator, kept once computed

    @property
    def _training(self) -> Refits:
        if self._fitted is None:
            raise MomlError(
                "This needs the rows that were fitted, and a saved rule does not hold them. "
                "Pass new= to a method or plot that takes it, or fit again on the original data."
            )
        return self._fitted

    def _patients(self, new: Any, outcomes: bool = False, choose: bool = True) -> Patients:
        if new is not None:
            return self._policy.read(as_frame(new, "new"), outcomes, choose)
        frame, prepared = self._training.frame, self._training.prepared
        z, eligible = prepared.restore(prepared.study.z), prepared.restore(prepared.study.eligible)
        return Patients(frame.index, np.ones(len(z), dtype=bool), z, eligible)

    def _reference(self, reference: Any) -> int:
        reader = self._policy.reader
        return reader.reference if reference is None else reader.arm_index(reference, "reference")

    @property
    def nobs(self) -> int:
        """The number of patients used."""
        return self._nobs

    @property
    def converged(self) -> bool:
        """Whether the optimisers reached their tolerance."""
        return self._policy.learned.converged

    @property
    def selected(self) -> list[str]:
        """The formula's terms that the rule uses."""
        reader = self._policy.reader
        groups = np.asarray(reader.groups, dtype=int)
        return [
            reader.terms[g] for g in np.unique(groups[self._policy.learned.rule.uses(len(groups))])
        ]

    @property
    def tuning(self) -> pd.DataFrame:
        """A row per candidate tried, with its held-out `score` and whether it was `chosen`.

        The score is a loss (lower is better) or, with ``criterion="value"``, the value net of
        cost on the outcome's scale. With ``kernel="auto"``, `weight` is the share in the blend.
        """
        table, options = pd.DataFrame(self._policy.learned.tuning), self._policy.options
        return table.assign(
            score=table.score * (options.sign if options.criterion == "value" else 1)
        )

    @cached_property
    def propensity(self) -> Propensity:
        """The propensities: `.probabilities`, `.diagnostics()`, `.balance()` and `.model`."""
        return Propensity(self._policy, self._training)

    def predict(self, new: Any = None) -> pd.Series:
        """Each patient's recommended arm: the highest score among the eligible.

        It is missing where a covariate that it needs is missing, or no arm is eligible.
        """
        patients = self._patients(new)
        chosen = np.full(len(patients.index), -1)
        chosen[patients.complete] = self._policy.choice(patients)
        return self._policy.labelled(chosen, patients.index)

    def eligible(self, new: Any = None) -> pd.DataFrame:
        """Patients by arms: not ruled out by ``eligible=`` or by lack of overlap.

        A patient whose eligibility cannot be judged, for a missing value, is False throughout.
        """
        patients = self._patients(new)
        return self._policy.frame(patients, self._policy.allowed(patients), False)

    def decision_function(self, new: Any = None) -> pd.DataFrame:
        """Patients by arms: the rule's scores, which rank the arms but are not effects."""
        patients = self._patients(new, choose=False)
        return self._policy.frame(patients, self._policy.scores(patients))

    def coef(self) -> pd.DataFrame:
        """A linear rule's coefficients, in the covariates' own units, with a column per arm."""
        policy = self._policy
        if not isinstance(rule := policy.learned.rule, LinearRule):
            raise MomlError(
                f"This rule (method={policy.options.method!r}, kernel={policy.options.kernel!r}) "
                "is not one linear score per arm, so it has no coefficients. Use `selected`, "
                "decision_function() or as_tree() instead."
            )
        index = pd.Index(["Intercept", *policy.reader.names], name="term")
        return pd.DataFrame(rule.coef, index, policy.arms, copy=True)

    def tidy(self) -> pd.DataFrame:
        """A long table of `term`, `arm` and `estimate`; for other rules, `term` and `selected`.

        Penalised coefficients have no valid standard errors or p-values, so there are none.
        """
        if isinstance(self._policy.learned.rule, LinearRule):
            stacked = self.coef().rename_axis(columns="arm").stack(future_stack=True)
            return stacked.rename("estimate").reset_index()
        terms = pd.Series(self._policy.reader.terms, dtype=object)
        return pd.DataFrame({"term": terms, "selected": terms.isin(self.selected)})

    def expected_outcome(self, new: Any = None) -> pd.DataFrame:
        """Patients by arms, in the outcome's units, before costs.

        These are the outcome model's means, pooled where they would contradict the rule.
        """
        patients = self._patients(new, outcomes=True)
        return self._policy.frame(patients, self._policy.expected(patients))

    def contrast(self, new: Any = None, reference: Any = None) -> pd.DataFrame:
        """Patients by arms: the expected outcome less that under the reference arm."""
        column, expected = self._reference(reference), self.expected_outcome(new)
        return expected - expected.to_numpy()[:, [column]]

    def reward_ratio(self, new: Any = None, reference: Any = None) -> pd.DataFrame:
        """Patients by arms: the expected outcome over that under the reference arm.

        With ``reward="raw"`` and non-negative outcomes this is the paper's Theorem 5, and with
        two arms and negative outcomes its Theorem 3, a bound. ``attrs["kind"]`` says which.
        """
        policy, column = self._policy, self._reference(reference)
        patients = self._patients(new, *[policy.ratios == "means"] * 2)
        ratios = policy.reward_ratios(patients, column)
        if policy.ratios == "bound":
            warn(
                "Some raw rewards are negative, so these are bounds (Theorem 3), not ratios: a "
                "true ratio of positive means is at least this far from 1. See contrast()."
            )
        elif undefined := np.isnan(ratios).any(axis=1).sum():
            cause = {
                "means": "an expected outcome is not positive",
                "theorem": "both scores are in the linear part of the loss, which leaves the "
                "ratio undetermined (loss='logistic' has no such part)",
            }[policy.ratios]
            warn(f"Ratios are NaN for {undefined} patients, where {cause}. Use contrast().")
        table = policy.frame(patients, ratios)
        table.attrs["kind"] = policy.ratios
        return table

    @property
    def held_out(self) -> pd.DataFrame:
        """Per patient: the `fold`, the arm `received` and the arm `recommended` out of sample.

        Each arm has that fit's `score` and the doubly robust estimate of its `outcome`.
        """
        training, policy = self._training, self._policy
        held, restore, index = training.splits()[0], training.prepared.restore, training.frame.index
        columns = {
            "fold": restore(held.fold),
            "received": policy.labelled(restore(training.prepared.study.arm), index).array,
            "recommended": policy.labelled(restore(held.choice), index).array,
        }
        for name, values in (("score", held.scores), ("outcome", training.evidence(held).scores)):
            columns |= {
                f"{name} {arm}": v for arm, v in zip(policy.reader.labels, restore(values).T)
            }
        return pd.DataFrame(columns, index)

    def value(
        self,
        new: Any = None,
        estimator: str = "doubly_robust",
        level: float = 0.95,
        *,
        propensity: Any = None,
        against: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        maximize: bool | None = None,
        repeats: int = 1,
    ) -> pd.DataFrame:
        """The mean outcome, net of cost, under the rule, as observed and on each single arm.

        Parameters
        ----------
        new : DataFrame, optional
            An external study, with arms and outcomes. Without it the whole procedure is refitted
            in folds, so that each patient is scored by a rule that never saw them.
        estimator : {"doubly_robust", "ipw"}
            "ipw" is the paper's normalised value function.
        level : float
            The coverage of the intervals.
        propensity : optional
            How the arms of `new` were given, in any form that `moml` takes. By default, as fitted.
        against : dict, optional
            Further rows: a name to a Series of arms, matched to the patients by index.
        outcome : str, optional
            Score the same recommendations on this left-hand side, such as a harm, without costs.
        maximize : bool, optional
            Whether more of `outcome` is better, which signs its gains. By default, as fitted.
        repeats : int
            Average over this many splits into folds.

        Returns
        -------
        DataFrame
            Rows `rule`, `observed` and `all <arm>`. `gain` is the rule's paired advantage over
            the row, positive when the rule is better.
        """
        estimator, repeats = (
            choice("estimator", estimator, ESTIMATORS),
            whole("repeats", repeats, 1, 1000),
        )
        level = share("level", level)
        if isinstance(new, float):
            raise MomlError(f"The first argument is a new study. Did you mean level={new}?")
        if new is None and propensity is not None:
            raise MomlError("propensity= describes a new study. Pass `new` too, or leave it out.")
        if new is not None and repeats > 1:
            raise MomlError("A new study is not split into folds, so leave repeats= out.")
        if outcome is None and maximize is not None:
            raise MomlError("maximize= goes with outcome=. The fitted outcome keeps its direction.")
        sign = (
            self._policy.options.sign if maximize is None else 2.0 * flag("maximize", maximize) - 1
        )
        scope = caller_scope(1)
        if new is not None:
            with working(None, False):
                values = self._external(new, estimator, propensity, against, outcome, sign, scope)
        elif against is None and outcome is None and repeats == 1:
            values = self._default_values(estimator)
        else:
            training, evidence = self._training, None
            rivals = self._rivals(against, training.frame, training.prepared)
            if outcome is not None:
                y, event, endpoint = self._policy.reader.response(training.frame, outcome, scope)
                rows = training.prepared.position
                event = None if event is None else event[rows]
                study = replace(training.prepared.study, y=y[rows], event=event, endpoint=endpoint)
                with training.working():
                    evidence = self._other_outcome(replace(training.prepared, study=study), sign)
            values = training.values(estimator, rivals, repeats, evidence)
        return values.table(level)

    def _default_values(self, estimator: str = "doubly_robust") -> Values:
        if estimator not in self._values:
            self._values[estimator] = self._training.values(estimator, {})
        return self._values[estimator]

    def _other_outcome(self, prepared: Prepared, sign: float) -> Evidence:
        study = replace(prepared.study, cost=np.zeros(prepared.study.k))
        followed = dropout.follow(study)
        mean = outcome_model(study, followed, self._policy.options.cv)[1]
        return Evidence(replace(prepared, study=study), followed, mean, sign)

    def _external(
        self,
        new: Any,
        estimator: str,
        propensity: Any,
        against: Mapping[str, Any] | None,
        outcome: str | None,
        sign: float,
        scope: Mapping[str, Any],
    ) -> Values:
        policy = self._policy
        intake = policy.reader.read(new, propensity=propensity, outcome=outcome, scope=scope)
        if intake.account.dropped:
            warn(
                f"{intake.account.dropped} of {intake.account.given} new patients lack a covariate "
                f"({', '.join(intake.account.missing_by_column)}). The values describe the rest."
            )
        prepared = prepare(
            intake.study, policy.options.random_state, policy.max_weight, policy.overlap
        )[0]
        study = prepared.study
        for concern in (
            *concerns.contradicted(prepared),
            *concerns.reused(self._fitted, intake.frame, "`new`"),
        ):
            warn(concern)
        if outcome is None:
            mean = policy.outcome.mean(study.z[:, : len(policy.reader.z_names)])
            evidence = Evidence(prepared, dropout.follow(study), mean, sign)
        else:
            evidence = self._other_outcome(prepared, sign)
        chosen = recommend(policy.learned.rule.scores(study.x), prepared.allowed)
        return evaluate(evidence, chosen, estimator, self._rivals(against, intake.frame, prepared))

    def _rivals(self, against: Any, frame: pd.DataFrame, prepared: Prepared) -> dict[str, Array]:
        """The arm numbers, in the prepared study's order, of each further row of `value`."""
        if against is None:
            return {}
        if not isinstance(against, Mapping):
            raise MomlError("against= takes names and arms, as in {'guideline': series}.")
        reader, rivals = self._policy.reader, {}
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

    def glance(self) -> pd.DataFrame:
        """One row: the settings, the rule's value, and its gain over the best single arm."""
        policy, values = self._policy, self._default_values()
        table, best, options = (
            values.table(0.95),
            values.best_arm(policy.options.sign),
            policy.options,
        )
        row = {
            "nobs": self.nobs,
            "arms": len(policy.reader.labels),
            "method": options.method,
            "kernel": " + ".join(dict.fromkeys(row["kernel"] for row in policy.learned.chosen)),
            "loss": policy.learned.chosen[0]["loss"],
            "penalty": "by candidate" if options.kernel == "auto" else options.penalty,
            "lam": policy.learned.chosen[0]["lam"] if len(policy.learned.chosen) == 1 else np.nan,
            "selected": len(self.selected),
            "converged": self.converged,
            "value": table.estimate.iloc[0],
            "se": table.se.iloc[0],
            "best_arm": policy.reader.labels[best],
            "gain": table.gain.iloc[2 + best],
            "gain_se": table.gain_se.iloc[2 + best],
            "p_value": values.arm_p_values().max(),
        }
        return pd.DataFrame([row])
