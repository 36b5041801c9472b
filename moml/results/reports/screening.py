"""The screening of incomplete covariates in Zhang et al. (2020), Section 4."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.schema import describe
from ...data.table import Table, gaps
from ...errors import MomlError
from ...formula.expression import bind
from ...formula.scope import caller_scope
from ...formula.syntax import parse, split
from ...formula.terms import expand, leaves
from ...outcomes.left import bind_outcome, left_side
from ...render import document
from ...render.numbers import count, formatter, p_value, percent

CAUTION = (
    "This screening looks at the outcome and can drop a confounder, and no later interval allows "
    "for it. missing='impute' keeps every row and covariate."
)


@dataclass(frozen=True, repr=False, eq=False)
class Screening(document.Displayed):
    """What `screen_missing` returns. It displays as a report.

    Attributes
    ----------
    data : DataFrame
        The data without the dropped covariates, and without rows that lack a kept one.
    formula : str
        The formula without the terms that need a dropped covariate.
    table : DataFrame
        A row per covariate: how many values are `missing` and their `share`, the `difference` in
        mean outcome (missing minus observed), its `p_value`, whether it is `kept`, and why
        (`reason`).
    """

    data: pd.DataFrame
    formula: str
    table: pd.DataFrame
    _given: int

    def _document(self) -> document.Document:
        table = self.table
        incomplete = table[table["missing"] > 0]
        show = formatter(incomplete["difference"])
        verdict = (
            f"Kept {count(table['kept'].sum())} of {count(len(table))} covariates and "
            f"{count(len(self.data))} of {count(self._given)} rows."
        )
        rows = tuple(
            (str(r.Index), percent(r.share), show(r.difference), p_value(r.p_value))
            + (f"{'keep' if r.kept else 'drop'}: {r.reason}",)
            for r in incomplete.itertuples()
        )
        header = ("covariate", "missing", "difference", "p", "decision")
        notes = ("The difference is in mean outcome: missing minus observed.", CAUTION)
        blocks = (
            document.Paragraph(verdict, strong=True),
            document.Fields((("Formula", self.formula),)),
            document.Grid("Incomplete covariates", header, rows, notes)
            if rows
            else document.Paragraph("No covariate has a missing value."),
        )
        return document.Document("Screening of missing covariates", blocks)


def screen_missing(
    formula: str, data: Any, *, max_missing: float = 0.7, alpha: float = 0.05
) -> Screening:
    """Clean incomplete covariates as Zhang et al. (2020) do.

    A covariate that is missing in too many rows is dropped. For each other incomplete one,
    Student's t test compares the outcome where it is missing and where it is observed. If they
    differ, the covariate is kept and the rows that lack it are dropped; if not, it is dropped.

    This looks at the outcome and can drop a confounder, so `moml` never does it by itself.

    Parameters
    ----------
    formula : str
        The outcome, and the covariates to screen. Other columns are left alone.
    data : DataFrame
        pandas, polars or Arrow. It is never changed.
    max_missing : float
        A covariate with a greater share of missing values is dropped untested.
    alpha : float
        The level of the two-sided tests.

    Returns
    -------
    Screening
        A report, with the cleaned pandas frame as ``.data`` and its formula as ``.formula``.

    Examples
    --------
    >>> from moml import datasets
    >>> report = screen_missing("hba1c_change ~ age + ethnicity + hdl", datasets.diabetes())
    >>> report.formula
    'hba1c_change ~ age + hdl'
    >>> bool(report.data["hdl"].notna().all()), "ethnicity" in report.data
    (True, False)
    """
    for name, share in (("max_missing", max_missing), ("alpha", alpha)):
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= share <= 1:
            raise MomlError(f"{name}={share!r} cannot be used. Give a share from 0 to 1.")
    scope, whole = caller_scope(1), Table(data)
    left, right = split(formula, "formula")
    if left_side(left, whole).calls("Surv"):
        raise MomlError(
            f"A t test cannot compare the censored times of {left}. Screen on an uncensored "
            "outcome, or use missing='impute' in moml()."
        )
    table = whole.take(~whole.empty_rows(np.ones(whole.n, dtype=bool)))
    outcome = bind_outcome(left, table, scope, None, None)
    y, tree = outcome.read(table)[0], parse(right)
    named = {name for leaf in leaves(tree) for name in bind(leaf, table, scope, "formula").columns}
    terms = {
        ":".join(factor.text for factor in term): [
            name for factor in term for name in bind(factor, table, scope, "formula").columns
        ]
        for term in expand(tree, [name for name in table.headers if name not in outcome.variables])
    }
    holes = {name: _holes(table, name) for names in terms.values() for name in names}
    if not holes:
        raise MomlError("The formula has no covariate to screen. List some on its right side.")
    judged = {name: _judge(rows, y, max_missing, alpha) for name, rows in holes.items()}
    for name in judged.keys() & outcome.variables:
        judged[name] |= {"kept": True, "reason": "the outcome needs it"}
    dropped = {name for name, row in judged.items() if not row["kept"]}
    lacking = np.any([rows & (name not in dropped) for name, rows in holes.items()], axis=0)
    labels = [label for name in dropped for label in table.headers[name]]
    if dropped & named:
        remaining = [text for text, names in terms.items() if dropped.isdisjoint(names)]
        formula = f"{left} ~ {' + '.join(remaining) or 1}"
    report = pd.DataFrame.from_dict(judged, orient="index").rename_axis("covariate")
    return Screening(table.frame[~lacking].drop(columns=labels), formula, report, whole.n)


def _holes(table: Table, name: str) -> Array:
    """The rows in which a fit would find the column missing."""
    plain = gaps(table.column(name))
    return plain if plain.all() else gaps(describe(table, name).read(table))


def _judge(holes: Array, y: Array, max_missing: float, alpha: float) -> dict[str, Any]:
    difference, p = _t_test(y[holes & ~np.isnan(y)], y[~holes & ~np.isnan(y)])
    if not holes.any():
        kept, reason = True, "complete"
    elif holes.all() or holes.mean() > max_missing:
        kept, reason, p = False, "too often missing", np.nan
    elif np.isnan(p):
        kept, reason = True, "cannot be tested"
    else:
        kept, reason = p < alpha, "outcomes differ" if p < alpha else "no difference shown"
    figures = {"missing": holes.sum(), "share": holes.mean(), "difference": difference}
    return figures | {"p_value": p, "kept": kept, "reason": reason}


def _t_test(first: Array, second: Array) -> tuple[float, float]:
    """The difference in means and its two-sided p-value, or NaN where there is none."""
    from statsmodels.stats.weightstats import ttest_ind

    if not (len(first) and len(second)):
        return np.nan, np.nan
    with np.errstate(divide="ignore", invalid="ignore"):  # neither group varies
        return float(first.mean() - second.mean()), float(ttest_ind(first, second)[1])
