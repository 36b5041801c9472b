"""What `moml` returns: a fit that can also print, plot and save itself."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..arguments import whole
from ..evaluation.stability import selection_shares
from ..parallel import working
from ..render.document import Displayed, Document
from ..saving import storage
from .fit import Fit
from .reports import summary
from .reports.subgroups import Subgroups, subgroups
from .reports.tree import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Result(Fit, Displayed):
    """A fitted treatment rule.

    Per-patient methods take new rows (by default, those fitted) and return one row for each, on
    the input's index and with the user's arm labels.
    """

    _summary: Document | None = None  # as saved

    def summary(self) -> Document:
        """The answer in words, then values, arms, rule and checks, as text, HTML or LaTeX."""
        return self._summary or summary.full(self)

    def _document(self) -> Document:
        return summary.brief(self)

    def stability(
        self, resamples: int = 50, *, random_state: int | None = None, n_jobs: int | None = None
    ) -> pd.Series:
        """For each term, the share of half-samples in which the rule uses it.

        Each half is drawn without replacement within arms, with clusters whole, and gets its own
        outcome model, tuning and selection. A rule that selects nothing, such as a linear one
        with ``penalty="l2"``, uses every term every time.

        Parameters
        ----------
        resamples : int
            The number of half-samples.
        random_state, n_jobs : int, optional
            By default, as fitted.

        Examples
        --------
        >>> from moml import datasets, moml
        >>> fit = moml("y ~ x1 + x2 + x3", datasets.simulate(1, n=600), treatment="arm")
        >>> shares = fit.stability(10)
        >>> list(shares.index[shares > 0.9])
        ['x1', 'x2']
        """
        training, resamples = self._training, whole("resamples", resamples, 1, 10_000)
        seed = self._policy.options.random_state if random_state is None else random_state
        seed = whole("random_state", seed, 0, 2**32 - 1)
        with working(training.n_jobs if n_jobs is None else n_jobs, training.progress):
            shares = selection_shares(training.procedure, training.prepared, resamples, seed)
        return pd.Series(shares, pd.Index(self._policy.reader.terms, name="term"), name="stability")

    def subgroups(self, covariates: Any = None) -> Subgroups:
        """A baseline table by recommended arm, and outcomes by arm recommended and received.

        Parameters
        ----------
        covariates : list of str, optional
            The columns of the data to describe. By default, every covariate of the fit.

        Returns
        -------
        Subgroups
            It prints, and has `baseline()` and `outcomes()`.

        Examples
        --------
        >>> from moml import datasets, moml
        >>> fit = moml("y ~ x1 + x2", datasets.simulate(1, n=300), treatment="arm")
        >>> int(fit.subgroups().outcomes().n.sum())
        300
        """
        return subgroups(self, covariates)

    def as_tree(self, depth: int = 2) -> Tree:
        """A shallow tree that imitates the rule, in the covariates' own names and units.

        Parameters
        ----------
        depth : int
            The most questions that a patient is asked, from 1 to 8.

        Returns
        -------
        Tree
            It prints, and has `agreement`, `predict(new)`, `value()` and `tidy()`.

        Examples
        --------
        >>> from moml import datasets, moml
        >>> fit = moml("y ~ x1 + x2", datasets.simulate(1, n=300), treatment="arm")
        >>> fit.as_tree(depth=2).agreement > 0.85
        True
        """
        return Tree(self, self._training, whole("depth", depth, 1, 8))

    def plot(self, kind: str = "value", ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Draw with matplotlib, on `ax` or on a new figure, and return the axes.

        Parameters
        ----------
        kind : str
            - "value": the rule beside every single arm. Takes `new`, `estimator`, `level`,
              `propensity`, `against` and `repeats`, as `value` does.
            - "rule": the recommended arm over one or two `covariates`. Takes `new`.
            - "coef", "path": a linear rule's coefficients by arm, and along the penalty.
            - "tuning": the held-out score of each candidate.
            - "ratio": reward ratios or contrasts across patients. Takes `new`, `reference` and
              `scale` ("ratio" or "contrast").
            - "overlap": propensities by arm and, unless `ax` is given, "balance" beside them.
            - "balance": standardised differences before and after weighting.
            - "simplex": patients among the arms' vertices. Takes `new`.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        **options
            As listed for each kind.

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> from moml import datasets, moml
        >>> fit = moml("y ~ x1 + x2", datasets.simulate(1, n=300), treatment="arm")
        >>> fit.plot("rule", Figure().subplots(), covariates=["x2", "x1"]).get_xlabel()
        'x2'
        """
        from .plots import draw

        return draw(self, kind, ax, options)

    def save(self, path: str | PathLike[str], *, allow_patient_data: bool = False) -> None:
        """Write the rule, its summary and its values to one file, which `load` reads.

        An exact kernel is built on the patients' own covariates. Saving one needs
        ``allow_patient_data=True``.
        """
        storage.check(self._policy, allow_patient_data)
        values = {name: self._default_values(name) for name in ("doubly_robust", "ipw")}
        storage.write(path, storage.Saved(self._policy, self.nobs, values, self.summary()))


def load(path: str | PathLike[str]) -> Result:
    """Read a rule written by `Result.save`. No code in the file is run."""
    saved = storage.read(path)
    return Result(saved.policy, saved.nobs, None, saved.values, saved.summary)
