"""What a fit remembers of its formulas, and the reading of further patients with it."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.schema import Variable
from ..data.table import Table, Values, gaps
from ..errors import MomlError, warn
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
from .contradiction import Draws, check_weights, contradiction
from .covariates import check_roles, join, one_sided
from .repeats import find_repeats
from .rows import Account, sampling_weights, select, without_empty_rows
from .study import Study
from .support import Support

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
    support: Support = field(default_factory=Support)
    digest: str = ""  # of the fitted rows together, by which they are recognised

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

    @cached_property
    def sources(self) -> dict[str, Variable]:
        """Every covariate behind z, the rule's first."""
        return {source.name: source for one in self.encodings for source in one.sources}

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

    def covariates(self, table: Table) -> dict[str, Values]:
        """The columns behind z, with their gaps."""
        return {name: source.read(table) for name, source in self.sources.items()}

    def support_of(self, table: Table, units: int) -> Support:
        """What to keep of the fitted rows, which are `units` patients, to judge new ones by."""
        conditions = self.eligibility.values()
        sources = [s for one in self._designs for s in one.sources]
        sources += [s for one in conditions for s in one.sources]
        expressions = [f.expression for one in self._designs for f in one.factors]
        expressions += [one.expression for one in conditions]
        return Support.of(table, sources, expressions, self.encodings[0].sources, units)

    def turned_away(self, table: Table, used: Collection[str], extrapolate: bool) -> Array:
        """The rows that get no answer, with a warning: blank, or far outside the study.

        The answer depends on the `used` columns. The rule's others are checked if they are there.
        """
        rows, sentences = np.zeros(table.n, dtype=bool), []
        if not extrapolate:
            rows, words = self.support.outside(table, dict.fromkeys((*self.variables, *used)))
            if words:
                sentences.append(
                    f"Patients far outside the study get no answer: {'; '.join(words)}. Check "
                    "the units and any codes for missing values, or pass extrapolate=True."
                )
        if self.missing == "impute":
            self._check_columns(table, used)
            if (blank := self.support.blank(table, self.encodings[0].sources)).any():
                rows = rows | blank
                sentences.append(
                    f"Every covariate is blank in {table.where(blank)}, and such a row gets no "
                    "answer. Fill in what is known, or drop it."
                )
        elif table.frame.shape[1] > 1:  # a gap in every column is no patient at all
            rows = rows | table.empty_rows(table.frame.iloc[:, 0].isna().to_numpy())
        if sentences:
            warn(" ".join(sentences))
        return rows

    def _check_columns(self, table: Table, used: Collection[str] | None = None) -> None:
        """Refuse a blank column among those that would be imputed."""
        names = [s.name for one in self._designs for s in one.sources if s.fill is not None]
        self.support.check_columns(table, [n for n in names if used is None or n in used])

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
        self._check_columns(table)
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
        study, repeats = reader.study(whole, used, z, propensity)
        reader.check_known(study, whole, used, propensity)
        account = replace(account, repeats=repeats)
        return Intake(study, reader, used.frame.copy() if used is whole else used.frame, account)

    def study(self, whole: Table, used: Table, z: Array, propensity: Any) -> tuple[Study, str]:
        """The used rows as arrays, given their design; and words for any clusters found in them."""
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
        study = Study(
            z=z,
            groups=self.groups,
            assignment=np.array(self.assignment.columns, dtype=np.intp),
            known=self._known(whole, used, arm, allowed, propensity),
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
        taken = {self.treatment, self.weights, self.assignment.column, *self.left.variables}
        covariates = self.covariates(used)
        found = find_repeats(study, used, covariates, taken) if self.cluster is None else None
        if found:
            study = replace(study, cluster=found.cluster)
            warn(
                f"The {used.n:,} rows of {used.argument} are not independent: they are "
                f"{found.phrase}. Each is treated as one cluster. To choose the clusters "
                "yourself, name their column in cluster=."
            )
        return study, found.phrase if found else ""

    def check_known(self, study: Study, whole: Table, used: Table, propensity: Any) -> None:
        """Refuse known propensities that the data contradict."""
        if study.known is None:
            return
        column, covariates = self.assignment.column, self.covariates(used)
        draws = Draws(study.arm, study.known, study.weight, study.cluster, covariates, self.labels)
        argument = "propensity=" + ("" if column is None else repr(column))
        check_weights(draws, used, argument)
        cause = contradiction(draws, used, column, self.treatment)
        if cause and not self._fit_before_dropping(whole, used, propensity):
            raise MomlError(f"The arms in {used.argument} contradict {argument}: {cause}")

    def _fit_before_dropping(self, whole: Table, used: Table, propensity: Any) -> bool:
        """Whether the propensities fit once the rows that lack a covariate are counted too."""
        table = whole.take(~gaps(whole.column(self.treatment)))
        table = table.take(sampling_weights(table, self.weights) > 0)
        if table.n == used.n:
            return False
        try:
            arm = arm_codes(table, self.treatment, self.labels)
            allowed, unknown = self._eligible(table)
            known: Any = self._known(whole, table, arm, allowed | unknown[:, None], propensity)
            cluster, covariates = cluster_codes(table, self.cluster), self.covariates(table)
        except MomlError:  # the dropped rows need not be readable, and then excuse nothing
            return False
        weight = sampling_weights(table, self.weights)
        draws = Draws(arm, known, weight / weight.mean(), cluster, covariates, self.labels)
        return not contradiction(draws, table, self.assignment.column, self.treatment)

    def _known(
        self, whole: Table, used: Table, arm: Array, allowed: Array, propensity: Any
    ) -> Array | None:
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
        return known if how.column else assignment.among_eligible(known, arm, allowed)


@dataclass(frozen=True)
class Intake:
    """A study, with how it was read, the rows that it came from, and what was left out."""

    study: Study
    reader: Reader
    frame: pd.DataFrame
    account: Account
