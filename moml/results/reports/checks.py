"""The last lines of a summary: convergence, weights, balance, overlap and influence."""

from dataclasses import replace

import numpy as np

from ...evaluation.value import Values
from ...fitting.policy import Policy
from ...render.document import Document, Fields
from ...render.numbers import count, number
from .. import concerns
from ..analysis import Analysis


def checks(fit: Analysis, values: Values) -> list[tuple[str, str]]:
    policy, refits = fit.policy, fit.refits
    table, outcome = fit.propensity.diagnostics(), refits.prepared.study.outcome
    converged = all(held.converged for held in refits.splits(values.repeats))
    weights = (
        f"largest {number(table.max_weight.max())}, {table.bounded.sum()} bounded; "
        f"smallest effective arm size {count(table.effective_n.min())}"
    )
    if (follow_up := refits.weighted.weight.max()) > 1:
        weights += f"; largest weight for dropout {number(follow_up)}"
    found = [("Fit", _fit_state(policy, converged)), ("Weights", weights)]
    if policy.reader.z_names:
        worst = table.iloc[table.smd_after.argmax()]
        text = f"largest weighted standardised difference {worst.smd_after:.2f}"
        found.append(("Balance", f"{text} ({worst.least_balanced})"))
    if problems := concerns.about_overlap(policy, refits):
        widened = "Intervals are widened for extrapolation." * any("rests" in p for p in problems)
        found.append(("Overlap", " ".join([*problems, widened]).strip()))
    found += [("Caution", text) for text in concerns.about_data(refits)]
    if policy.options.reward == "raw" and abs(np.nanmean(outcome)) > np.nanstd(outcome):
        found.append(("Reward", "the outcome is far from 0, where raw rewards are mostly noise"))
    return [*found, ("Influence", _influence(fit, values))]


def _fit_state(policy: Policy, folds_converged: bool) -> str:
    state = "converged" if policy.tuned.converged else "NOT CONVERGED"
    if not folds_converged:
        state += "; a refit in the folds did not converge"
    if policy.tuned.at_edge:
        state += "; the weakest penalty tried was the best"
    return state


def _influence(fit: Analysis, values: Values) -> str:
    """How far one patient's outcome moves the value of the arm that they received."""
    refits = fit.refits
    prepared, evidence = refits.prepared, refits.evidence(refits.splits()[0])
    study, rows = prepared.study, np.arange(prepared.study.n)
    shifts = evidence.weight * (evidence.scores - evidence.mean)[rows, study.arm]
    shifts *= prepared.allowed[rows, study.arm]
    i = np.abs(shifts).argmax()
    arm, outcome = study.arm[i], study.outcome
    moves = abs(shifts[i]) / (np.sqrt(values.variance[0, 2 + arm]) or 1)
    # Only an unbounded outcome can be wild, and only beside others that vary in more than a step.
    others = outcome[study.seen & (rows != i)]
    usual = np.ptp(np.quantile(np.unique(others), [0.02, 0.98], method="nearest"))
    wild = abs(outcome[i] - np.median(others)) > 3 * usual > 0
    if not (wild and np.isinf(study.endpoint.bounds).any()):
        return f"no patient moves an arm's value by more than {np.ceil(10 * moves) / 10} SE"
    return (
        f"row {refits.frame.index[prepared.position[i]]} (outcome {outcome[i]:.6g}) moves the "
        f"value of arm {study.labels[arm]} by {moves:.1f} SE. That outcome is FAR FROM THE REST: "
        "check that it is not a code or a slip"
    )


def without_patients(summary: Document) -> Document:
    """The summary without what its checks say of one row."""
    last, withheld = summary.blocks[-1], "one patient stands out; the fit's own summary names them"
    assert isinstance(last, Fields)
    items = tuple(
        (name, withheld if text[:4].lower() == "row " else text) for name, text in last.items
    )
    return replace(summary, blocks=(*summary.blocks[:-1], Fields(items)))
