"""The summary of a fit: the answer in words, and then the evidence."""

import numpy as np

from ..._version import __version__
from ...arrays import Array
from ...evaluation.effects import effect
from ...evaluation.learning import untailored
from ...evaluation.value import Values
from ...render.document import Document, Fields, Grid, Paragraph
from ...render.numbers import MISSING, count, formatter, p_value, percent
from .. import describe
from ..analysis import Analysis
from .checks import checks
from .rule import printed_rule
from .values import value_format, value_rows


def brief(fit: Analysis) -> Document:
    """What a bare result shows. It refits nothing."""
    policy = fit.policy
    lines = {
        "Outcome": describe.outcome(policy),
        "Design": describe.arms(policy),
        "Patients": describe.patients(fit.fitted) if fit.fitted else count(fit.nobs),
        "Rule uses": describe.uses(policy),
        "Limits": " ".join(describe.limits(policy)),
        "Recommends": _shares(fit) if fit.fitted else "",
        "Warning": "" if policy.tuned.converged else "NOT CONVERGED",
    }
    hint = Paragraph("summary() says whether the rule beats giving everyone one arm.")
    fields = Fields(tuple(line for line in lines.items() if line[1]))
    return Document(describe.title(policy), (fields, hint))


def _shares(fit: Analysis) -> str:
    shares = np.bincount(fit.refits.choice, minlength=len(fit.policy.arms)) / fit.nobs
    return ", ".join(f"{arm} for {percent(s)}" for arm, s in zip(fit.policy.arms, shares) if s)


def full(fit: Analysis, repeats: int) -> Document:
    policy, refits, values = fit.policy, fit.refits, fit.values(repeats=repeats)
    plain = bool(untailored(refits.choice, refits.prepared.allowed).all())
    settings = ("Settings", f"{describe.settings(policy)}; moml {__version__}")
    blocks = (
        Paragraph(_doubts(fit) + (_one_arm if plain else _verdict)(fit, values), strong=True),
        Fields(describe.study(policy, refits)),
        _values(fit, values, plain),
        _arms(fit, repeats),
        printed_rule(fit),
        Fields((*checks(fit, values), settings)),
    )
    return Document(describe.title(policy), blocks)


def _doubts(fit: Analysis) -> str:
    """What must be said before the answer."""
    prepared, found = fit.refits.prepared, ""
    if not fit.policy.tuned.converged:
        found += "The fit did NOT CONVERGE, so treat all of this with care. "
    choices = (prepared.allowed & ~prepared.untried).sum(axis=1)
    if (alone := np.mean((choices < 2) & (prepared.study.eligible.sum(axis=1) > 1))) > 0.5:
        found += (
            f"The arms CANNOT BE COMPARED for {percent(alone)} of the patients, whose like were "
            "seen on one arm at most (see Overlap). "
        )
    return found


def _one_arm(fit: Analysis, values: Values) -> str:
    """The answer where the rule ranks the arms alike for every patient."""
    choice, allowed = fit.refits.choice, fit.refits.prepared.allowed
    given = np.bincount(choice, minlength=allowed.shape[1])
    first = int(np.argmax(given * (given == allowed.sum(axis=0))))
    whom = "everyone"
    if values.covered[first] < 1:
        whom = f"{_those(fit, values, first)} ({_shares(fit)} in all; see the rule's limits)"
    return (
        f"No tailoring was found: the rule gives arm {fit.policy.arms[first]} to {whom}, so its "
        "gain over that arm is 0. A benefit of tailoring is NOT SHOWN, nor is it ruled out."
    )


def _those(fit: Analysis, values: Values, arm: int) -> str:
    share = values.covered[arm]
    return f"the {count(share * fit.nobs)} patients who may have it"


def _verdict(fit: Analysis, values: Values) -> str:
    policy, table = fit.policy, values.table(0.95)
    arms, best = table.iloc[values.arms], values.best_arm(policy.options.sign)
    unbeaten = np.flatnonzero(~(arms.gain_lower > 0) & (values.covered > 0))
    if len(unbeaten) and best not in unbeaten:
        best = int(values.arm_p_values().argmax())
    row, arm, show = arms.iloc[best], policy.arms[best], value_format(table)
    gain = f"{show(row.gain)} (95% CI {show(row.gain_lower)} to {show(row.gain_upper)})"
    whom = f" to {_those(fit, values, best)}" * bool(values.covered[best] < 1)
    if not len(unbeaten):
        given = f", given{whom}" * bool(whom)
        return f"Tailoring BEATS every single arm. It gains {gain} over the best, arm {arm}{given}."
    start = f"Tailoring is NOT SHOWN to beat giving {'everyone ' * (not whom)}arm {arm}{whom}: "
    if row.gain_se == 0:
        return f"{start}the rule gives it to them all."
    return f"{start}the gain is {gain}. This does not show that the two are equivalent."


