"""Several fits on the same folds and the same scores: the paper's Table 1."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ...arguments import choice, whole
from ...arrays import Array
from ...errors import MomlError
from ...evaluation.crossfit import HeldOut, cross_fit
from ...evaluation.evidence import ESTIMATORS, Evidence
from ...evaluation.learning import Recommended
from ...evaluation.refits import Refits
from ...evaluation.value import Values, averaged, evaluate
from ...fitting.prepared import split
from ...intake.arms import positions
from ...intake.study import Study
from ...parallel import working
from ...render.document import Displayed, Document, Grid
from ...render.numbers import count, formatter, percent
from .. import describe
from ..analysis import Analysis
from ..recommender import Recommender, analysis_of


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Displayed):
    """What `compare` returns. It prints as text, HTML or LaTeX."""

    _values: pd.DataFrame
    _differences: pd.DataFrame
    _shares: pd.DataFrame
    _caption: str
    _notes: tuple[str, ...]

    def tidy(self) -> pd.DataFrame:
        """A row per fit: its `training` and `validation` value, each with its SD over repeats.

        The SDs show only how much the choice of folds matters. The uncertainty of the validation
        value is in `se`, `lower` and `upper` (95%).
        """
        return self._values.copy()

    def differences(self) -> pd.DataFrame:
        """A row per pair: the paired `gain` of `fit` over `versus`, positive when `fit` is better.

        The 95% intervals are not adjusted for the number of pairs.
        """
        return self._differences.copy()

    def shares(self) -> pd.DataFrame:
        """Fits by arms: the share of the patients to whom the fitted rule gives each arm."""
        return self._shares.copy()

    def _document(self) -> Document:
        show = formatter(self._values.se, 2)

        def with_sd(value: float, sd: float) -> str:
            return show(value) + f" ({show(sd)})" * (not np.isnan(sd))

        values = tuple(
            (
                str(row.Index),
                with_sd(row.training, row.training_sd),
                with_sd(row.validation, row.validation_sd),
                f"({show(row.lower)}, {show(row.upper)})",
            )
            for row in self._values.itertuples()
        )
        pairs = tuple(
            (*map(str, row.Index), show(row.gain), f"({show(row.lower)}, {show(row.upper)})")
            for row in self._differences.itertuples()
        )
        shares = tuple((str(row[0]), *map(percent, row[1:])) for row in self._shares.itertuples())
        tables = (
            Grid(self._caption, ("", "Training", "Validation", "95% CI"), values, self._notes),
            Grid(
                "Paired differences in validation value",
                ("Fit", "Versus", "Gain", "95% CI"),
                pairs,
                ("A positive gain favours the first. Not adjusted for the number of pairs.",),
            ),
            Grid("Patients recommended each arm", ("", *map(str, self._shares.columns)), shares),
        )
        return Document("Comparison of treatment rules", tuple(t for t in tables if t.rows))


@dataclass(frozen=True)
class _Entry:
    """A fit, with the way from its own numbering of rows and arms to the one that all share."""

    fitted: Refits
    rows: Array  # (n,) its row for each shared row
    arms: Array  # (k,) the shared number of each of its arms

    def shared(self, choices: Array) -> Array:
        return self.arms[choices[..., self.rows]]

    def recommended(self, held: HeldOut) -> Recommended:
        own = self.fitted.recommended(held)
        scored, refits, final = map(self.shared, (own.scored, own.refits, own.final))
        return Recommended(scored, refits, final, own.untailored[self.rows])


def compare(
    fits: Mapping[Any, Recommender],
    repeats: int = 5,
    *,
    estimator: str = "doubly_robust",
    n_jobs: int | None = None,
) -> Comparison:
    """Refit several rules on the same folds, and compare their values.

    One fit supplies the folds, propensities and outcome model that score them all, so that
    differences are paired. It is the one that adjusts best: with known propensities, or else the
    most columns in its propensity model, and then in its outcome model; the first among equals.

    Parameters
    ----------
    fits : dict
        Names to results of `moml`. Formulas and methods may differ. The patients, arms, outcome,
        direction, costs, weights and clusters may not.
    repeats : int
        The number of splits into folds. The paper uses 50.
    estimator : {"doubly_robust", "ipw"}
        "ipw" is the paper's normalised value function.
    n_jobs : int, optional
        Workers. By default, as the first fit that set any. It changes no number.

    Returns
    -------
    Comparison
        It prints, and has `tidy()`, `differences()` and `shares()`.

    Examples
    --------
    >>> from moml import datasets, moml
    >>> trial = datasets.simulate(1, n=300)
    >>> fits = {
    ...     "signal": moml("y ~ x1 + x2", trial, treatment="arm", propensity="~ 1"),
    ...     "noise": moml("y ~ x3 + x4", trial, treatment="arm", propensity="~ 1"),
    ... }
    >>> bool(compare(fits, repeats=2).differences().lower["signal", "noise"] > 0)
    True
    """
    estimator = choice("estimator", estimator, ESTIMATORS)
    repeats = whole("repeats", repeats, 1, 1000)
    return _compared(_analyses(fits), repeats, estimator, n_jobs)


def _compared(
    fits: Mapping[Any, Analysis], repeats: int, estimator: str, n_jobs: int | None
) -> Comparison:
    names = list(fits)
    judge = max(names, key=lambda name: _adjustment(fits[name].refits.prepared.study))
    entries = [_entry(fits, name, judge) for name in names]
    policy, fitted = fits[judge].policy, fits[judge].refits
    folds = [split(fitted.prepared.study, policy.options.cv, r) for r in range(repeats)]
    if n_jobs is None:
        n_jobs = next((one.fitted.n_jobs for one in entries if one.fitted.n_jobs), None)
    with working(n_jobs, fitted.progress):
        refits = _refit(entries, folds)
        scored = [
            _score(fitted.evidence(helds[names.index(judge)], estimator), entries, helds, fold)
            for helds, fold in zip(refits, folds)
        ]
    inside, outside = np.array([one[0] for one in scored]), [one[1] for one in scored]
    values = [averaged(repeated) for repeated in zip(*outside)]
    index = pd.Index(names, name="fit", tupleize_cols=False)
    k, n = fitted.prepared.study.k, fitted.prepared.study.n
    shares = [np.bincount(one.shared(one.fitted.choice), minlength=k) / n for one in entries]
    net = " net of cost" * bool(policy.reader.cost.any())
    return Comparison(
        _table(inside, outside, values).set_axis(index),
        _differences(names, values),
        pd.DataFrame(shares, index, policy.arms),
        describe.measure(policy) + net,
        _notes(fits, judge, values[names.index(judge)], refits, estimator),
    )


def _analyses(fits: Any) -> dict[Any, Analysis]:
    if not isinstance(fits, Mapping) or not fits:
        raise MomlError("compare() takes names and fits, as in {'linear': fit, 'kernel': other}.")
    for name, fit in fits.items():
        if not isinstance(fit, Recommender):
            raise MomlError(f"{name!r} is a {type(fit).__name__}. Give a result of moml().")
        if analysis_of(fit).fitted is None:
            raise MomlError(
                f"{name!r} is a saved rule, which does not hold the rows that compare() refits "
                "on. Fit it again, or pass its recommendations to value(against=)."
            )
    return {name: analysis_of(fit) for name, fit in fits.items()}


def _adjustment(study: Study) -> tuple[bool, int, int]:
    return study.known is not None, len(study.assignment), study.z.shape[1]


def _entry(fits: Mapping[Any, Analysis], name: Any, judge: Any) -> _Entry:
    """Match a fit's rows and arms to the judge's, if the two answer one question on one study."""
    own, base = fits[name].refits, fits[judge].refits
    pair, labels = f"{name!r} and {judge!r}", base.prepared.study.labels
    if own.prepared.study.n != base.prepared.study.n:
        raise MomlError(
            f"{pair} were fitted on different patients: {own.prepared.study.n:,} and "
            f"{base.prepared.study.n:,}. If a formula left out incomplete rows, drop those rows "
            "from the data first, or use missing='impute'."
        )
    if set(own.prepared.study.labels) != set(labels):
        raise MomlError(
            f"{pair} have different arms: {own.prepared.study.labels} and {labels}. Fit both "
            "with the same treatment column."
        )
    try:
        given = positions(own.frame.index, base.frame.index, repr(name))
    except MomlError:
        raise MomlError(
            f"{pair} were fitted on different patients: the indexes of their rows do not match. "
            "Fit both on one data frame, without its incomplete rows."
        ) from None
    rows = np.argsort(own.prepared.position)[given[base.prepared.position]]
    arms = np.array([labels.index(label) for label in own.prepared.study.labels])
    a, b = own.prepared.study.take(rows), base.prepared.study
    same = {
        "the arms that patients received": np.array_equal(arms[a.arm], b.arm),
        "the outcome": np.allclose(a.y, b.y, rtol=1e-9, atol=0, equal_nan=True)
        and np.array_equal(a.event, b.event),  # type: ignore[arg-type]
        "horizon= or estimand=": a.endpoint == b.endpoint,
        "maximize=": own.procedure.options.maximize == base.procedure.options.maximize,
        "cost=": np.array_equal(a.cost, b.cost[arms]),
        "weights=": np.allclose(a.weight, b.weight),
        "cluster=": np.array_equal(_grouping(a), _grouping(b)),
    }
    for what in (what for what, agree in same.items() if not agree):
        raise MomlError(
            f"{pair} differ in {what}, so their values are not comparable. Fit both alike; or, "
            "to score one rule on the other's terms, use value(against=)."
        )
    return _Entry(own, rows, arms)


def _grouping(study: Study) -> Array:
    return np.arange(study.n) if study.cluster is None else pd.factorize(study.cluster)[0]


def _refit(entries: list[_Entry], folds: list[Array]) -> list[list[HeldOut]]:
    """Repeats by fits. A split that a fit already made for its own value is not made again."""
    found, jobs = {}, {}
    for i, entry in enumerate(entries):
        fitted, back = entry.fitted, np.argsort(entry.rows)
        for r, fold in enumerate(folds):
            kept = fitted.made[r : r + 1]
            if kept and np.array_equal(kept[0].fold, fold[back]):
                found[r, i] = kept[0]
            else:
                jobs[r, i] = fitted.procedure, fitted.prepared, fold[back]
    found |= zip(jobs, cross_fit(list(jobs.values())))
    return [[found[r, i] for i in range(len(entries))] for r in range(len(folds))]


def _score(
    evidence: Evidence, entries: list[_Entry], helds: list[HeldOut], fold: Array
) -> tuple[Array, list[Values]]:
    """One split: each fit's training value, and its validation values with the fits as rivals."""
    study, inside = evidence.prepared.study, np.zeros(len(entries))
    choices = [entry.shared(held.choices) for entry, held in zip(entries, helds)]
    for f in range(fold.max() + 1):
        prepared = replace(
            evidence.prepared, study=replace(study, weight=study.weight * (fold != f))
        )
        seen = replace(evidence, prepared=prepared)
        inside += [seen.estimate(one[f]).value for one in choices]
    rules = [entry.recommended(held) for entry, held in zip(entries, helds)]
    rivals = {f"fit {i}": rule.scored for i, rule in enumerate(rules)}
    outside = [evaluate(evidence, rule, rivals) for rule in rules]
    return inside / (fold.max() + 1), outside


