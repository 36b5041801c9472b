"""FB-SVM through a formula."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.answers import labelled
from ..data.folds import deal
from ..data.table import as_frame
from ..errors import warn
from ..formula.scope import caller_scope
from ..learners.options import Gaussian, Options
from ..learners.task import TunedRule, recommend
from ..parallel import spread, working
from ..render.document import Displayed, Document, Fields, Grid, Paragraph
from ..render.numbers import count, number
from ..results.accounts import accounted
from . import learning
from .reading import Classes, read_classes


def fbsvm(
    formula: str,
    data: Any,
    *,
    kernel: str | Gaussian = "gaussian",
    lam: float | Sequence[float] | None = None,
    cv: int = 5,
    standardize: bool = True,
    missing: str = "drop",
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> "Classification":
    """Classify by the forward-backward support vector machine of Zhou, Wang and Zeng (2020).

    Parameters
    ----------
    formula : str
        A column of 2 to 12 classes on the left, and covariates on the right.
    data : DataFrame
        pandas, polars or Arrow. It is never changed.
    kernel, lam, standardize
        As in `FBSVMClassifier`.
    cv : int
        The number of folds, for tuning and for the held-out accuracy.
    missing : {"drop", "impute", "raise"}
        What to do with missing covariates. The summary counts them.
    random_state : int
        Decides the folds.
    n_jobs : int, optional
        Workers for the held-out refits. It changes no number.
    progress : bool or "auto"
        "auto" shows a bar once work has taken two seconds.

    Returns
    -------
    Classification

    Examples
    --------
    >>> import pandas as pd
    >>> from moml import datasets, fbsvm
    >>> clusters = datasets.simulate(1)
    >>> fit = fbsvm("best ~ x1 + x2", clusters, kernel="linear")
    >>> fit.predict(pd.DataFrame({"x1": [2, -1], "x2": [0, 2]})).tolist()
    [3, 1]
    >>> fit.accuracy > 0.85
    True
    """
    options = learning.settings(
        "fbsvm", kernel, lam=lam, cv=cv, standardize=standardize, random_state=random_state
    )
    rows = read_classes(formula, data, missing=missing, scope=caller_scope(1))
    with working(n_jobs, progress):
        learned = learning.learn(rows.x, rows.codes, len(rows.labels), options)
    if not learned.converged:
        warn("The fit did not converge. Try a larger lam, or standardize=True.")
    return Classification(rows, options, learned, n_jobs, progress)


def _refit(x: Array, codes: Array, k: int, options: Options, held: Array) -> Array:
    return recommend(learning.learn(x[~held], codes[~held], k, options).rule.scores(x[held]))


@dataclass(frozen=True, repr=False, eq=False)
class Classification(Displayed):
    """What `fbsvm` returns. Held-out figures refit everything, tuning included, on first use."""

    _rows: Classes
    _options: Options
    _learned: TunedRule
    _n_jobs: int | None
    _progress: bool | str

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._rows.codes)

    @property
    def converged(self) -> bool:
        """Whether every SVM reached its tolerance."""
        return self._learned.converged

    @property
    def tuning(self) -> pd.DataFrame:
        """Each penalty tried, with the held-out hinge loss of the SVMs between pairs of classes."""
        return pd.DataFrame(self._learned.tuning)

    def predict(self, new: Any = None) -> pd.Series:
        """The class of each row (by default, those fitted); missing where a covariate is."""
        frame = self._rows.frame if new is None else as_frame(new, "new")
        x = self._rows.x if new is None else self._rows.encoding.transform(frame)
        complete, codes = ~np.isnan(x).any(axis=1), np.full(len(x), -1)
        codes[complete] = recommend(self._learned.rule.scores(x[complete]))
        return labelled(self._rows.labels, codes, frame.index, self._rows.outcome)

    @cached_property
    def _held_out(self) -> Array:
        rows, options = self._rows, self._options
        order = learning.row_order(rows.x, rows.codes, len(rows.labels), options)
        fold = np.empty_like(rows.codes)
        fold[order] = deal(rows.codes[order], None, options.cv)
        masks = [fold == one for one in np.unique(fold)]
        calls = [(rows.x, rows.codes, len(rows.labels), options, held) for held in masks]
        predicted = np.empty_like(rows.codes)
        with working(self._n_jobs, self._progress):
            for held, codes in zip(masks, spread(_refit, calls, "Held-out accuracy")):
                predicted[held] = codes
        return predicted

    @property
    def held_out(self) -> pd.Series:
        """Each fitted row's class, as predicted without its fold."""
        rows = self._rows
        return labelled(rows.labels, self._held_out, rows.frame.index, rows.outcome)

    @property
    def accuracy(self) -> float:
        """The share of rows whose held-out prediction is right."""
        return float((self._held_out == self._rows.codes).mean())

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of true classes (rows) by held-out predictions (columns)."""
        labels = pd.Index(self._rows.labels)
        counts = np.zeros((len(labels), len(labels)), dtype=int)
        np.add.at(counts, (self._rows.codes, self._held_out), 1)
        return pd.DataFrame(counts, labels.rename("true"), labels.rename("predicted"))

    def summary(self) -> Document:
        """The held-out accuracy and confusion table, as text, HTML or LaTeX."""
        counts, names = self.confusion.to_numpy(), tuple(map(str, self._rows.labels))
        sizes, folds = counts.sum(axis=1), min(self._options.cv, self.nobs)
        verdict = (
            f"Held-out accuracy is {self.accuracy:.1%}, against {sizes.max() / self.nobs:.1%} for "
            f"always predicting the commonest class, {names[sizes.argmax()]}."
        )
        table = Grid(
            "True class (rows) by held-out prediction (columns)",
            (self._rows.outcome, *names, "correct"),
            tuple(
                (name, *map(count, row), f"{right / row.sum():.1%}")
                for name, row, right in zip(names, counts, counts.diagonal())
            ),
            (f"Each of {folds} folds is predicted by a fit, tuning included, to the others.",),
        )
        brief = self._document()
        return Document(brief.title, (Paragraph(verdict, strong=True), brief.blocks[0], table))

    def _document(self) -> Document:
        rows, account = self._rows, self._rows.account
        chosen = self._learned.chosen[0]
        how = "tuned" if self._options.tuned else "as given"
        lines = {
            "Classes": f"{rows.outcome}: {', '.join(map(str, rows.labels))}",
            "Rows": "; ".join(accounted(account)),
            "Covariates": ", ".join(rows.encoding.terms),
            "Left out": ", ".join(f"{n} ({why})" for n, why in account.dropped_columns.items()),
            "Kernel": f"{chosen['kernel']}; lam = {number(chosen['lam'])} ({how})",
            "Warning": "" if self.converged else "the fit did not converge",
        }
        fields = Fields(tuple(item for item in lines.items() if item[1]))
        hint = Paragraph("summary() gives the held-out accuracy and confusion table.")
        return Document("Forward-backward support vector machine", (fields, hint))
