"""A shallow tree that imitates a rule, in the covariates' own names and units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arguments import choice, share, whole
from ...arrays import Array
from ...data.table import Labels, Values, as_frame, gaps
from ...evaluation.refits import Refits
from ...evaluation.value import ESTIMATORS, averaged, evaluate
from ...intake import recorded
from ...learners.task import Rule, recommend
from ...render.document import Displayed, Document, Paragraph, Table
from ...render.numbers import count, percent
from .. import describe
from ..fit import Fit
from .values import value_rows

ROWS = 50_000  # of a study in random order, enough to grow a shallow tree on
LEAST_LEAF = 0.02  # the smallest share of the patients in a leaf
ROUNDING = 0.005  # the share of a node that may change sides so that its cut is a round number


@dataclass(frozen=True)
class Feature:
    """What a node asks about: a variable's "number", one "level" of it, or if it is "missing"."""

    variable: str
    kind: str
    level: Any = None
    fill: Any = None  # what a missing value counts as

    def of(self, values: Values) -> Array:
        if self.kind == "missing":
            return gaps(values).astype(float)
        if isinstance(values, Labels):
            matches = [level == self.level for level in values.levels]
            return values.spread(matches, self.fill == self.level).astype(float)
        return np.where(np.isnan(values), np.nan if self.fill is None else self.fill, values)


@dataclass(frozen=True)
class Condition:
    feature: Feature
    cut: float
    above: bool

    def holds(self, data: dict[str, Values]) -> Array:
        return (self.feature.of(data[self.feature.variable]) > self.cut) == self.above

    def __str__(self) -> str:
        name, kind = self.feature.variable, self.feature.kind
        if kind == "number":
            return f"{name} {'>' if self.above else '<='} {self.cut:z.15g}"
        level = self.feature.level if kind == "level" else kind
        return f"{name} is {'' if self.above else 'not '}{level}"


@dataclass(frozen=True)
class Leaf:
    conditions: tuple[Condition, ...]
    ranking: Array  # (k,) the arms in order of preference


def _places(leaves: list[Leaf], data: dict[str, Values], n: int) -> Array:
    """The number of each patient's leaf."""
    place = np.zeros(n, dtype=np.intp)
    for i, leaf in enumerate(leaves[1:], 1):
        place[np.all([one.holds(data) for one in leaf.conditions], axis=0)] = i
    return place


def _choose(leaves: list[Leaf], data: dict[str, Values], allowed: Array) -> Array:
    """The first allowed arm in each patient's leaf."""
    preference = -np.argsort([leaf.ranking for leaf in leaves], axis=1)
    return recommend(preference[_places(leaves, data, len(allowed))], allowed)


