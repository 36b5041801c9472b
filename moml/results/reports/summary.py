"""The summary of a fit: the answer in words, and then the evidence."""

import numpy as np

from ..._version import __version__
from ...evaluation import concerns
from ...evaluation.diagnostics import overlap_problems
from ...fitting.policy import Policy
from ...learners.rules import LinearRule
from ...nuisance import dropout
from ...render.document import Document, Fields, Paragraph, Table
from ...render.numbers import count, formatter, number, p_value, percent
from .. import describe
from ..fit import Fit
from .values import value_format, value_rows

MOST_COEFFICIENTS = 40


def brief(fit: Fit) -> Document:
    """What a bare result shows. It refits nothing."""
    policy = fit._policy
    fields = [
        ("Outcome", describe.outcome(policy)),
        ("Design", describe.arms(policy)),
        ("Patients", describe.patients(fit._fitted) if fit._fitted else count(fit.nobs)),
        ("Rule uses", describe.listed(fit.selected) or "no covariate"),
    ]
    if fit._fitted is not None:
        shares = np.bincount(fit._fitted.choice, minlength=len(policy.arms)) / fit.nobs
        parts = [f"{arm} for {percent(share)}" for arm, share in zip(policy.arms, shares) if share]
        fields.append(("Recommends", ", ".join(parts)))
    if not fit.converged:
        fields.append(("Warning", "NOT CONVERGED"))
    hint = Paragraph("summary() says whether the rule beats giving everyone one arm.")
    return Document(describe.title(policy), (Fields(tuple(fields)), hint))


def full(fit: Fit) -> Document:
    policy, training = fit._policy, fit._training
    blocks = (
        Paragraph(_verdict(fit), strong=True),
        Fields(describe.study(policy, training)),
        _values(fit),
        _arms(fit),
        _rule(fit),
        Fields((*_checks(fit), ("Settings", f"{describe.settings(policy)}; moml {__version__}"))),
    )
    return Document(describe.title(policy), blocks)


def _verdict(fit: Fit) -> str:
    policy, values = fit._policy, fit._default_values()
    table, best = values.table(0.95).iloc[2:], values.best_arm(policy.options.sign)
    unbeaten = np.flatnonzero(~(table.gain_lower > 0) & values.offered)
    if len(unbeaten) and best not in unbeaten:
        best = int(values.arm_p_values().argmax())
    row, arm = table.iloc[best], policy.reader.labels[best]
    show = value_format(values.table(0.95))
    gain = f"{show(row.gain)} (95% CI {show(row.gain_lower)} to {show(row.gain_upper)})"
    start = "" if fit.converged else "The fit did NOT CONVERGE, so treat all of this with care. "
    prepared = fit._training.prepared
    choices = (prepared.allowed & ~prepared.untried).sum(axis=1)
    if (alone := np.mean((choices < 2) & (prepared.study.eligible.sum(axis=1) > 1))) > 0.5:
        start += (
            f"The arms CANNOT BE COMPARED for {percent(alone)} of the patients, whose covariates "
            "all but decide their arm (see Overlap). "
        )
    if not len(unbeaten):
        return f"{start}Tailoring BEATS every single arm. It gains {gain} over the best, arm {arm}."
    start += f"Tailoring is NOT SHOWN to beat giving everyone arm {arm}: "
    if row.gain_se == 0:
        return f"{start}the rule gives that arm to everyone who can have it."
    return f"{start}the gain is {gain}. This does not show that the two are equivalent."


