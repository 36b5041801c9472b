"""What a user must be told before trusting a fit. Each function gives sentences, or none."""

import numpy as np
import pandas as pd

from ..fitting.policy import Policy
from ..fitting.prepared import Prepared
from ..nuisance import dropout
from .diagnostics import overlap_problems
from .refits import Refits


def about_fit(policy: Policy, training: Refits) -> list[str]:
    """All that is warned of at fitting."""
    found = []
    if not policy.learned.converged:
        found.append(
            "The fit did not converge, so the rule may be off its optimum. Try a larger lam, a "
            "softer loss or standardize=True."
        )
    if problems := overlap_problems(policy, training, least=0.05):
        found.append(
            f"Lack of overlap. {' '.join(problems)} The arms cannot be compared for these "
            "patients; see fit.eligible() and fit.propensity.diagnostics()."
        )
    return found + about_data(policy, training)


def about_data(policy: Policy, training: Refits) -> list[str]:
    """Signs that the data or the arguments are not what the user takes them for."""
    study = training.prepared.study
    nobody = [
        f"No patient is eligible for arm {study.labels[j]!r}. Check its condition in eligible=."
        for j in np.flatnonzero(~study.eligible.any(axis=0))
    ]
    checks = (_weights, _follow_up, _foretold, _imputed_confounders)
    return nobody + contradicted(training.prepared) + sum((c(policy, training) for c in checks), [])


def _weights(policy: Policy, training: Refits) -> list[str]:
    prepared, assignment = training.prepared, training.assignment
    study, inverse = prepared.study, prepared.inverse
    heaviest = inverse.argmax()
    if inverse[heaviest] > max(study.n, 1000):
        row = training.frame.index[prepared.position[heaviest]]
        return [
            f"Row {row} has a propensity of {1 / inverse[heaviest]:.2g} for the arm that it "
            "received, so that one patient outweighs the study. Check propensity=."
        ]
    cut = (assignment.probabilities * assignment.bounds)[np.arange(study.n), study.arm] < 1
    if cut.mean() > 0.25:
        return [
            f"max_weight= bounds {cut.mean():.0%} of the weights, which leaves confounding to the "
            "outcome model alone. Raise it."
        ]
    return []


def contradicted(prepared: Prepared) -> list[str]:
    """Known propensities under which an arm's weights are far from adding up to the study."""
    study = prepared.study
    if study.known is None:
        return []
    received = (study.arm[:, None] == np.arange(study.k)) * prepared.inverse[:, None]
    excess = received - ((study.known != 0) & ~prepared.untried)
    if study.cluster is not None:
        excess = pd.DataFrame(excess).groupby(study.cluster).sum().to_numpy()
    if (np.abs(excess.sum(axis=0)) <= 6 * np.linalg.norm(excess, axis=0) + 0.1 * study.n).all():
        return []
    counts = ", ".join(f"{arm}: {n}" for arm, n in zip(study.labels, np.bincount(study.arm)))
    return [
        f"The known propensities do not fit the arms' sizes ({counts}), so values and their "
        "intervals may be wrong. Check propensity=, or let it be estimated."
    ]


def _follow_up(policy: Policy, training: Refits) -> list[str]:
    study = training.prepared.study
    if study.event is None:
        return []
    followed = np.bincount(study.arm, study.y >= study.endpoint.horizon, study.k)
    censored = np.bincount(study.arm, ~dropout.known(study), study.k)
    return [
        f"Only {followed[j]:.0f} on arm {study.labels[j]!r} are followed to the horizon, and stand "
        f"for {censored[j]:.0f} censored before it. Its interval is unreliable; lower horizon=."
        for j in np.flatnonzero((followed < 10) & (censored > 5 * np.maximum(followed, 2)))
    ]


def _foretold(policy: Policy, training: Refits) -> list[str]:
    """A `.` that took in what the outcome was computed from."""
    study = training.prepared.study
    if not training.account.dot or study.event is not None:
        return []
    patients = training.sample(2000)
    rows = np.flatnonzero(~np.isnan(study.y[: len(patients.z)]))
    errors = study.y[rows] - policy.outcome.mean(patients.z)[rows, study.arm[rows]]
    if len(rows) < 5 * study.z.shape[1] or errors.var() > 0.002 * study.y[rows].var():
        return []
    return [
        f"The covariates predict {policy.reader.outcome} almost exactly. `.` may have taken in "
        "columns that it was computed from: subtract them, as in `. - after`."
    ]


def _imputed_confounders(policy: Policy, training: Refits) -> list[str]:
    study, frame, found = training.prepared.study, training.frame, []
    if study.known is not None or not len(study.assignment):
        return []
    arm = training.prepared.restore(study.arm)
    for name, count in training.account.imputed_by_column.items():
        if count > 0.1 * study.n and name in frame and frame[name].dtype.kind in "fi":
            values = frame[name].astype(float)
            groups = values.groupby(arm)
            if (
                (groups.mean() - values.mean()).abs() > 0.1 * values.std() + 3 * groups.sem()
            ).any():
                found.append(name)
    return [
        f"Imputed covariates differ between the arms ({', '.join(found)}), so some confounding by "
        "them remains. Compare the result with missing='drop'."
    ] * bool(found)


def reused(training: Refits | None, frame: pd.DataFrame, argument: str) -> list[str]:
    """Rows that are passed off as new but were fitted."""
    if training is None:
        return []
    shared = training.frame.select_dtypes("number").columns.intersection(frame.columns)
    if not len(shared):
        return []
    old, new = (pd.util.hash_pandas_object(one[shared]) for one in (training.frame, frame))
    return [
        f"{argument} holds the patients that the rule was fitted on, and they flatter it. "
        "Leave it out to use held-out folds."
    ] * bool(new.isin(old).mean() > 0.9)
