"""The members of a result that describe its rule and answer for each patient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.conditions import in_words
from ..errors import warn
from ..fitting.policy import Need
from ..learners.rules import LinearRule
from .analysis import Analysis


@dataclass(frozen=True, repr=False, eq=False)
class Recommender:
    _analysis: Analysis

    @property
    def selected(self) -> list[str]:
        """The formula's terms that the rule's scores use. `limits` may ask about others."""
        return self._analysis.policy.selected

    def limits(self) -> pd.DataFrame:
        """A row for each `condition` under which an `arm` is not offered, with its `reason`.

        `n` counts the fitted patients who meet a condition that comes from lack of overlap.
        """
        policy = self._analysis.policy
        rows: list[tuple[Any, str, str, int | None]] = [
            (arm, f"not ({text})", "not eligible", None)
            for arm, text in policy.reader.conditions.items()
        ]
        rows += [
            (policy.arms[one.arm], in_words(one.region), f"never {one.cause}", one.patients)
            for one in policy.overlap.limits
        ]
        if (older := policy.overlap.by_columns) is not None:
            rows += [(arm, text, "never given", None) for arm, text in older.texts(policy.reader)]
        return pd.DataFrame(rows, columns=["arm", "condition", "reason", "n"]).astype(
            {"n": "Int64"}
        )

    def coef(self) -> pd.DataFrame:
        """A linear rule's coefficients, in the covariates' own units, with a column per arm.

        The rule gives the arm with the highest score among those that `limits` leaves open.
        """
        return self._analysis.coef()

    def tidy(self) -> pd.DataFrame:
        """A long table of `term`, `arm` and `estimate`; for other rules, `term` and `selected`.

        Penalised coefficients have no valid standard errors or p-values, so there are none.
        """
        if isinstance(self._analysis.policy.rule, LinearRule):
            stacked = self.coef().rename_axis(columns="arm").stack(future_stack=True)
            return stacked.rename("estimate").reset_index()
        terms = pd.Series(self._analysis.policy.reader.terms, dtype=object)
        return pd.DataFrame({"term": terms, "selected": terms.isin(self.selected)})

    def predict(self, new: Any = None, extrapolate: bool = False) -> pd.Series:
        """Each patient's recommended arm: the highest score among the eligible.

        It is missing where a covariate that it needs is missing, or no arm is eligible. So it is
        for a patient far outside the study, with a warning, unless `extrapolate` is True.
        """
        policy, patients = (
            self._analysis.policy,
            self._analysis.patients(new, "choice", extrapolate),
        )
        chosen = np.full(len(patients.index), -1)
        chosen[patients.complete] = policy.choice(patients)
        return policy.labelled(chosen, patients.index)

    def eligible(self, new: Any = None, *, extrapolate: bool = False) -> pd.DataFrame:
        """Patients by arms: not ruled out by ``eligible=`` or by lack of overlap.

        A patient who gets no recommendation is False throughout.
        """
        patients = self._analysis.patients(new, "choice", extrapolate)
        return self._analysis.policy.frame(patients, patients.allowed, False)

    def decision_function(self, new: Any = None, *, extrapolate: bool = False) -> pd.DataFrame:
        """Patients by arms: the rule's scores, which rank the arms but are not effects."""
        policy, patients = (
            self._analysis.policy,
            self._analysis.patients(new, "scores", extrapolate),
        )
        return policy.frame(patients, policy.scores(patients))

    def expected_outcome(self, new: Any = None, *, extrapolate: bool = False) -> pd.DataFrame:
        """Patients by arms, in the outcome's units, before costs.

        These are the outcome model's means, moved where they would contradict the rule. They need
        every covariate of the fit.
        """
        patients = self._analysis.patients(new, "outcomes", extrapolate)
        return self._analysis.policy.frame(patients, self._analysis.policy.expected(patients))

    def contrast(
        self, new: Any = None, reference: Any = None, *, extrapolate: bool = False
    ) -> pd.DataFrame:
        """Patients by arms: the expected outcome less that under the reference arm."""
        column = self._analysis.reference(reference)
        expected = self.expected_outcome(new, extrapolate=extrapolate)
        return expected - expected.to_numpy()[:, [column]]

    def reward_ratio(
        self, new: Any = None, reference: Any = None, *, extrapolate: bool = False
    ) -> pd.DataFrame:
        """Patients by arms: the expected outcome over that under the reference arm.

        With ``reward="raw"`` and non-negative outcomes this is the paper's Theorem 5, and with
        two arms and negative outcomes its Theorem 3, a bound. ``attrs["kind"]`` says which.
        """
        policy, column = self._analysis.policy, self._analysis.reference(reference)
        need: Need = "outcomes" if policy.ratios == "means" else "scores"
        patients = self._analysis.patients(new, need, extrapolate)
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


def analysis_of(result: Recommender) -> Analysis:
    """What stands behind a result, for the functions that users pass results to."""
    return result._analysis
