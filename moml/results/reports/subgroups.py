"""Who is recommended each arm, and how such patients fared on the arms that they received."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Array
from ...data.table import Labels, Table, Values, as_labels, gaps
from ...evaluation.evidence import Evidence
from ...evaluation.uncertainty import sampling
from ...intake import recorded
from ...nuisance.protocols import Followed
from ...render.document import Displayed, Document, Grid
from ...render.numbers import MISSING, count, formatter, percent
from .. import describe
from ..analysis import Analysis


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Displayed):
    """What `Result.subgroups` returns. It prints as text, HTML or LaTeX."""

    _fit: Analysis
    _baseline: pd.DataFrame
    _outcomes: pd.DataFrame

    def baseline(self) -> pd.DataFrame:
        """A row per `variable`, `level` and `recommended` arm.

        `n` counts the patients with a value, or at the level. A number has an empty level, a
        `mean` and an `sd`; a level has a `share` of those with a value. Gaps are counted under
        the level "(missing)". Sampling weights apply to all but `n`.
        """
        return self._baseline.copy()

    def outcomes(self) -> pd.DataFrame:
        """A row per arm `recommended` out of sample and arm `received`.

        `n` counts the known outcomes. `estimate` is their mean before costs, weighted for the
        propensity and for dropout, and `se` takes those weights as known.
        """
        return self._outcomes.copy()

    def _document(self) -> Document:
        return Document("Who gets what", (self._baseline_table(), self._outcome_table()))

    def _baseline_table(self) -> Grid:
        policy, refits = self._fit.policy, self._fit.refits
        sizes = np.bincount(refits.choice, minlength=len(policy.arms))
        given = np.flatnonzero(sizes)
        rows = [("Patients", *(f"{count(n)} ({percent(n / sizes.sum())})" for n in sizes[given]))]
        for (name, level), part in self._baseline.groupby(["variable", "level"], sort=False):
            if part.share.notna().any():
                cells = [f"{count(n)} ({percent(s)})" for n, s in zip(part.n, part.share)]
            else:
                show = formatter(part.sd if part.sd.max() > 0 else part["mean"], 2)
                cells = [f"{show(mean)} ({show(sd)})" for mean, sd in zip(part["mean"], part.sd)]
            rows.append((f"{name}: {level}" if level else name, *cells))
        notes = ["Mean (SD) or n (%).", *describe.limits(policy)]
        if policy.reader.weights is not None:
            notes.append("The covariates' means, SDs and percentages use the sampling weights.")
        if unused := [str(arm) for arm, size in zip(policy.arms, sizes) if not size]:
            notes.append(f"Recommended to nobody: {describe.listed(unused)}.")
        header = ("", *map(str, policy.arms[given]))
        return Grid("Baseline, by recommended arm", header, tuple(rows), tuple(notes))

    def _outcome_table(self) -> Grid:
        policy, table = self._fit.policy, self._outcomes
        typical = table.se[table.se > 0].median()
        show = formatter([typical], 2) if typical > 0 else formatter(table.estimate)
        rows = []
        for arm, part in table.groupby(level="recommended", sort=False):
            cells = [
                f"{show(r.estimate)} ({show(r.se)})" if r.n else MISSING for r in part.itertuples()
            ]
            rows += [(str(arm), *cells), ("  patients used", *map(count, part.n))]
        notes = (
            f"Outcome: {describe.outcome(policy)}. Compare along a row.",
            "Each patient's recommendation is from a rule fitted without them, so the groups can "
            "differ from those above. Weighted for the propensity and any dropout"
            f"{', before costs' * bool(policy.reader.cost.any())}.",
        )
        return Grid(
            f"{describe.measure(policy)} (SE) by the arm received (columns), out of sample",
            ("Recommended", *map(str, policy.arms)),
            tuple(rows),
            notes,
        )


def subgroups(fit: Analysis, names: Any) -> Subgroups:
    """The tables for the named columns; by default, for every covariate of the fit."""
    reader, refits = fit.policy.reader, fit.refits
    if names is None:
        names = reader.sources
    prepared = refits.prepared
    chosen, weight = prepared.restore(refits.choice), prepared.restore(prepared.study.weight)
    groups = {reader.labels[j]: np.flatnonzero(chosen == j) for j in np.unique(chosen)}
    rows = [
        {"variable": name, "level": level, "recommended": arm, **cell}
        for name, values in recorded.read(
            reader, Table(refits.frame), recorded.listed(names)
        ).items()
        for level, column in _lines(values)
        for arm, group in groups.items()
        for cell in [_cell(column[group], weight[group], bool(level))]
    ]
    columns = ["variable", "level", "recommended", "n", "share", "mean", "sd"]
    return Subgroups(fit, pd.DataFrame(rows, columns=columns), _outcomes(fit))


def _lines(values: Values) -> list[tuple[str, Array]]:
    """A variable's lines of the table: its numbers, or an indicator of each level, with gaps."""
    missing = gaps(values)
    if not isinstance(values, Labels) and len(pd.unique(values[~missing])) > 2:
        lines = [("", values)]
    else:
        labels = as_labels(values).used()
        lines = [
            (str(level), np.where(missing, np.nan, labels.codes == j))
            for j, level in enumerate(labels.levels)
        ]
    return lines + [("(missing)", missing.astype(float))] * bool(missing.any())


def _cell(values: Array, weight: Array, indicator: bool) -> dict[str, float]:
    seen = ~np.isnan(values)
    if not seen.any():
        return {"n": 0}
    values, weight = values[seen], weight[seen]
    mean = np.average(values, weights=weight)
    if indicator:
        return {"n": int(values.sum()), "share": mean}
    sd = np.sqrt(np.cov(values, aweights=weight)) if len(values) > 1 else np.nan
    return {"n": len(values), "mean": mean, "sd": sd}


def _outcomes(fit: Analysis) -> pd.DataFrame:
    refits, arms = fit.refits, fit.policy.arms
    held = refits.splits()[0]
    evidence, chosen, study = refits.evidence(held), held.choice, refits.prepared.study
    given, seen = np.unique(chosen), held.followed.weight > 0
    rows = [
        _mean(evidence, np.flatnonzero(seen & (chosen == j) & (study.arm == received)))
        for j in given
        for received in range(study.k)
    ]
    index = pd.MultiIndex.from_product([arms[given], arms], names=["recommended", "received"])
    return pd.DataFrame(rows, index, ["n", "estimate", "se"])


def _mean(evidence: Evidence, rows: Array) -> tuple[int, float, float]:
    """The number of these patients, and their weighted mean outcome with its standard error."""
    if not len(rows):
        return 0, np.nan, np.nan
    prepared, followed = evidence.prepared.take(rows), evidence.followed
    weight = prepared.study.weight * prepared.inverse * followed.weight[rows]
    study = replace(prepared.study, weight=weight, cost=np.zeros(prepared.study.k))
    known = Followed(followed.y[rows], np.ones(len(rows)))
    cell = Evidence(
        replace(prepared, study=study), known, evidence.mean[rows], evidence.sign, "ipw"
    )
    mean = cell.estimate(None)
    units = len(rows if study.cluster is None else np.unique(study.cluster))
    return (
        len(rows),
        mean.value,
        np.sqrt(sampling(cell, mean.influence)[0]) if units > 1 else np.nan,
    )