def _values(fit: Analysis, values: Values, plain: bool) -> Grid:
    policy = fit.policy
    table, p, sign = values.table(0.95), values.p_values(), policy.options.sign
    arms, notes = describe.single_arms(policy, values)
    arms[values.best_arm(sign)] += " (best)"
    header = ("", "Value", "95% CI", "Gain of rule", "95% CI", "p")
    rows = value_rows(table, ["Rule", "As observed", *arms])
    rows = [(*row, p_value(p[i]) if i else "") for i, row in enumerate(rows)]
    if values.cost is not None:
        show, outcomes = value_format(table), table.estimate + sign * table.cost
        rows = [(*row, show(y), show(cost)) for row, y, cost in zip(rows, outcomes, table.cost)]
    overall = f"= {p_value(values.arm_p_values().max())}".replace("= <", "< ")
    notes.append(
        f'p {overall} for "the rule beats every single arm". '
        "Each p is twice the one-sided p for a positive gain; this is the largest among the arms."
    )
    if plain:
        notes.append("The rule's intervals allow for its arm having been picked from the data.")
    else:
        notes.append(
            "Each patient is scored by a rule that was tuned and fitted without them, which may "
            "differ from the final rule below."
        )
        if (sign * (table.estimate.iloc[2:] - table.estimate.iloc[0]) > 0).all():
            notes.append("Where arms are nearly tied, that can put the rule below all of them.")
    if fit.refits.account.dropped:
        notes.append(
            "The values describe the patients with complete covariates, not those left out."
        )
    folds = f"{policy.options.cv} folds" + f", {values.repeats} splits" * (values.repeats > 1)
    net = "" if values.cost is None else " net of cost"
    return Grid(
        f"{describe.measure(policy)}{net}, out of sample (doubly robust, {folds})",
        header + (() if values.cost is None else ("Outcome", "Cost")),
        tuple(rows),
        tuple(notes),
    )


def _arms(fit: Analysis, repeats: int) -> Grid:
    prepared, chosen = fit.refits.prepared, fit.refits.choice
    study = prepared.study

    def counts(rows: Array) -> list[str]:
        return [count(n) for n in np.bincount(study.arm[rows], minlength=study.k)]

    rows = [("Received", *counts(np.ones(study.n, dtype=bool)))]
    rows += [(name, *counts(a)) for name, a in study.endpoint.tallies(study.y, study.event).items()]
    if study.event is None:
        means = np.bincount(study.arm, np.nan_to_num(study.y)) / np.bincount(study.arm, study.seen)
        rows.append(("Crude mean", *map(formatter(means), means)))
    if study.cost.any():
        rows.append(("Cost", *map(formatter(study.cost), study.cost)))
    for name, barred in (
        ("Not eligible", ~study.eligible),
        ("No overlap", study.eligible & ~prepared.allowed),
    ):
        rows += [(name, *map(count, barred.sum(axis=0)))] * bool(barred.any())
    given = np.bincount(chosen, minlength=study.k)
    rows.append(("Recommended", *(f"{count(n)} ({percent(n / study.n)})" for n in given)))
    rows.append(("  and received it", *counts(chosen == study.arm)))
    among = ", among the patients who may have both" * (not prepared.allowed.all())
    note = (
        f"* Of the arms' means, out of sample{' and before costs' * bool(study.cost.any())}{among}."
    )
    return Grid("Arms", ("", *map(str, fit.policy.arms)), (*rows, *_effects(fit, repeats)), (note,))


def _effects(fit: Analysis, repeats: int) -> list[tuple[str, ...]]:
    """Each arm's ratio to the reference arm, or its difference for a signed outcome."""
    refits, reference = fit.refits, fit.policy.reader.reference
    study = refits.prepared.study
    splits = [refits.evidence(held) for held in refits.splits(repeats)]
    ratio = bool(np.nanmin(study.outcome) >= 0)
    found = {j: effect(splits, j, reference, ratio) for j in range(study.k) if j != reference}
    margins = [(upper - lower) / 2 for _, lower, upper in found.values()]
    show = formatter([1], 3) if ratio else formatter(margins, 2)
    cells = [(show(float(ratio)), "")] * study.k
    for j, (estimate, lower, upper) in found.items():
        cells[j] = show(estimate), MISSING if np.isnan(lower) else f"({show(lower)}, {show(upper)})"
    name = study.endpoint.ratio_name if ratio else "Difference"
    return list(zip((f"{name} to {study.labels[reference]}*", "  95% CI"), *cells))
