"""The rule as a summary prints it, with all that a reader needs to apply it."""

import numpy as np

from ...arrays import Array
from ...learners.rules import LinearRule
from ...learners.task import recommend
from ...render.document import Fields, Grid
from ...render.numbers import formatter
from .. import describe
from ..analysis import Analysis

MOST_COEFFICIENTS = 40
ROUNDED_APART = 0.001  # the share of patients to whom the printed digits may give another arm
CHECKED_ROWS = 20_000


def printed_rule(fit: Analysis) -> Grid | Fields:
    policy = fit.policy
    unused = describe.listed(term for term in policy.reader.terms if term not in policy.selected)
    limits = describe.limits(policy)
    if not isinstance(policy.rule, LinearRule):
        lines = {
            "Rule": describe.shape(policy),
            "Uses": describe.uses(policy),
            "Limits": " ".join(limits),
            "Unused": unused,
        }
        return Fields(tuple(line for line in lines.items() if line[1]))
    cells, names = _cells(fit, policy.rule.coef), ("Intercept", *policy.reader.names)
    shown = np.flatnonzero(np.r_[True, policy.rule.coef[1:].any(axis=1)])
    encoding = policy.reader.encodings[0].keep(shown[1:] - 1)
    filled = [source for source in encoding.sources if source.name in encoding.required]
    notes = list(dict.fromkeys([*limits, *describe.fills({s.name: s.fill for s in filled})]))
    if len(shown) > MOST_COEFFICIENTS:
        notes.append(f"This is NOT THE WHOLE RULE: coef() has {len(shown)} rows.")
    if learned := [f.expression.text for f in encoding.factors if 0 in f.expression.states]:
        notes.append(f"Only predict() can compute the columns of {describe.listed(learned)}.")
    notes.append("Scores rank the arms and are not effects. Penalised, so no SEs or p-values.")
    if unused:
        notes.append(f"Not {'in the scores' if limits else 'selected'}: {unused}.")
    if policy.options.kernel == "auto":
        notes.append(f"{describe.shape(policy)}.")
    within = " within the limits below" * bool(limits)
    return Grid(
        f"Rule: give the arm with the highest score{within} (coefficients per unit)",
        ("", *map(str, policy.arms)),
        tuple((names[j], *cells[j]) for j in shown[:MOST_COEFFICIENTS]),
        tuple(notes),
    )


def _cells(fit: Analysis, coef: Array) -> list[list[str]]:
    """The coefficients, to as many digits as it takes for them to give the rule's arms."""
    prepared, rows = fit.refits.prepared, slice(CHECKED_ROWS)
    for digits in range(3, 16):
        cells = [list(map(formatter(row, digits), row)) for row in coef]
        scores = LinearRule(np.array(cells, dtype=float)).scores(prepared.study.x[rows])
        if (
            np.mean(recommend(scores, prepared.allowed[rows]) != fit.refits.choice[rows])
            <= ROUNDED_APART
        ):
            break
    return cells