def _values(fit: Fit) -> Table:
    policy, values = fit._policy, fit._default_values()
    table, p, sign = values.table(0.95), values.p_values(), policy.options.sign
    arms = [f"All {label}" for label in policy.reader.labels]
    arms[values.best_arm(sign)] += " (best)"
    header = ("", "Value", "95% CI", "Gain of rule", "95% CI", "p")
    rows = value_rows(table, ["Rule", "As observed", *arms])
    rows = [(*row, p_value(p[i]) if i else "") for i, row in enumerate(rows)]
    if values.cost is not None:
        show, outcomes = value_format(table), table.estimate + sign * table.cost
        rows = [(*row, show(y), show(cost)) for row, y, cost in zip(rows, outcomes, table.cost)]
    overall = f"= {p_value(values.arm_p_values().max())}".replace("= <", "< ")
    notes = [
        f'p {overall} for "the rule beats every single arm". '
        "Each p is twice the one-sided p for a positive gain; this is the largest among the arms.",
        "Each patient is scored by a rule that was tuned and fitted without them, which may differ "
        "from the final rule below.",
    ]
    if (sign * (table.estimate.iloc[2:] - table.estimate.iloc[0]) > 0).all():
        notes.append("Where arms are nearly tied, that can put the rule below all of them.")
    if not fit._training.prepared.allowed.all():
        notes.append('"All" gives the arm to those eligible for it; the rest follow the rule.')
    if fit._training.account.dropped:
        notes.append(
            "The values describe the patients with complete covariates, not those left out."
        )
    folds = policy.options.cv
    net = "" if values.cost is None else " net of cost"
    return Table(
        f"{describe.measure(policy)}{net}, out of sample (doubly robust, {folds} folds)",
        header + (() if values.cost is None else ("Outcome", "Cost")),
        tuple(rows),
        tuple(notes),
    )


def _arms(fit: Fit) -> Table:
    policy, training = fit._policy, fit._training
    study, followed, chosen = training.prepared.study, training.followed, training.choice

    def counts(rows: np.ndarray, arm: np.ndarray = study.arm) -> list[str]:
        return [count(n) for n in np.bincount(arm[rows], minlength=study.k)]

    seen = dropout.known(study)
    rows = [("Received", *counts(np.ones(study.n, dtype=bool)))]
    if study.event is not None:
        rows.append(
            ("Events by the horizon", *counts(study.event & (study.y <= study.endpoint.horizon)))
        )
        rows.append(("Censored before it", *counts(~seen)))
        rows.append(("Followed to it", *counts(study.y >= study.endpoint.horizon)))
    else:
        rows += [("Outcome missing", *counts(~seen))] * (not seen.all())
        means = np.bincount(study.arm, followed.y) / np.bincount(study.arm, seen)
        rows.append(("Crude mean", *map(formatter(means), means)))
    if study.cost.any():
        rows.append(("Cost", *map(formatter(study.cost), study.cost)))
    for name, barred in (
        ("Not eligible", ~study.eligible),
        ("No overlap", study.eligible & ~training.prepared.allowed),
    ):
        rows += [(name, *map(count, barred.sum(axis=0)))] * bool(barred.any())
    given = np.bincount(chosen, minlength=study.k)
    rows.append(("Recommended", *(f"{count(n)} ({percent(n / study.n)})" for n in given)))
    rows.append(("  and received it", *counts(chosen == study.arm)))
    effects, note = _effects(fit)
    return Table("Arms", ("", *map(str, policy.arms)), (*rows, effects), (note,))


def _effects(fit: Fit) -> tuple[tuple[str, ...], str]:
    """The median ratio to the reference arm, or the median contrast for a signed outcome."""
    policy, study = fit._policy, fit._training.prepared.study
    reference, patients = policy.reader.reference, fit._training.sample()
    label, probability = policy.reader.labels[reference], study.endpoint.is_probability
    if np.nanmin(study.y) >= 0:
        effects, name = (
            policy.reward_ratios(patients, reference),
            "Risk ratio" if probability else "Ratio",
        )
        name = "Survival ratio" if study.endpoint.kind == "survival" else name
        source = (
            "by Theorem 5, where determined"
            if policy.ratios == "theorem"
            else "from the outcome model"
        )
    else:
        expected, name = policy.expected(patients), "Difference"
        effects, source = expected - expected[:, [reference]], "from the outcome model"
    medians = [np.median(a[~np.isnan(a)]) if (~np.isnan(a)).any() else np.nan for a in effects.T]
    note = f"* Median over patients, in sample, {source}."
    if study.endpoint.kind == "binary":
        note += " Gains and contrasts are risk differences."
    return (f"{name} to {label}*", *map(formatter(medians), medians)), note


