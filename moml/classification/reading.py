"""The reading of a classification problem: class labels on the left, covariates on the right."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from ..arguments import choice
from ..arrays import Array
from ..data.table import Table
from ..errors import MomlError
from ..formula.encoding import Encoding
from ..formula.functions import FACTORS
from ..formula.plan import plan
from ..formula.scope import Scope
from ..formula.syntax import split
from ..intake.arms import arm_codes, find_arms
from ..intake.covariates import join
from ..intake.rows import MISSING, Account, select, without_empty_rows
from ..outcomes.left import left_side


@dataclass(frozen=True)
class Classes:
    """The design and the class of each row used."""

    x: Array
    codes: Array
    labels: tuple[Any, ...]
    outcome: str
    encoding: Encoding
    frame: pd.DataFrame
    account: Account


def read_classes(
    formula: Any, data: Any, *, missing: Any = "drop", scope: Scope | None = None
) -> Classes:
    """Check the data against a classifier's formula, and turn them into arrays.

    Examples
    --------
    >>> flowers = pd.DataFrame({"kind": list("abab"), "petal": [1.0, 4.5, 1.3, 4.9]})
    >>> read_classes("kind ~ .", flowers).codes
    array([0, 1, 0, 1])
    """
    impute = choice("missing", missing, MISSING) == "impute"
    left, right = split(formula, "formula")
    whole = Table(data)
    node = left_side(left, whole)
    node = node.args[0] if node.calls(*FACTORS) and len(node.args) == 1 else node
    if node.kind != "name":
        raise MomlError(f"The left side must name a column of classes. Compute {left} as one.")
    name = whole.name(node.value, "formula")
    table = without_empty_rows(whole, name, "class")
    labels = find_arms(table, name, "outcome", "class")
    covariates = plan(right, table, scope, "The formula", {name})
    if name in covariates.variables:
        raise MomlError(f"The outcome, {name!r}, is on the right side too. Leave it out there.")
    used, account = select(table, whole.n, [covariates], missing)
    joined = join([covariates], used, impute)
    if not joined.matrix.shape[1]:
        raise MomlError("The formula has no covariate that varies. Put one on its right side.")
    return Classes(
        x=joined.matrix,
        codes=arm_codes(used, name, labels, "class"),
        labels=labels,
        outcome=name,
        encoding=joined.encodings[0],
        frame=used.frame.copy() if used is whole else used.frame,
        account=replace(account, dropped_columns=joined.dropped, dot=covariates.dot),
    )
