"""What `moml` returns: a fit that can also print, plot and save itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..arguments import whole
from ..evaluation.diagnostics import Propensity
from ..evaluation.evidence import ESTIMATORS
from ..evaluation.stability import selection_shares
from ..formula.scope import caller_scope
from ..parallel import working
from ..render.document import Displayed, Document
from ..saving import storage
from ..saving.saved import Saved
from .analysis import Analysis
from .recommender import Recommender
from .reports import summary
from .reports.checks import without_patients
from .reports.subgroups import Subgroups, subgroups
from .reports.tree import Tree, as_tree
from .valuing import Valuing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Result(Recommender, Displayed):
    """A fitted treatment rule.

    Per-patient methods take new rows (by default, those fitted) and return one row for each, on
    the input's index and with the user's arm labels. Each takes `extrapolate`, as `predict` does.
    """

    _summary: Document | None = None  # as saved

    @property
    def nobs(self) -> int:
        """The number of patients used."""
        return self._analysis.nobs

    @property
    def converged(self) -> bool:
        """Whether the optimisers reached their tolerance."""
        return self._analysis.policy.tuned.converged

    @property
    def tuning(self) -> pd.DataFrame:
        """A row per candidate tried, with its held-out `score` and whether it was `chosen`.

        The score is a loss (lower is better) or, with ``criterion="value"``, the value net of
        cost on the outcome's scale. With ``kernel="auto"``, `weight` is the share in the blend.
        """
        return self._analysis.tuning()

    @property
    def propensity(self) -> Propensity:
        """The propensities: `.probabilities`, `.diagnostics()`, `.balance()` and `.model`."""
        return self._analysis.propensity

    def summary(self, repeats: int | None = None) -> Document:
        """The answer in words, then values, arms, rule and checks, as text, HTML or LaTeX.

        It averages over `repeats` splits into folds; by default, as many as `value` does.
        """
        analysis = self._analysis
        if self._summary and analysis.repeats(repeats) == analysis.repeats(None):
            return self._summary
        return summary.full(analysis, analysis.repeats(repeats))

    def _document(self) -> Document:
        return summary.brief(self._analysis)

    @property
    def held_out(self) -> pd.DataFrame:
        """Per patient: the `fold`, the arm `received` and the arm `recommended` out of sample.

        Each arm has that fit's `score` and the doubly robust estimate of its `outcome`.
        """
        refits, policy = self._analysis.refits, self._analysis.policy
        held, restore, index = refits.splits()[0], refits.prepared.restore, refits.frame.index
        columns = {
            "fold": restore(held.fold),
            "received": policy.labelled(restore(refits.prepared.study.arm), index).array,
            "recommended": policy.labelled(restore(held.choice), index).array,
        }
        for name, values in (("score", held.scores), ("outcome", refits.evidence(held).scores)):
            columns |= {
                f"{name} {arm}": v for arm, v in zip(policy.reader.labels, restore(values).T)
            }
        return pd.DataFrame(columns, index)

    def value(
        self,
        new: Any = None,
        estimator: str = "doubly_robust",
        level: float = 0.95,
        *,
        propensity: Any = None,
        against: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        maximize: bool | None = None,
        repeats: int | None = None,
        extrapolate: bool = False,
    ) -> pd.DataFrame:
        """The mean outcome, net of cost, under the rule, as observed and on each single arm.

        Parameters
        ----------
        new : DataFrame, optional
            An external study, with arms and outcomes. Without it the whole procedure is refitted
            in folds, so that each patient is scored by a rule that never saw them.
        estimator : {"doubly_robust", "ipw"}
            "ipw" is the paper's normalised value function.
        level : float
            The coverage of the intervals.
        propensity : optional
            How the arms of `new` were given, in any form that `moml` takes. By default, as fitted.
        against : dict, optional
            Further rows: a name to a Series of arms, matched to the patients by index.
        outcome : str, optional
            Score the same recommendations on this left-hand side, such as a harm, without costs.
        maximize : bool, optional
            Whether more of `outcome` is better, which signs its gains. By default, as fitted.
        repeats : int, optional
            Average over this many splits into folds. By default one, or with under 500 patients
            up to 20.
        extrapolate : bool
            Also count the patients of `new` who are far outside the fitted study.

        Returns
        -------
        DataFrame
            Rows `rule`, `observed` and `all <arm>`. `gain` is the rule's paired advantage over
            the row, positive when the rule is better.
        """
        call = Valuing(self._analysis, estimator, against, outcome, maximize, caller_scope(1))
        return call.table(new, level, propensity, repeats, extrapolate)

    def glance(self) -> pd.DataFrame:
        """One row: the settings, the rule's value, and its gain over the best single arm."""
        policy, values = self._analysis.policy, self._analysis.values()
        options, table = policy.options, values.table(0.95)
        best = values.best_arm(options.sign)
        row = {
            "nobs": self.nobs,
            "arms": len(policy.reader.labels),
            "method": options.method,
            "kernel": " + ".join(dict.fromkeys(row["kernel"] for row in policy.tuned.chosen)),
            "loss": policy.tuned.chosen[0]["loss"],
            "penalty": "by candidate" if options.kernel == "auto" else options.penalty,
            "lam": policy.tuned.chosen[0]["lam"] if len(policy.tuned.chosen) == 1 else np.nan,
            "selected": len(self.selected),
            "converged": self.converged,
            "value": table.estimate.iloc[0],
            "se": table.se.iloc[0],
            "best_arm": policy.reader.labels[best],
            "gain": table.gain.iloc[2 + best],
            "gain_se": table.gain_se.iloc[2 + best],
            "p_value": values.arm_p_values().max(),
        }
        return pd.DataFrame([row])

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
        policy, refits = self._analysis.policy, self._analysis.refits
        resamples = whole("resamples", resamples, 1, 10_000)
        seed = policy.options.random_state if random_state is None else random_state
        seed = whole("random_state", seed, 0, 2**32 - 1)
        with working(refits.n_jobs if n_jobs is None else n_jobs, refits.progress):
            shares = selection_shares(refits.procedure, refits.prepared, resamples, seed)
        return pd.Series(shares, pd.Index(policy.reader.terms, name="term"), name="stability")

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
        return subgroups(self._analysis, covariates)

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
        return as_tree(self._analysis, whole("depth", depth, 1, 8))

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

        return draw(self._analysis, kind, ax, options)

    def save(self, path: str | PathLike[str], *, allow_patient_data: bool = False) -> None:
        """Write the rule, its summary and its values to one file, which `load` reads.

        The file holds nothing of any one patient unless ``allow_patient_data=True``. An exact
        kernel needs that, since it is built on the patients' own covariates.
        """
        analysis = self._analysis
        storage.check(analysis.policy, allow_patient_data)
        values = {name: analysis.values(name) for name in ESTIMATORS}
        shown = self.summary() if allow_patient_data else without_patients(self.summary())
        storage.write(path, Saved(analysis.policy, self.nobs, values, shown))


def load(path: str | PathLike[str]) -> Result:
    """Read a rule written by `Result.save`. No code in the file is run."""
    saved = storage.read(path)
    kept = {(name, values.repeats): values for name, values in saved.values.items()}
    return Result(Analysis(saved.policy, saved.nobs, None, kept), saved.summary)
