"""A shallow tree that imitates a rule, in the covariates' own names and units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arguments import choice, flag, share
from ...arrays import Array
from ...data.conditions import Recorded, in_words, variables_of
from ...data.table import Table, as_frame
from ...evaluation.evidence import ESTIMATORS
from ...evaluation.value import Values, averaged, evaluate
from ...intake import recorded
from ...intake.reader import NEW
from ...learners import imitation
from ...learners.imitation import Leaf
from ...learners.task import Rule
from ...render.document import Displayed, Document, Grid, Paragraph
from ...render.numbers import count, percent
from .. import describe
from ..analysis import Analysis
from .values import value_rows

ROWS = 50_000  # of a study in random order, enough to grow a shallow tree on


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Displayed):
    """What `Result.as_tree` returns. It prints as text, HTML or LaTeX."""

    _fit: Analysis
    _depth: int
    _data: Recorded  # the rule's variables, in the prepared study's order

    @cached_property
    def _leaves(self) -> list[Leaf]:
        """With the limits from lack of overlap written into them."""
        policy = self._fit.policy
        limits = [(one.arm, one.region) for one in policy.overlap.limits]
        return [
            part
            for leaf in self._grow(policy.rule, np.arange(self._fit.nobs))
            for part in imitation.within_limits(
                leaf, limits, {*policy.reader.eligibility}, self._data
            )
        ]

    @cached_property
    def _choice(self) -> Array:
        return imitation.choose(self._leaves, self._data, self._fit.refits.prepared.study.eligible)

    @property
    def agreement(self) -> float:
        """The share of the fitted patients to whom the tree gives the same arm as the rule."""
        refits = self._fit.refits
        return float(
            np.average(self._choice == refits.choice, weights=refits.prepared.study.weight)
        )

    def predict(self, new: Any = None, extrapolate: bool = False) -> pd.Series:
        """Each patient's arm: the first in their row of `tidy()` for which they are eligible.

        It is missing where a gap leaves that unknown, and as for `Result.predict` far outside the
        study.
        """
        policy, refits = self._fit.policy, self._fit.refits
        if new is None:
            return policy.labelled(refits.prepared.restore(self._choice), refits.frame.index)
        table = Table(as_frame(new, "new"), NEW)
        names = variables_of(leaf.conditions for leaf in self._leaves)
        data, (eligible, unknown) = (
            recorded.read(policy.reader, table, names),
            policy.reader.eligible(table.frame),
        )
        unknown |= policy.turned_away(table, names, flag("extrapolate", extrapolate))
        chosen = imitation.choose(self._leaves, data, eligible & ~unknown[:, None])
        return policy.labelled(chosen, table.frame.index)

    def tidy(self) -> pd.DataFrame:
        """A row per leaf: its `condition`, `arm`, number of patients `n` and `agreement`.

        The conditions include the limits from lack of overlap. `otherwise` lists, in order, the
        arms for patients whom ``eligible=`` keeps from that one.
        """
        labels, refits = self._fit.policy.reader.labels, self._fit.refits
        place, rows = imitation.places(self._leaves, self._data, self._fit.nobs), []
        same, weight = self._choice == refits.choice, refits.prepared.study.weight
        for i, leaf in enumerate(self._leaves):
            inside = place == i
            rows.append(
                {
                    "condition": in_words(leaf.conditions),
                    "arm": labels[leaf.ranking[0]],
                    "otherwise": ", ".join(str(labels[j]) for j in leaf.ranking[1:]),
                    "n": inside.sum(),
                    "agreement": weight[inside] @ same[inside] / (weight[inside].sum() or np.nan),
                }
            )
        return pd.DataFrame(rows)

    def value(
        self, *, estimator: str = "doubly_robust", level: float = 0.95, repeats: int | None = None
    ) -> pd.DataFrame:
        """The tree's out-of-sample value, in the form of `Result.value`.

        Each patient is scored by a tree that was grown without them, from a rule that was fitted
        without them. The rows are `tree`, `observed`, `all <arm>` and `full rule`; `gain` is the
        tree's paired advantage over the row.
        """
        estimator, level = choice("estimator", estimator, ESTIMATORS), share("level", level)
        table = self._values(estimator, repeats).table(level).rename(index={"rule": "tree"})
        # As a mere rival, the full rule's own interval would leave out that it was learned.
        full = self._fit.values(estimator, repeats).table(level)
        table.loc["full rule", "se":"upper"] = full.loc["rule", "se":"upper"]
        return table

    def _values(self, estimator: str, repeats: int | None) -> Values:
        refits, found = self._fit.refits, []
        for held in refits.splits(self._fit.repeats(repeats)):
            trees = (
                self._grow(r, np.flatnonzero(held.fold != f)) for f, r in enumerate(held.rules)
            )
            choices = [imitation.choose(one, self._data, refits.prepared.allowed) for one in trees]
            own = refits.recommended(held, self._choice, np.array(choices))
            rival = {"full rule": refits.recommended(held).scored}
            found.append(evaluate(refits.evidence(held, estimator), own, rival))
        return averaged(found)

    def _grow(self, rule: Rule, rows: Array) -> list[Leaf]:
        """The tree for this rule's arms on these rows, from the variables that it uses."""
        reader, rows = self._fit.policy.reader, rows[:ROWS]
        used, columns = rule.uses(len(reader.groups)), recorded.columns_of(reader.encodings[0])
        data = {name: values for name, values in self._data.items() if used[columns[name]].any()}
        part = self._fit.refits.prepared.take(rows)
        return imitation.grow(
            recorded.asked(reader, data),
            {name: values[rows] for name, values in data.items()},
            rule.scores(part.study.x),
            part.allowed,
            part.study.weight,
            self._depth,
        )

    def _document(self) -> Document:
        policy = self._fit.policy
        rows = tuple(
            (
                row.condition,
                f"{row.arm}" + f"; if not eligible, {row.otherwise}" * bool(row.otherwise),
                count(row.n),
                percent(row.agreement),
            )
            for row in self.tidy().itertuples()
        )
        asked = (one.question for leaf in self._leaves for one in leaf.conditions)
        notes = describe.eligibility(policy)
        notes += describe.fills({one.variable: one.fill for one in asked})
        if policy.overlap.limits:
            notes.append("The conditions include the rule's limits from lack of overlap.")
        blocks = (
            Paragraph(f"It agrees with the full rule for {percent(self.agreement)} of patients."),
            Grid("Leaves", ("If", "Give", "Patients", "Agreement"), rows, tuple(notes)),
            self._value_table(),
        )
        return Document(f"The rule as a tree of depth at most {self._depth}", blocks)

    def _value_table(self) -> Grid:
        policy, table = self._fit.policy, self.value()
        arms, notes = describe.single_arms(policy, self._fit.values())
        rows = value_rows(table, ["Tree", "As observed", *arms, "Full rule"])
        return Grid(
            f"{describe.measure(policy)}{' net of cost' * ('cost' in table)}, out of sample",
            ("", "Value", "95% CI", "Gain of tree", "95% CI"),
            (rows[0], rows[-1], *rows[1:-1]),
            (
                *notes,
                f"Outcome: {describe.outcome(policy)}.",
                "Each patient is scored by a tree that was grown without them.",
            ),
        )


def as_tree(fit: Analysis, depth: int) -> Tree:
    reader, refits = fit.policy.reader, fit.refits
    data = recorded.read(reader, Table(refits.frame), reader.variables)
    return Tree(fit, depth, {name: one[refits.prepared.position] for name, one in data.items()})