def _table(inside: Array, outside: list[list[Values]], values: list[Values]) -> pd.DataFrame:
    rule = pd.DataFrame([one.table(0.95).iloc[0] for one in values]).reset_index()
    training = pd.DataFrame(inside)
    validation = pd.DataFrame([[one.estimate[0, 0] for one in repeat] for repeat in outside])
    columns = {
        "training": training.mean().clip(*np.array([one.bounds[:, 0] for one in values]).T),
        "training_sd": training.std(),
        "validation": rule.estimate,
        "validation_sd": validation.std(),
    }
    return pd.DataFrame(columns).join(rule[["se", "lower", "upper"]])


def _differences(names: list[Any], values: list[Values]) -> pd.DataFrame:
    """Each side allows for its own rule's instability, so a pair takes the wider interval."""
    tables = [one.table(0.95).iloc[-len(names) :] for one in values]
    rows = []
    for i, j in combinations(range(len(names)), 2):
        a, b = tables[i].iloc[j], tables[j].iloc[i]
        reach = min(a.gain_lower, -b.gain_upper), max(a.gain_upper, -b.gain_lower)
        rows.append((names[i], names[j], a.gain, max(a.gain_se, b.gain_se), *reach))
    table = pd.DataFrame(rows, columns=["fit", "versus", "gain", "se", "lower", "upper"])
    return table.set_index(["fit", "versus"])


