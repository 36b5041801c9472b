"""The propensity model as a statsmodels result, each of whose members agrees with the fit.

statsmodels knows nothing of the weights, the clusters, the ridge, or arms that a patient could not
have had. So whatever it offers that is not listed here as kept is refused.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_margins import DiscreteMargins
from statsmodels.discrete.discrete_model import MultinomialResults, MultinomialResultsWrapper

from ..arrays import Array, softmax
from ..errors import MomlError
from ..intake.study import Study
from ..render.document import Document, Fields, Grid
from ..render.numbers import count, number, p_value
from .logit import RidgeMNLogit
from .sandwich import sandwich

Class = TypeVar("Class", bound=type)

UNAWARE = "statsmodels would ignore the fit's ridge, weights, clusters and impossible arms"
RESTRICTED = "some patients could not have had some arms, which the coefficients do not say"
SAMPLED = "with weights or clusters the likelihood is not that of independent patients"


class Refused(MomlError, AttributeError):
    """A member that would not agree with the fit. `hasattr` takes it to be absent."""

    def __init__(self, member: str, cause: str = UNAWARE) -> None:
        super().__init__(
            f"The propensity model has no {member} here: {cause}. Use its summary(), predict() "
            "with no argument, or wald_test(), or fit.propensity.diagnostics()."
        )


def _keeping(names: str) -> Callable[[Class], Class]:
    """Makes a class refuse each public member that it inherits, apart from the named ones."""

    def refusal(name: str) -> property:
        def refuse(self: Any) -> None:
            raise Refused(name)

        return property(refuse)

    def close(kind: Class) -> Class:
        for name in set(dir(kind)) - set(vars(kind)) - set(names.split()):
            if not name.startswith("_"):
                setattr(kind, name, refusal(name))
        return kind

    return close


@_keeping("chances endog_names exog_names hessian loglike loglike_and_score score")
class PropensityLogit(RidgeMNLogit):
    """The model behind the result. `loglike` and its derivatives include the ridge."""

    def __init__(
        self, study: Study, design: pd.DataFrame, name: str, available: Array, penalty: Array
    ) -> None:
        received = pd.Series(study.arm, design.index, name=name)
        super().__init__(received, design, study.weight, available, penalty)
        self.arms = pd.Index(study.labels, name=name, tupleize_cols=False)
        self.data.cov_names = pd.MultiIndex.from_product([self.arms[1:], design.columns])

    def initialize(self) -> None:
        if hasattr(self, "J"):
            raise Refused("initialize", "it is already fitted")
        super().initialize()

    def _unrestricted(self, member: str) -> None:
        if self.barrier.any():
            raise Refused(member, RESTRICTED)

    def cdf(self, X: Array) -> Array:
        """The arms' chances, from their log odds against the first."""
        self._unrestricted("cdf")
        return softmax(np.column_stack([np.zeros(len(X)), X]), axis=1)

    def predict(self, params: Any, exog: Any = None, which: str = "mean") -> Array:
        """The arms' chances, or with which="linear" their log odds against the first."""
        if which not in ("mean", "linear"):
            raise Refused(f"predict(which={which!r})")
        if which == "mean" and (exog is None or np.array_equal(exog, self.exog)):
            return self.chances(params)
        self._unrestricted("predict for other rows or for log odds")
        return super().predict(
            np.asarray(params), None if exog is None else np.asarray(exog), which
        )


def _table(caption: str, names: Iterable[str], columns: Iterable[Array], alpha: float) -> Grid:
    """From columns of estimates, errors, statistics, p-values, and lower and upper limits."""
    rows = tuple(
        (name, number(estimate), number(se), f"{z:.2f}", p_value(p), number(low), number(high))
        for name, estimate, se, z, p, low, high in zip(names, *columns)
    )
    limits = f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%"
    return Grid(caption, ("", "estimate", "se", "statistic", "p", *limits), rows)


class _Margins(DiscreteMargins):
    def summary(self, alpha: float = 0.05) -> Document:
        """The marginal effects on each arm's chance, as text, HTML or LaTeX."""
        arms = self.summary_frame(alpha).groupby(level=0, sort=False)
        tables = (
            _table(str(arm), part.index.get_level_values(1), part.to_numpy().T, alpha)
            for arm, part in arms
        )
        return Document(
            "Marginal effects ({method}, at {at})".format(**self.margeff_options), (*tables,)
        )


