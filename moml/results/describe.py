"""A fit's data and settings, in words."""

from typing import Any

import numpy as np

from ..data.conditions import in_words
from ..evaluation.refits import Refits
from ..evaluation.value import Values
from ..fitting.policy import Policy
from ..learners.options import Gaussian
from ..render.numbers import count, number, percent
from .accounts import accounted, listed

METHODS = {
    "moml": "MOML",
    "owl_ovr": "one-versus-rest OWL",
    "owl_ovo": "one-versus-one OWL",
    "fbsvm": "FB-SVM",
    "qlearning": "Q-learning",
}
PENALTIES = {
    "adaptive": "adaptive group lasso",
    "group": "group lasso",
    "l1": "lasso",
    "l2": "ridge",
}


def title(policy: Policy) -> str:
    kernel = policy.options.kernel
    name = (
        "Gaussian-kernel"
        if isinstance(kernel, Gaussian)
        else {"auto": "blended"}.get(kernel, kernel)
    )
    return f"Individualised treatment rule: {name} {METHODS[policy.options.method]}"


def measure(policy: Policy) -> str:
    """What a value is."""
    return policy.reader.endpoint.measure


def outcome(policy: Policy) -> str:
    better = "higher" if policy.options.maximize else "lower"
    return f"{policy.reader.endpoint.described(policy.reader.outcome)}; {better} is better"


def uses(policy: Policy) -> str:
    """All that a recommendation depends on."""
    conditions = (one.expression.columns for one in policy.reader.eligibility.values())
    limiting = dict.fromkeys([*policy.overlap.variables, *(n for c in conditions for n in c)])
    if not limiting:
        return listed(policy.selected) or "no covariate" + " in its scores" * bool(limits(policy))
    scores = f"{listed(policy.selected)} in its scores, and " * bool(policy.selected)
    return f"{scores}{listed(limiting)} in its limits"


def eligibility(policy: Policy) -> list[str]:
    """A sentence for each condition of `eligible=`."""
    return [f"{arm} only if {text}." for arm, text in policy.reader.conditions.items()]


def limits(policy: Policy) -> list[str]:
    """A sentence for each condition under which the rule holds an arm back."""
    reader, older = policy.reader, policy.overlap.by_columns
    found = eligibility(policy)
    barred: dict[Any, list[str]] = {}
    for one in policy.overlap.limits:
        text = f"{in_words(one.region)} ({count(one.patients)} patients)"
        barred.setdefault(reader.labels[one.arm or 0], []).append(text)
    for arm, text in older.texts(reader) if older else []:
        barred.setdefault(arm, []).append(text)
    found += [f"{arm} is not offered if {', or if '.join(texts)}." for arm, texts in barred.items()]
    asked = (one.question for limit in policy.overlap.limits for one in limit.region)
    found += fills({one.variable: one.fill for one in asked})
    if barred and len({*barred, *reader.conditions}) == len(reader.labels):
        found.append("An arm is offered after all to a patient who would have none.")
    return found


def fills(values: dict[str, Any]) -> list[str]:
    """A sentence for each variable whose gaps are filled."""
    return [
        f"A missing {name} counts as {f'{fill:.6g}' if isinstance(fill, float) else fill}."
        for name, fill in values.items()
        if fill is not None
    ]


def single_arms(policy: Policy, values: Values | None) -> tuple[list[str], list[str]]:
    """The names of the single arms' rows, and a note on those that do not cover everyone.

    Without the values of the fitted rows, it marks every arm that has a limit.
    """
    limited = {*policy.reader.eligibility, *(one.arm for one in policy.overlap.limits)}
    shares = ""
    if values is not None and (part := np.flatnonzero(values.covered < 1).tolist()):
        limited = set(part)
        shares = (
            f" ({'; '.join(f'arm {policy.arms[j]}: {percent(values.covered[j])}' for j in part)})"
        )
    names = [f"All {arm}{'*' * (j in limited)}" for j, arm in enumerate(policy.arms)]
    note = f"* Only the patients who may have that arm{shares}; the rest follow the rule."
    return names, [note] * bool(limited)


def arms(policy: Policy) -> str:
    return f"{len(policy.reader.labels)} arms (column {policy.reader.treatment})"


def study(policy: Policy, refits: Refits) -> tuple[tuple[str, str], ...]:
    """The lines that say what was fitted."""
    reader, account = policy.reader, refits.account
    dropped = [f"{name} ({reason})" for name, reason in account.dropped_columns.items()]
    lines = {
        "Outcome": outcome(policy),
        "Design": _design(policy, refits),
        "Patients": patients(refits),
        "Rule from": "" if reader.terms == account.dot else listed(reader.terms) or "no covariate",
        "Adjusted": listed(reader.adjust_terms),
        "Dot means": listed(account.dot, 100),
        "Left out": listed(dropped),
    }
    return tuple((name, text) for name, text in lines.items() if text)


def _design(policy: Policy, refits: Refits) -> str:
    reader, study = policy.reader, refits.prepared.study
    if reader.propensity_kind == "estimated" and len(study.assignment):
        terms = listed(dict.fromkeys(reader.z_terms[j] for j in study.assignment))
        terms = "all the covariates" if len(study.assignment) == study.z.shape[1] > 3 else terms
        assignment = f"propensities estimated from {terms}, assuming no other confounder"
    elif study.known is None:
        assignment = "taken as randomised, in the observed shares"
    else:
        assignment = "known propensities"
    parts = [arms(policy), assignment]
    if reader.weights is not None:
        parts.append(f"weighted by {reader.weights}")
    if refits.account.repeats:
        parts.append(f"clustered as {refits.account.repeats}")
    elif study.cluster is not None:
        parts.append(f"{count(len(set(study.cluster.tolist())))} clusters by {reader.cluster}")
    return "; ".join(parts)


def patients(refits: Refits) -> str:
    parts = accounted(refits.account)
    study = refits.prepared.study
    if unknown := (~study.seen).sum():
        parts.append(f"{count(unknown)} {study.endpoint.unknown_name} weighted for")
    return "; ".join(parts)


def shape(policy: Policy) -> str:
    """What kind of function the rule is."""
    kernel = policy.options.kernel
    if kernel == "auto":
        parts = [f"{row['kernel']} {percent(row['weight'])}" for row in policy.tuned.chosen]
        return f"Chosen on held-out patients: {', '.join(parts)}"
    if isinstance(kernel, Gaussian):
        return "Gaussian kernel" + " with a weight per covariate" * kernel.weighted
    return "Linear classifiers, combined"


def settings(policy: Policy) -> str:
    options, chosen = policy.options, policy.tuned.chosen[0]
    parts = []
    if options.method != "qlearning":
        rewards = {
            "raw": "raw reward (Zhang et al. 2020)",
            "doubly_robust": "doubly robust reward (extends Zhang et al. 2020)",
        }
        parts += [rewards[options.reward], f"{chosen['loss']} loss"]
    if options.kernel != "auto":
        parts.append(f"{PENALTIES[options.penalty]}, lam {number(chosen['lam'])}")
    if options.tuned:
        parts.append(f"tuned by held-out {options.criterion}")
    return "; ".join([*parts, f"random_state {options.random_state}"])