@dataclass(frozen=True, repr=False, eq=False)
class Tree(Displayed):
    """What `Result.as_tree` returns. It prints as text, HTML or LaTeX."""

    _fit: Fit
    _training: Refits
    _depth: int

    @cached_property
    def _data(self) -> dict[str, Values]:
        """The rule's variables, in the prepared study's order."""
        reader, training = self._fit._policy.reader, self._training
        data = recorded.read(reader, training.frame, reader.variables)
        return {name: values[training.prepared.position] for name, values in data.items()}

    @cached_property
    def _leaves(self) -> list[Leaf]:
        return self._grow(self._training.rule, np.arange(self._fit.nobs))

    @cached_property
    def _choice(self) -> Array:
        return _choose(self._leaves, self._data, self._training.prepared.allowed)

    @property
    def agreement(self) -> float:
        """The share of the fitted patients to whom the tree gives the same arm as the rule."""
        training = self._training
        same = self._choice == training.choice
        return float(np.average(same, weights=training.prepared.study.weight))

    def predict(self, new: Any = None) -> pd.Series:
        """Each patient's arm: the first in their leaf for which they are eligible.

        It needs the columns that `Result.predict` needs, and is missing where that is.
        """
        policy, training = self._fit._policy, self._training
        if new is None:
            return policy.labelled(training.prepared.restore(self._choice), training.frame.index)
        frame = as_frame(new, "new")
        patients = policy.read(frame)
        data = recorded.read(policy.reader, frame[patients.complete], policy.reader.variables)
        allowed, chosen = policy.allowed(patients), np.full(len(frame), -1)
        arms = _choose(self._leaves, data, allowed)
        chosen[patients.complete] = np.where(allowed.any(axis=1), arms, -1)
        return policy.labelled(chosen, frame.index)

    def tidy(self) -> pd.DataFrame:
        """A row per leaf: its `condition`, `arm`, number of patients `n` and `agreement`.

        `otherwise` lists, in order, the arms for patients who are not eligible for that one.
        """
        labels, training = self._fit._policy.reader.labels, self._training
        place, rows = _places(self._leaves, self._data, self._fit.nobs), []
        same, weight = self._choice == training.choice, training.prepared.study.weight
        for i, leaf in enumerate(self._leaves):
            inside = place == i
            last = np.argsort(leaf.ranking)[self._choice[inside]].max(initial=0)
            rows.append(
                {
                    "condition": " and ".join(map(str, leaf.conditions)) or "everyone",
                    "arm": labels[leaf.ranking[0]],
                    "otherwise": ", ".join(str(labels[j]) for j in leaf.ranking[1 : last + 1]),
                    "n": inside.sum(),
                    "agreement": weight[inside] @ same[inside] / (weight[inside].sum() or np.nan),
                }
            )
        return pd.DataFrame(rows)

    def value(
        self, *, estimator: str = "doubly_robust", level: float = 0.95, repeats: int = 1
    ) -> pd.DataFrame:
        """The tree's out-of-sample value, in the form of `Result.value`.

        Each patient is scored by a tree that was grown without them, from a rule that was fitted
        without them. The rows are `tree`, `observed`, `all <arm>` and `full rule`; `gain` is the
        tree's paired advantage over the row.
        """
        estimator = choice("estimator", estimator, ESTIMATORS)
        level = share("level", level)
        training, found = self._training, []
        for held in training.splits(whole("repeats", repeats, 1, 1000)):
            trees = [
                self._grow(r, np.flatnonzero(held.fold != f)) for f, r in enumerate(held.rules)
            ]
            choices = np.array(
                [_choose(one, self._data, training.prepared.allowed) for one in trees]
            )
            own, rival = choices[held.fold, np.arange(len(held.fold))], {"full rule": held.choice}
            refits = [*choices, self._choice]
            found.append(evaluate(training.evidence(held), own, estimator, rival, refits))
        table = averaged(found).table(level).rename(index={"rule": "tree"})
        # As a mere rival, the full rule's own interval would leave out its instability.
        full = training.values(estimator, {}, repeats).table(level)
        table.loc["full rule", "se":"upper"] = full.loc["rule", "se":"upper"]
        return table

    def _features(self, rule: Rule) -> list[Feature]:
        """Those of the variables that the rule uses."""
        encoding, features = self._fit._policy.reader.encodings[0], []
        used, columns = rule.uses(len(encoding.columns)), recorded.columns_of(encoding)
        for source in (s for s in encoding.sources if used[columns[s.name]].any()):
            name, values, fill = source.name, self._data[source.name], source.fill
            if gaps(values).any():
                features.append(Feature(name, "missing"))
                fill = _typical(values) if fill is None else fill
            if isinstance(values, Labels):
                levels = values.used().levels
                levels = levels[1:] if len(levels) == 2 else levels
                features += [Feature(name, "level", level, fill) for level in levels]
            else:
                features.append(Feature(name, "number", None, fill))
        return features

    def _grow(self, rule: Rule, rows: Array) -> list[Leaf]:
        """The leaves of a classification tree for the rule's recommendations on these rows."""
        from scipy.stats import rankdata
        from sklearn.tree import DecisionTreeClassifier

        rows, features = rows[:ROWS], self._features(rule)
        prepared = self._training.prepared.take(rows)
        scores, allowed, weight = (
            rule.scores(prepared.study.x),
            prepared.allowed,
            prepared.study.weight,
        )
        chosen = recommend(scores, allowed)

        def leaf(conditions: tuple[Condition, ...], inside: Array) -> Leaf:
            # An arm ranks by how often the rule gives it to those who could have it.
            wins = np.bincount(chosen[inside], weight[inside], prepared.study.k)
            rate = wins / (weight[inside] @ allowed[inside]).clip(1e-300)
            return Leaf(conditions, np.lexsort((-scores[inside].mean(axis=0), -rate.round(9))))

        def arms(one: Leaf, inside: Array) -> Array:
            return recommend(-np.argsort(one.ranking), allowed[inside])

        def below(node: int, path: tuple[Condition, ...], inside: Array) -> list[Leaf]:
            """The leaves under a node; only one, if its splits change nobody's arm."""
            undivided = leaf(path, inside)
            if nodes.children_left[node] < 0:
                return [undivided]
            j, found, divided = nodes.feature[node], [], False
            right = ranks[inside, j] > nodes.threshold[node]
            cut = _round_cut(x[inside, j], int((~right).sum()))
            for above, child in enumerate((nodes.children_left[node], nodes.children_right[node])):
                part, condition = inside[right == above], Condition(features[j], cut, bool(above))
                leaves = below(child, _narrowed(path, condition), part)
                divided |= len(leaves) > 1 or any(arms(leaves[0], part) != arms(undivided, part))
                found += leaves
            return found if divided else [undivided]

        if not features:
            return [leaf((), np.arange(len(rows)))]
        x = np.column_stack([one.of(self._data[one.variable][rows]) for one in features])
        ranks = rankdata(x, "dense", axis=0)  # scikit-learn's single precision would merge values
        model = DecisionTreeClassifier(
            max_depth=self._depth, min_samples_leaf=LEAST_LEAF, random_state=0
        )
        nodes = model.fit(ranks, pd.factorize(chosen)[0], weight).tree_
        return below(0, (), np.arange(len(rows)))

    def _document(self) -> Document:
        leaves = self.tidy()
        rows = tuple(
            (
                row.condition,
                f"{row.arm}" + f"; if not eligible, {row.otherwise}" * bool(row.otherwise),
                count(row.n),
                percent(row.agreement),
            )
            for row in leaves.itertuples()
        )
        asked = dict.fromkeys(one.feature for leaf in self._leaves for one in leaf.conditions)
        fills = {one.variable: one.fill for one in asked if one.fill is not None}
        notes = tuple(
            f"A missing {name} counts as {f'{fill:.6g}' if isinstance(fill, float) else fill}."
            for name, fill in fills.items()
            if gaps(self._data[name]).any()
        )
        blocks = (
            Paragraph(f"It agrees with the full rule for {percent(self.agreement)} of patients."),
            Table("Leaves", ("If", "Give", "Patients", "Agreement"), rows, notes),
            self._value_table(),
        )
        return Document(f"The rule as a tree of depth at most {self._depth}", blocks)

    def _value_table(self) -> Table:
        policy, table = self._fit._policy, self.value()
        names = ["Tree", "As observed", *(f"All {arm}" for arm in policy.arms), "Full rule"]
        rows = value_rows(table, names)
        return Table(
            f"{describe.measure(policy)}{' net of cost' * ('cost' in table)}, out of sample",
            ("", "Value", "95% CI", "Gain of tree", "95% CI"),
            (rows[0], rows[-1], *rows[1:-1]),
            (
                f"Outcome: {describe.outcome(policy)}.",
                "Each patient is scored by a tree that was grown without them.",
            ),
        )


def _typical(values: Values) -> Any:
    if isinstance(values, Labels):
        return values.levels[int(values.counts().argmax())]
    return float(np.nanmedian(values))


def _narrowed(path: tuple[Condition, ...], new: Condition) -> tuple[Condition, ...]:
    """The conditions with one more, and without those that it implies."""

    def implied(old: Condition) -> bool:
        if old.feature.kind == new.feature.kind == "level":
            return old.feature.variable == new.feature.variable and new.above
        return old.feature == new.feature and old.above == new.above

    return (*(old for old in path if not implied(old)), new)


def _round_cut(values: Array, left: int) -> float:
    """The roundest number that has about `left` of the values at or below it."""
    values, slack = np.sort(values), int(ROUNDING * len(values))
    low, high = values[max(left - 1 - slack, 0)], values[min(left + slack, len(values) - 1)]
    middle = float(values[left - 1 : left + 1].mean())
    coarsest = -math.ceil(math.log10(max(abs(low), abs(high)))) - 1
    for digits in range(coarsest, coarsest + 16):
        nearest = round(middle, digits)
        other = round(nearest + math.copysign(10.0**-digits, middle - nearest), digits)
        for cut in (nearest, other):
            if low <= cut < high:
                return cut
    return float(values[left - 1])