def _rule(fit: Fit) -> Table | Fields:
    policy = fit._policy
    unused = [term for term in policy.reader.terms if term not in fit.selected]
    if not isinstance(policy.learned.rule, LinearRule):
        items = [
            ("Rule", describe.shape(policy)),
            ("Uses", describe.listed(fit.selected) or "no covariate"),
        ]
        return Fields((*items, *[("Unused", describe.listed(unused))] * bool(unused)))
    coef = fit.coef()
    coef = coef[np.r_[True, coef.iloc[1:].any(axis=1)]]
    rows = [(term, *map(formatter(row), row)) for term, row in zip(coef.index, coef.to_numpy())]
    notes = ["Scores rank the arms and are not effects. Penalised, so no SEs or p-values."]
    if len(rows) > MOST_COEFFICIENTS:
        notes.append(f"coef() has {len(rows) - MOST_COEFFICIENTS} more rows.")
    if unused:
        notes.append(f"Not selected: {describe.listed(unused)}.")
    if policy.options.kernel == "auto":
        notes.append(f"{describe.shape(policy)}.")
    caption = "Rule: give the arm with the highest score (coefficients per unit)"
    return Table(
        caption, ("", *map(str, policy.arms)), tuple(rows[:MOST_COEFFICIENTS]), tuple(notes)
    )


def _checks(fit: Fit) -> list[tuple[str, str]]:
    policy, training = fit._policy, fit._training
    table = fit.propensity.diagnostics()
    checks = [("Fit", _fit_state(policy, all(held.converged for held in training.splits())))]
    weights = (
        f"largest {number(table.max_weight.max())}, {table.bounded.sum()} bounded; "
        f"smallest effective arm size {count(table.effective_n.min())}"
    )
    if (follow_up := training.followed.heaviest) > 1:
        weights += f"; largest weight for dropout {number(follow_up)}"
    checks.append(("Weights", weights))
    if policy.reader.z_names:
        worst = table.iloc[table.smd_after.argmax()]
        checks.append(
            (
                "Balance",
                f"largest weighted standardised difference {worst.smd_after:.2f} "
                f"({worst.least_balanced})",
            )
        )
    if problems := overlap_problems(policy, training):
        checks.append(("Overlap", " ".join(problems)))
    checks += [("Caution", text) for text in concerns.about_data(policy, training)]
    if (
        policy.options.reward == "raw"
        and abs(training.followed.y.mean()) > training.followed.y.std()
    ):
        checks.append(("Reward", "the outcome is far from 0, where raw rewards are mostly noise"))
    return [*checks, ("Influence", _influence(fit))]


def _fit_state(policy: Policy, folds_converged: bool) -> str:
    state = "converged" if policy.learned.converged else "NOT CONVERGED"
    if not folds_converged:
        state += "; a refit in the folds did not converge"
    if policy.learned.at_edge:
        state += "; the weakest penalty tried was the best"
    return state


def _influence(fit: Fit) -> str:
    """The patient whose outcome most moves the value of the arm that they received."""
    training = fit._training
    prepared, evidence = training.prepared, training.evidence(training.splits()[0])
    study, rows = prepared.study, np.arange(prepared.study.n)
    shifts = evidence.weight * (evidence.scores - evidence.mean)[rows, study.arm]
    i = np.abs(shifts).argmax()
    arm, seen = study.arm[i], dropout.known(study)
    moves = abs(shifts[i]) / (np.sqrt(fit._default_values().variance[0, 2 + arm]) or 1)
    others = study.y[seen & (rows != i)]
    far = abs(study.y[i] - np.median(others)) > 3 * np.ptp(np.quantile(others, [0.02, 0.98])) > 0
    if not far and moves < 0.8:
        return f"no patient moves an arm's value by more than {np.ceil(10 * moves) / 10} SE"
    return (
        f"row {training.frame.index[prepared.position[i]]} (outcome {study.y[i]:.6g}) moves the "
        f"value of arm {study.labels[arm]} by {number(shifts[i], 2)}, or {moves:.1f} SE"
    ) + ". That outcome is FAR FROM THE REST: check that it is not a code or a slip" * bool(far)
