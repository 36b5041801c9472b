"""What a fit remembers of its formulas, and the reading of further patients with it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.table import Table
from ..errors import MomlError
from ..formula.encoding import Encoding, design
from ..formula.expression import Measure
from ..formula.functions import FUNCTIONS
from ..formula.plan import Plan
from ..formula.scope import Scope
from ..outcomes.endpoint import Endpoint
from ..outcomes.left import Outcome, bind_outcome, left_side
from ..outcomes.survival import TimeToEvent
from . import assignment
from .arms import arm_codes, arm_index, check_every_arm, cluster_codes, positions
from .covariates import check_roles, join, one_sided
from .rows import Account, sampling_weights, select, without_empty_rows
from .study import Study

NEW = "the new data"


@dataclass(frozen=True)
class Assignment:
    """How arms were assigned. Each kind uses at most one of the other fields."""

    kind: str  # "estimated", "shares", "known", "column" or "table"
    columns: tuple[int, ...] = ()  # of z, when estimated
    probabilities: Array | None = None  # (k,), when known
    column: str | None = None

    @classmethod
    def of(cls, propensity: Any, table: Table, labels: tuple[Any, ...]) -> "Assignment":
        """The argument's kind, and what it gives. A formula's columns are added later."""
        kind = assignment.kind_of(propensity, table, labels)
        if kind == "known":
            return cls(kind, probabilities=assignment.from_dict(propensity, labels))
        return cls(kind, column=table.name(propensity, "propensity") if kind == "column" else None)

    @classmethod
    def on(cls, columns: tuple[int, ...]) -> "Assignment":
        """To be estimated from these columns of z."""
        return cls("estimated" if columns else "shares", columns)


@dataclass(frozen=True)
class Reader:
    """All that is needed to read new patients. It holds no patient's data."""

    formula: str
    treatment: str
    labels: tuple[Any, ...]
    reference: int
    left: Outcome
    encodings: tuple[Encoding, ...]  # the rule's, then those that add columns to z
    adjust_terms: tuple[str, ...]
    dropout: Encoding | None
    assignment: Assignment
    eligibility: dict[int, Measure]  # by arm number
    cost: Array
    weights: str | None
    cluster: str | None
    missing: str

    @property
    def outcome(self) -> str:
        return self.left.text

    @property
    def endpoint(self) -> Endpoint:
        return self.left.endpoint

    @property
    def names(self) -> tuple[str, ...]:
        return self.encodings[0].names

    @property
    def terms(self) -> tuple[str, ...]:
        return self.encodings[0].terms

    @property
    def groups(self) -> Array:
        return self.encodings[0].groups

    @property
    def variables(self) -> tuple[str, ...]:
        return self.encodings[0].variables

    @cached_property
    def z_names(self) -> tuple[str, ...]:
        return tuple(name for encoding in self.encodings for name in encoding.names)

    @cached_property
    def z_terms(self) -> tuple[str, ...]:
        return tuple(column.term for encoding in self.encodings for column in encoding.columns)

    @property
    def propensity_kind(self) -> str:
        return self.assignment.kind

    @property
    def conditions(self) -> dict[Any, str]:
        return {self.labels[j]: one.expression.text for j, one in self.eligibility.items()}

    def arm_index(self, label: Any, argument: str) -> int:
        """The number of the arm that an argument names."""
        return arm_index(self.labels, label, argument)

    def x(self, frame: Any) -> Array:
        """The rule's design, with a row of NaN where a needed value is missing."""
        return self.encodings[0].transform(frame)

    def z(self, frame: Any) -> Array:
        """The outcome model's design, with a row of NaN where a needed value is missing."""
        return design(self.encodings, Table(frame, NEW))

    def eligible(self, frame: Any) -> tuple[Array, Array]:
        """The arms known to be allowed (n, k), and the rows where a gap leaves one unknown (n,)."""
        return self._eligible(Table(frame, NEW))

    def _eligible(self, table: Table) -> tuple[Array, Array]:
        allowed = np.ones((table.n, len(self.labels)), dtype=bool)
        unknown = np.zeros(table.n, dtype=bool)
        for j, condition in self.eligibility.items():
            holds = condition.read(table)
            allowed[:, j] = holds == 1
            unknown |= np.isnan(holds)
            if (bad := (holds != 0) & (holds != 1) & ~np.isnan(holds)).any():
                raise MomlError(
                    f"eligible= for arm {self.labels[j]!r} is {condition.expression.text}, which "
                    f"is {holds[bad][0]:g} in {table.where(bad)}. Give a condition, as in 'x > 30'."
                )
        return allowed, unknown

    def response(
        self, frame: Any, outcome: Any, scope: Scope | None = None
    ) -> tuple[Array, Array | None, Endpoint]:
        """Another left side on the given rows: y, event, and its kind."""
        table = Table(frame)
        left = self._bind(outcome, table, scope)
        y, event = left.read(table)
        left.check_arms(y, arm_codes(table, self.treatment, self.labels), self.labels)
        return y, event, left.endpoint

    def _bind(self, outcome: Any, table: Table, scope: Scope | None) -> Outcome:
        if not left_side(outcome, table).calls("Surv"):
            return bind_outcome(outcome, table, scope, None, None)
        if not isinstance(self.endpoint, TimeToEvent):
            raise MomlError(
                f"outcome={outcome!r} needs a horizon, and the fit has none. Use a number or a "
                "condition as the outcome, or fit a time to event."
            )
        return bind_outcome(outcome, table, scope, self.endpoint.horizon, self.endpoint.kind)

    def align(self, series: Any, index: pd.Index, argument: str) -> Array:
        """The values of a Series for the patients of `index`, matched by label."""
        if not isinstance(series, pd.Series):
            raise MomlError(
                f"{argument} must be a pandas Series with the index of the data, so that it can "
                f"be matched to the patients; it is a {type(series).__name__}."
            )
        return series.to_numpy()[positions(series.index, index, argument)]

    def unsavable(self) -> str | None:
        """Why the formulas cannot be saved, or None if they can."""
        measures = (*self.left.measures, *self.eligibility.values())
        factors = [factor for encoding in self._designs for factor in encoding.factors]
        for expression in [m.expression for m in measures] + [f.expression for f in factors]:
            if expression.functions:
                name = next(iter(expression.functions))
                ours = name.rpartition(".")[2]
                remedy = f"Write {ours}() instead, or compute" if ours in FUNCTIONS else "Compute"
                return (
                    f"{expression.text} calls {name}, which is not part of the formula language, "
                    f"and a saved rule holds no code. {remedy} it as a column, and fit again."
                )
        return None

    @property
    def _designs(self) -> tuple[Encoding, ...]:
        return self.encodings if self.dropout is None else (*self.encodings, self.dropout)

    def read(
        self,
        data: Any,
        *,
        propensity: Any = None,
        outcome: Any = None,
        scope: Scope | None = None,
        name: str = NEW,
    ) -> "Intake":
        """An external validation set, in the training encoding. Messages call it `name`.

        A new propensity formula may add columns to z, after the fitted ones.
        """
        whole = Table(data, name)
        table = without_empty_rows(whole, whole.name(self.treatment, "treatment"), "treatment")
        check_every_arm(table, self.treatment, self.labels)
        reader = self if outcome is None else replace(self, left=self._bind(outcome, table, scope))
        plans: list[Plan] = []
        if propensity is not None:
            reader = replace(reader, assignment=Assignment.of(propensity, table, self.labels))
            if reader.propensity_kind == "estimated":
                taken = {self.treatment, self.weights, self.cluster, self.assignment.column}
                taken |= {*self.left.variables, *reader.left.variables}
                plans = [one_sided(propensity, table, scope, "propensity", taken)]
                check_roles({"propensity=": plans[0]}, self.treatment, reader.left)
        elif self.propensity_kind == "table":
            remedy = (
                "Put the probability of the arm received in a column of both frames, and give "
                "that column's name as propensity=."
                if name == "validation="
                else "Give propensity= for them."
            )
            raise MomlError(
                "The fit took its propensities from a table, which does not cover the patients "
                f"in {name}. {remedy}"
            )
        designs: list[Plan | Encoding] = [*self._designs, *plans]
        conditions = self.eligibility.values()
        used, account = select(table, whole.n, designs, self.missing, conditions, self.weights)
        if plans:
            joined = join(plans, used, self.missing == "impute", self.encodings)
            how = Assignment.on(joined.places[0])
            reader, z = replace(reader, encodings=joined.encodings, assignment=how), joined.matrix
        else:
            z = design(self.encodings, used)
        study = reader.study(whole, used, z, propensity)
        return Intake(study, reader, used.frame.copy() if used is whole else used.frame, account)

    def study(self, whole: Table, used: Table, z: Array, propensity: Any) -> Study:
        """The used rows as arrays, given their design."""
        arm = arm_codes(used, self.treatment, self.labels)
        y, event = self.left.read(used)
        self.left.check_arms(y, arm, self.labels)
        allowed, _ = self._eligible(used)
        if (stranded := ~allowed.any(axis=1)).any():
            raise MomlError(
                f"eligible= leaves no arm for {used.where(stranded)}. Widen a condition, or drop "
                "those patients."
            )
        weight = sampling_weights(used, self.weights)
        return Study(
            z=z,
            groups=self.groups,
            assignment=np.array(self.assignment.columns, dtype=np.intp),
            known=self._known(whole, used, arm, propensity),
            dropout=None if self.dropout is None else design([self.dropout], used),
            arm=arm,
            y=y,
            event=event,
            endpoint=self.endpoint,
            weight=weight / weight.mean(),
            cluster=cluster_codes(used, self.cluster),
            eligible=allowed,
            cost=self.cost,
            labels=self.labels,
        )

    def _known(self, whole: Table, used: Table, arm: Array, propensity: Any) -> Array | None:
        how = self.assignment
        if how.probabilities is not None:
            known = np.tile(how.probabilities, (used.n, 1))
        elif how.column is not None:
            known = assignment.from_column(used, how.column, arm, len(self.labels))
        elif how.kind == "table":
            known = assignment.from_table(propensity, whole, used, self.labels)
        else:
            return None
        source = "" if how.column is None else repr(how.column)
        assignment.check_received(known, arm, used, self.labels, source)
        return known


@dataclass(frozen=True)
class Intake:
    """A study, with how it was read, the rows that it came from, and what was left out."""

    study: Study
    reader: Reader
    frame: pd.DataFrame
    account: Account
