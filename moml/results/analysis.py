"""All that a report or a plot may know of a fit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from ..arguments import flag, whole
from ..data.table import as_frame
from ..errors import MomlError
from ..evaluation.diagnostics import Propensity
from ..evaluation.refits import Refits
from ..evaluation.value import Values
from ..fitting.policy import Need, Patients, Policy
from ..learners.rules import LinearRule


@dataclass(frozen=True, eq=False)
class Analysis:
    policy: Policy
    nobs: int
    fitted: Refits | None  # None after loading
    kept: dict[tuple[str, int], Values] = field(default_factory=dict)  # by estimator and repeats

    @property
    def refits(self) -> Refits:
        """The fitted rows, for whatever cannot do without them."""
        if self.fitted is None:
            raise MomlError(
                "This needs the rows that were fitted, and a saved rule does not hold them. "
                "Pass new= to a method or plot that takes it, or fit again on the original data."
            )
        return self.fitted

    @cached_property
    def propensity(self) -> Propensity:
        return Propensity(self.policy, self.refits)

    def patients(self, new: Any, need: Need = "choice", extrapolate: bool = False) -> Patients:
        """New rows or, given None, the fitted ones."""
        extrapolate = flag("extrapolate", extrapolate)
        if new is None:
            return self.refits.patients()
        return self.policy.read(as_frame(new, "new"), need, extrapolate)

    def reference(self, label: Any) -> int:
        """The number of the arm that `reference=` names; given None, the fit's."""
        reader = self.policy.reader
        return reader.reference if label is None else reader.arm_index(label, "reference")

    def repeats(self, given: Any) -> int:
        """The number of splits that `repeats=` asks for."""
        if given is not None:
            return whole("repeats", given, 1, 1000)
        return self.fitted.usual_repeats if self.fitted else next(iter(self.kept.values())).repeats

    def values(self, estimator: str = "doubly_robust", repeats: Any = None) -> Values:
        """The rule's out-of-sample values."""
        key = estimator, self.repeats(repeats)
        if key not in self.kept:
            splits = self.refits.splits(key[1])
            evidence = [self.refits.evidence(held, estimator) for held in splits]
            self.kept[key] = self.refits.values(splits, evidence, {})
        return self.kept[key]

    def coef(self) -> pd.DataFrame:
        policy = self.policy
        if not isinstance(policy.rule, LinearRule):
            raise MomlError(
                f"This rule (method={policy.options.method!r}, kernel={policy.options.kernel!r}) "
                "is not one linear score per arm, so it has no coefficients. Use `selected`, "
                "decision_function() or as_tree() instead."
            )
        index = pd.Index(["Intercept", *policy.reader.names], name="term")
        return pd.DataFrame(policy.rule.coef, index, policy.arms, copy=True)

    def tuning(self) -> pd.DataFrame:
        table, options = pd.DataFrame(self.policy.tuned.tuning), self.policy.options
        sign = options.sign if options.criterion == "value" else 1
        return table.assign(score=table.score * sign)