@_keeping(
    "bse conf_int cov_params f_test llr normalized_cov_params pvalues resid_misclassified t_test "
    "tvalues use_t wald_test"
)
class PropensityResults(MultinomialResults):
    """The fit as arrays, with sandwich errors. With clusters, tests use Student's t."""

    def __init__(
        self, model: PropensityLogit, study: Study, coef: Array, null: Array, converged: bool
    ) -> None:
        params = coef[:, 1:] - coef[:, :1]
        chance, received = model.chances(params), (np.arange(study.n), study.arm)
        self._sandwich = sandwich(study, chance, model.penalty)
        self._under_null = sandwich(study, null, model.penalty)
        self._weighted, clusters = bool(np.ptp(study.weight)), self._sandwich.clusters
        self._logs = [float(study.weight @ np.log(p[received])) for p in (chance, null)]
        self.__dict__.update(
            model=model, params=params, J=model.J, K=model.K, nobs=study.n, k_constant=1, scale=1.0,
            df_model=model.df_model, df_resid=model.df_resid, method="penalised MLE",
            converged=converged, mle_retvals={"converged": converged}, _cache={},
            normalized_cov_params=self._sandwich.covariance(), _use_t=clusters is not None,
            cov_type="HC0" if clusters is None else "cluster",
            df_resid_inference=model.df_resid if clusters is None else clusters - 1,
        )  # fmt: skip

    @property
    def _sampled(self) -> bool:
        return self._weighted or self._sandwich.clusters is not None

    @property
    def llf(self) -> float:
        """The weighted log likelihood at the fit, without the ridge."""
        return self._logs[0]

    @property
    def llnull(self) -> float:
        """That of intercepts alone, where each patient has the same arms open to them."""
        return self._logs[1]

    @cached_property
    def llr_pvalue(self) -> float:
        """The test of no association, corrected for weights, clusters and the ridge."""
        return self._under_null.ratio_p_value(self.llr, self._sampled)

    @property
    def prsquared(self) -> float:
        """McFadden's share of the null log likelihood that the covariates explain."""
        return 1 - self.llf / self.llnull if self.llnull else np.nan

    def _criterion(self, member: str, price: float) -> float:
        if self._sampled:
            raise Refused(member, SAMPLED)
        return price * self.params.size - 2 * self.llf

    @property
    def aic(self) -> float:
        return self._criterion("aic", 2)

    @property
    def bic(self) -> float:
        return self._criterion("bic", np.log(self.nobs))

    @property
    def fittedvalues(self) -> Array:
        """Each patient's log odds of each later arm against the first."""
        self.model._unrestricted("fittedvalues")
        return self.model.exog @ self.params

    @property
    def resid_response(self) -> Array:
        """The indicator of the arm received, less its chance."""
        return self.model.wendog - self.predict()

    def predict(self, exog: Any = None, transform: bool = True, which: str = "mean") -> Any:
        """The arms' chances for the fitted rows, or for a frame of the design's columns."""
        if not isinstance(exog, pd.DataFrame):
            return self.model.predict(self.params, exog, which)
        names = self.model.exog_names[1:]
        if absent := [name for name in names if name not in exog]:
            raise MomlError(
                f"predict takes the design's columns, and {absent} are missing. Add them."
            )
        design = np.c_[np.ones(len(exog)), exog[names].to_numpy(float)]
        return pd.DataFrame(self.predict(design, which=which), exog.index, self.model.arms)

    def pred_table(self) -> pd.DataFrame:
        """Counts of patients, by the arm received (rows) and the most probable one (columns)."""
        counts, arms = np.zeros((self.J, self.J)), self.model.arms
        np.add.at(counts, (self.model.endog, self.predict().argmax(axis=1)), 1)
        return pd.DataFrame(counts, arms, arms.rename("predicted"))

    def get_margeff(
        self,
        at: str = "overall",
        method: str = "dydx",
        atexog: Any = None,
        dummy: bool = False,
        count: bool = False,
    ) -> DiscreteMargins:
        """statsmodels' marginal effects, where its plain means and normal tests apply."""
        self.model._unrestricted("get_margeff")
        if self._sampled:
            raise Refused("get_margeff", "statsmodels would ignore the weights or clusters")
        return _Margins(self, (at, method, atexog, dummy, count))

    def _get_endog_name(
        self, yname: str, yname_list: Any, all: bool = False
    ) -> tuple[str, list[str]]:
        return yname, [f"{yname}={arm}" for arm in self.model.arms[0 if all else 1 :]]

    def summary(self, *, alpha: float = 0.05) -> Document:
        """The coefficients and the test of no association, as text, HTML or LaTeX."""
        model, clusters = self.model, self._sandwich.clusters
        closed = model.barrier.any(axis=0).sum()
        lines = {
            "Patients": count(self.nobs) + ", weighted" * self._weighted,
            "Restricted": f"{count(closed)} patients lacked some arm" if closed else "",
            "Errors": "robust" + (f", for {count(clusters)} clusters" if clusters else ""),
            "Log likelihood": f"{self.llf:.1f}, and {self.llnull:.1f} without covariates",
            "No association": f"p {p_value(self.llr_pvalue)}" if self.K > 1 else "",
            "Warning": "" if self.converged else "the fit did not converge",
        }
        statistics = self.params, self.bse, self.tvalues, self.pvalues
        tables = (
            _table(
                f"Log odds of {arm} against {model.arms[0]}",
                model.exog_names,
                [*(a[:, j] for a in statistics), *limits.T],
                alpha,
            )
            for j, (arm, limits) in enumerate(zip(model.arms[1:], self.conf_int(alpha)))
        )
        fields = Fields(tuple(item for item in lines.items() if item[1]))
        return Document(f"Multinomial logit of {model.endog_names}", (fields, *tables))

    summary2 = summary


def _by_arm(member: str, rows: str) -> property:
    def get(self: Any) -> pd.DataFrame:
        values, model = getattr(self._results, member), self._results.model
        return pd.DataFrame(values, getattr(model.data, rows), model.arms[-values.shape[1] :])

    return property(get)


@_keeping("conf_int cov_params")
class PropensityModel(MultinomialResultsWrapper):
    """The fit, labelled by the arms, the design's columns and the patients' index."""

    params, bse, tvalues, pvalues = (
        _by_arm(member, "xnames") for member in ("params", "bse", "tvalues", "pvalues")
    )
    fittedvalues = _by_arm("fittedvalues", "row_labels")
    resid_response = _by_arm("resid_response", "row_labels")