def _notes(
    fits: Mapping[Any, Analysis],
    judge: Any,
    values: Values,
    refits: list[list[HeldOut]],
    estimator: str,
) -> tuple[str, ...]:
    policy, table = fits[judge].policy, values.table(0.95).iloc[: -len(fits)]
    best = values.best_arm(policy.options.sign)
    whom = ", for those who may have it" * bool(values.covered[best] < 1)
    show = formatter(table.se.iloc[:1], 2)
    splits = f"Mean (SD) over {len(refits)} splits" if len(refits) > 1 else "One split"
    notes = [
        f"Outcome: {describe.outcome(policy)}.",
        f"As observed: {show(table.estimate.iloc[1])}. Best single arm, "
        f"{policy.reader.labels[best]}{whom}: {show(table.estimate.iloc[2 + best])}.",
        f"{splits} of {count(fits[judge].nobs)} patients into {policy.options.cv} folds. Training "
        "values flatter a rule: judge it by the validation value and its interval.",
        f"All have the {'inverse-probability' if estimator == 'ipw' else 'doubly robust'} scores "
        f"of the fit named {judge}.",
    ]
    for name, helds in zip(fits, zip(*refits)):
        if not (fits[name].policy.tuned.converged and all(held.converged for held in helds)):
            notes.append(f"{name}: the fit or a refit did NOT CONVERGE.")
    return tuple(notes)
