"""The one call that fits a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from . import intake
from .errors import MomlError, warn
from .evaluation.refits import Refits
from .fitting.policy import policy_of
from .fitting.prepared import prepare, split
from .fitting.procedure import Procedure
from .formula.scope import caller_scope
from .learners.options import Gaussian, Options, resolve
from .optimise.losses import Hinge, Loss
from .parallel import working
from .results import concerns
from .results.analysis import Analysis
from .results.result import Result


def moml(
    formula: str,
    data: Any,
    *,
    treatment: str,
    propensity: Any = None,
    max_weight: float | None = None,
    reference: Any = None,
    maximize: bool = True,
    adjust: str | None = None,
    method: str = "moml",
    reward: str | None = None,
    loss: Loss | str | Sequence[Loss | str] | None = None,
    penalty: str | None = None,
    kernel: str | Gaussian = "linear",
    lam: float | Sequence[float] | None = None,
    cv: int = 5,
    validation: Any = None,
    criterion: str | None = None,
    standardize: bool = True,
    weights: str | None = None,
    cluster: str | None = None,
    cost: Mapping[Any, float] | pd.Series | None = None,
    eligible: Mapping[Any, str] | None = None,
    horizon: float | None = None,
    estimand: str | None = None,
    dropout: str | None = None,
    missing: str = "drop",
    random_state: int = 0,
    n_jobs: int | None = None,
    progress: bool | str = "auto",
) -> Result:
    """Learn which arm is best for each patient.

    The rule maximises the mean outcome that patients would have if they followed it. That can be
    learned if the arms were randomised, or if the covariates hold everything that bore on both
    the arm and the outcome.

    Parameters
    ----------
    formula : str
        As in R. The left side is arithmetic, a comparison or ``Surv(time, status)``; the right
        side lists what the rule may use.
    data : DataFrame
        One row a patient: pandas, polars or Arrow. It is never changed.
    treatment : str
        The column of arms. They keep a categorical's order, and are otherwise sorted.
    propensity : str, dict or DataFrame, optional
        By default, a multinomial logit on the covariates of `formula` and `adjust`.
        ``"~ a + b"``: on these. ``"~ 1"``: the arms' shares, for a simple trial. Known
        propensities are a dict or Series by arm, a column with that of the arm received, or a
        DataFrame with a column per arm.
    max_weight : float, optional
        The bound on inverse estimated propensities. By default 100, or for an arm with under a
        tenth of the patients, 10 over its share. Known propensities are never bounded.
    reference : optional
        The arm that contrasts and ratios refer to. By default, the first.
    maximize : bool
        False where a lower outcome is better.
    adjust : str, optional
        A one-sided formula of prognostic covariates or confounders that the rule may not use.
    method : {"moml", "owl_ovr", "owl_ovo", "fbsvm", "qlearning"}
        The learner.
    reward : {"doubly_robust", "raw"}, optional
        The default, "doubly_robust", is this package's extension; "raw" is the paper's estimator.
    loss : LUM, str or list, optional
        `LUM`, "logistic", "exponential", "squared" or "hinge"; a list is tuned over. By default
        ``LUM(a=1, c=0)`` for MOML and the hinge for OWL.
    penalty : {"adaptive", "group", "l1", "l2"}, optional
        By default the adaptive group lasso for a linear MOML rule, and otherwise "l2".
    kernel : {"linear", "gaussian", "auto"} or Gaussian
        "gaussian" learns a weight per covariate; ``Gaussian(weighted=False)`` is the paper's;
        "auto" blends linear and nonlinear rules on held-out data, and takes no `lam`, `penalty`
        or `standardize`.
    lam : float or list, optional
        The penalty's size. A list is tuned over. By default, a path made for the data.
    cv : int
        The number of folds, for tuning and for `Result.value`.
    validation : DataFrame, optional
        Patients to tune on, in place of folds.
    criterion : {"loss", "value"}, optional
        What tuning optimises on held-out patients. By default the loss.
    standardize : bool
        Penalise the covariates on a common scale.
    weights, cluster : str, optional
        Columns of sampling weights, and of groups whose outcomes are correlated.
    cost : dict or Series, optional
        Each arm's cost in outcome units. It counts against the arm in either direction.
    eligible : dict, optional
        An arm to the condition for having it, such as ``{"metformin": "egfr > 30"}``.
    horizon : float, optional
        The time at which a ``Surv`` outcome is judged.
    estimand : {"rmst", "survival"}, optional
        Restricted mean survival (the default), or the chance of surviving to the horizon.
    dropout : str, optional
        A one-sided formula for censoring or missing outcomes, which are weighted for. By default
        the arm and all the covariates; ``"~ 1"`` is the arm alone.
    missing : {"drop", "impute", "raise"}
        What to do with missing covariates. The summary counts them.
    random_state : int
        Decides the folds.
    n_jobs : int, optional
        Workers for the refits of `value`, `stability` and `compare`. It changes no number.
    progress : bool or "auto"
        "auto" shows a bar once work has taken two seconds.

    Returns
    -------
    Result

    References
    ----------
    Zhang, Chen, Fu, He, Zhao and Liu (2020). Multicategory outcome weighted margin-based learning
    for estimating individualized treatment rules. Statistica Sinica 30, 1857-1879.

    Examples
    --------
    >>> from moml import datasets, moml
    >>> trial = datasets.simulate(1, n=600)
    >>> fit = moml("y ~ x1 + x2 + x3 + x4", trial, treatment="arm", propensity="~ 1")
    >>> fit.selected
    ['x1', 'x2']
    >>> bool((fit.predict(trial) == trial.best).mean() > 0.85)
    True
    """
    options = resolve(
        method=method, reward=reward, loss=loss, penalty=penalty, kernel=kernel, lam=lam, cv=cv,
        criterion=criterion, standardize=standardize, maximize=maximize, random_state=random_state,
    )  # fmt: skip
    if not options.tuned and (validation is not None or criterion is not None):
        raise MomlError(
            "One loss and one lam leave nothing to tune, so validation= and criterion= do not "
            "apply. Leave them out, or give lam a list."
        )
    scope = caller_scope(1)
    with working(n_jobs, progress):
        taken = intake.read(
            formula, data, treatment=treatment, propensity=propensity, adjust=adjust,
            reference=reference, weights=weights, cluster=cluster, cost=cost, eligible=eligible,
            horizon=horizon, estimand=estimand, dropout=dropout, missing=missing, scope=scope,
        )  # fmt: skip
        reader, frame, account = taken.reader, taken.frame, taken.account
        _check(options, reader, max_weight)
        procedure, seed = Procedure(options), options.random_state
        learner = procedure.learners.propensity
        prepared, allocation = prepare(taken, seed, max_weight, learner)
        del taken  # the prepared study has its own copy of the design
        split(prepared.study, options.cv)
        if validation is not None:
            held = reader.read(validation, scope=scope, name="validation=")
            intake.check_not_fitted(reader, frame, held.frame, "validation=")
            if held.account.dropped:
                warn(
                    f"{held.account.dropped} rows of validation= lack a covariate and are not used."
                )
            other = prepare(held, seed, max_weight, learner, allocation.overlap)[0]
            procedure = replace(procedure, validation=other)
        fitted = procedure.fit(prepared)
        if allocation.model is not None and not allocation.model.converged:
            fitted = fitted._replace(tuned=replace(fitted.tuned, converged=False))
        bound = None if max_weight is None else float(max_weight)
        policy = policy_of(fitted, prepared, reader, options, bound, allocation.overlap)
        weighted = fitted.nuisance.weighted
    refits = Refits(
        frame, account, prepared, allocation, procedure, policy.rule, weighted, n_jobs, progress
    )
    concerns.check_foretold(policy, refits)
    for message in concerns.about_fit(policy, refits):
        warn(message)
    return Result(Analysis(policy, prepared.study.n, refits))


def _check(options: Options, reader: intake.Reader, max_weight: Any) -> None:
    k = len(reader.labels)
    if options.method == "moml" and Hinge() in options.losses and k > 2:
        raise MomlError(
            f"loss='hinge' is not Fisher consistent for {k} arms (Theorem 4): it can pick the "
            "wrong one however large the study. Use LUM(a=1, c=1000), which is nearly the hinge."
        )
    if max_weight is None:
        return
    if (
        isinstance(max_weight, bool)
        or not isinstance(max_weight, Real)
        or not float(max_weight) > 1
    ):
        raise MomlError(
            f"max_weight={max_weight!r} cannot be used. Give a number above 1, or None."
        )
    if reader.propensity_kind not in ("estimated", "shares"):
        warn("max_weight= bounds estimated propensities. These are known, and are used as given.")
