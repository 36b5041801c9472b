"""The reading of the rows to fit, which decides every encoding."""

from dataclasses import replace
from typing import Any

from ..arguments import choice
from ..data.table import Table
from ..errors import MomlError
from ..formula.expression import Measure
from ..formula.plan import Plan, plan
from ..formula.scope import Scope
from ..formula.syntax import parse, split
from ..formula.terms import label
from ..outcomes.left import Outcome, bind_outcome
from .arms import arm_index, find_arms, numbers_per_arm, per_arm
from .covariates import check_copies, check_not_the_arm, check_roles, join, one_sided
from .reader import Assignment, Intake, Reader
from .reuse import digest
from .rows import MISSING, select, without_empty_rows


def read(
    formula: Any,
    data: Any,
    *,
    treatment: Any,
    propensity: Any = None,
    adjust: Any = None,
    reference: Any = None,
    weights: Any = None,
    cluster: Any = None,
    cost: Any = None,
    eligible: Any = None,
    horizon: Any = None,
    estimand: Any = None,
    dropout: Any = None,
    missing: Any = "drop",
    scope: Scope | None = None,
) -> Intake:
    """Check the data against the arguments of `moml`, and turn them into arrays.

    Examples
    --------
    >>> import pandas as pd
    >>> trial = pd.DataFrame({"y": [1, 4, 2, 6], "age": [50, 61, None, 47], "arm": list("abab")})
    >>> intake = read("y ~ log(age)", trial, treatment="arm")
    >>> intake.reader.names, intake.account.missing_by_column
    (('log(age)',), {'age': 1})
    """
    impute = choice("missing", missing, MISSING) == "impute"
    left, right = split(formula, "formula")
    whole = Table(data)
    treatment = whole.name(treatment, "treatment")
    weights = None if weights is None else whole.name(weights, "weights")
    cluster = None if cluster is None else whole.name(cluster, "cluster")
    table = without_empty_rows(whole, treatment, "treatment")
    labels = find_arms(table, treatment)
    outcome = bind_outcome(left, table, scope, horizon, estimand)
    how = Assignment.of(propensity, table, labels)
    _check_apart(
        {"weights": weights, "cluster": cluster, "propensity": how.column}, treatment, outcome
    )
    taken = {treatment, weights, cluster, how.column, *outcome.variables}
    modelled = propensity if how.kind == "estimated" else None
    plans = _plans(right, adjust, modelled, dropout, table, scope, taken)
    check_roles(plans, treatment, outcome)
    conditions = _conditions(eligible, labels, table, scope, treatment, outcome)
    used, account = select(table, whole.n, plans.values(), missing, conditions.values(), weights)

    lost = join([plans.pop("dropout=")], used, impute) if dropout is not None else None
    joined = join(list(plans.values()), used, impute)
    if how.kind == "estimated":
        every = tuple(range(joined.matrix.shape[1]))
        how = Assignment.on(every if modelled is None else joined.places[-1])
    adjusted = plans["adjust="].terms if adjust is not None else []
    reader = Reader(
        formula=formula,
        treatment=treatment,
        labels=labels,
        reference=0 if reference is None else arm_index(labels, reference, "reference="),
        left=outcome,
        encodings=joined.encodings,
        adjust_terms=tuple(":".join(map(label, term)) for term in adjusted),
        dropout=lost.encodings[0] if lost else None,
        assignment=how,
        eligibility=conditions,
        cost=numbers_per_arm({} if cost is None else cost, labels, "cost=", 0.0),
        weights=weights,
        cluster=cluster,
        missing=missing,
    )
    study, repeats = reader.study(whole, used, joined.matrix, propensity)
    outcome.check_varies(study.y, study.event)
    check_copies(study, reader.z_names, outcome)
    check_not_the_arm(study, (s for one in joined.encodings for s in one.sources), used)
    reader.check_known(study, whole, used, propensity)
    dropped = (lost.dropped if lost else {}) | joined.dropped
    account = replace(account, dropped_columns=dropped, dot=plans["the formula"].dot)
    account = replace(account, repeats=repeats)
    units = int(study.cluster.max()) + 1 if repeats and study.cluster is not None else study.n
    reader = replace(reader, support=reader.support_of(used, units), digest=digest(reader, used))
    return Intake(study, reader, used.frame.copy() if used is whole else used.frame, account)


def _check_apart(columns: dict[str, str | None], treatment: str, outcome: Outcome) -> None:
    """Refuse the treatment or the outcome in another role. A rate's denominator may weight it."""
    tree = outcome.measures[0].expression.tree
    rate = tree.kind == "/" and len(outcome.measures) == 1
    for argument, name in columns.items():
        own = tree.args[0].names if rate and argument == "weights" else outcome.variables
        if name == treatment or name in own:
            role = "the treatment" if name == treatment else f"used by the outcome, {outcome.text}"
            raise MomlError(
                f"{argument}= names column {name!r}, which is {role}. Name a column that the "
                f"study's design fixed, or leave {argument}= out."
            )


def _plans(
    right: str,
    adjust: Any,
    propensity: Any,
    dropout: Any,
    table: Table,
    scope: Scope | None,
    taken: set[Any],
) -> dict[str, Plan]:
    """Every right side, under the name of its argument.

    The rule's full stop leaves out the columns that `adjust` names, since the rule may not use
    them; a full stop in `adjust` is whatever the rule leaves.
    """
    reserved = (
        () if adjust is None else one_sided(adjust, table, scope, "adjust", table.headers).variables
    )
    plans = {"the formula": plan(right, table, scope, "The formula", taken | set(reserved))}
    for argument, formula in (("adjust", adjust), ("propensity", propensity), ("dropout", dropout)):
        if formula is not None:
            rule = plans["the formula"].variables if argument == "adjust" else ()
            plans[f"{argument}="] = one_sided(formula, table, scope, argument, taken | set(rule))
    return plans


def _conditions(
    eligible: Any,
    labels: tuple[Any, ...],
    table: Table,
    scope: Scope | None,
    treatment: str,
    outcome: Outcome,
) -> dict[int, Measure]:
    """The conditions of `eligible=`, by arm number."""
    conditions = {}
    for j, text in per_arm({} if eligible is None else eligible, labels, "eligible=").items():
        if not isinstance(text, str):
            raise MomlError(
                f"eligible= gives a {type(text).__name__} for arm {labels[j]!r}. Give a condition "
                "as text, such as 'egfr > 30', so that it can be applied to new patients."
            )
        conditions[j] = Measure.of(parse(text), table, scope, "eligible=")
        conditions[j].check_rowwise(table)
        names = conditions[j].expression.columns
        if late := [treatment] if treatment in names else outcome.revealed_by(names):
            raise MomlError(
                f"eligible= for arm {labels[j]!r} uses {late[0]!r}, which is not known before "
                "treatment. Use baseline columns only."
            )
    return conditions
