"""A fit's data and settings, in words."""

from collections.abc import Iterable

from ..evaluation.refits import Refits
from ..fitting.policy import Policy
from ..learners.options import Gaussian
from ..nuisance import dropout
from ..render.numbers import count, number, percent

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


def listed(names: Iterable[str], most: int = 30) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" * (len(names) > most)
    return ", ".join(names[:most]) + more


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
    endpoint = policy.reader.endpoint
    return {
        "continuous": "Mean outcome",
        "binary": "Risk of the outcome",
        "rmst": f"Restricted mean survival to {endpoint.horizon or 0:g}",
        "survival": f"Chance of surviving to {endpoint.horizon or 0:g}",
    }[endpoint.kind]


def outcome(policy: Policy) -> str:
    reader = policy.reader
    kind = {"continuous": "", "binary": " (yes/no)"}.get(reader.endpoint.kind)
    kind = f", {measure(policy).lower()}" if kind is None else kind
    return f"{reader.outcome}{kind}; {'higher' if policy.options.maximize else 'lower'} is better"


def arms(policy: Policy) -> str:
    return f"{len(policy.reader.labels)} arms (column {policy.reader.treatment})"


def study(policy: Policy, training: Refits) -> tuple[tuple[str, str], ...]:
    """The lines that say what was fitted."""
    reader, account = policy.reader, training.account
    dropped = [f"{name} ({reason})" for name, reason in account.dropped_columns.items()]
    lines = {
        "Outcome": outcome(policy),
        "Design": _design(policy, training),
        "Patients": patients(training),
        "Rule from": "" if reader.terms == account.dot else listed(reader.terms) or "no covariate",
        "Adjusted": listed(reader.adjust_terms),
        "Dot means": listed(account.dot, 100),
        "Left out": listed(dropped),
        "Eligible": "; ".join(f"{arm} if {text}" for arm, text in reader.conditions.items()),
    }
    return tuple((name, text) for name, text in lines.items() if text)


def _design(policy: Policy, training: Refits) -> str:
    reader, study = policy.reader, training.prepared.study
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
    if study.cluster is not None:
        parts.append(f"{count(len(set(study.cluster.tolist())))} clusters by {reader.cluster}")
    return "; ".join(parts)


def patients(training: Refits) -> str:
    account = training.account

    def by_column(counts: dict[str, int]) -> str:
        return listed(f"{name} {count(n)}" for name, n in counts.items())

    parts = [f"{count(account.used)} used of {count(account.given)}"]
    if account.dropped:
        columns = by_column(account.missing_by_column)
        parts.append(f"{count(account.dropped)} dropped for missing values ({columns})")
    if account.empty:
        parts.append(f"{count(account.empty)} empty rows skipped")
    if account.zero_weights:
        parts.append(f"{count(account.zero_weights)} with weight 0 left out")
    if account.imputed_by_column:
        parts.append(f"imputed {by_column(account.imputed_by_column)}")
    if unknown := (~dropout.known(training.prepared.study)).sum():
        state = "missing outcomes" if training.prepared.study.event is None else "censored patients"
        parts.append(f"{count(unknown)} {state} weighted for")
    return "; ".join(parts)


def shape(policy: Policy) -> str:
    """What kind of function the rule is."""
    kernel = policy.options.kernel
    if kernel == "auto":
        parts = [f"{row['kernel']} {percent(row['weight'])}" for row in policy.learned.chosen]
        return f"Chosen on held-out patients: {', '.join(parts)}"
    if isinstance(kernel, Gaussian):
        return "Gaussian kernel" + " with a weight per covariate" * kernel.weighted
    return "Linear classifiers, combined"


def settings(policy: Policy) -> str:
    options, chosen = policy.options, policy.learned.chosen[0]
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
