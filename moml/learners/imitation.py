"""A shallow tree that imitates a rule's recommendations, on the covariates as recorded."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.conditions import (
    Condition,
    Question,
    Recorded,
    Region,
    follows,
    inside,
    narrowed,
    roundest,
)
from .task import recommend

LEAST_LEAF = 0.02  # the smallest share of the patients in a leaf
ROUNDING = 0.005  # the share of a node that may change sides so that its cut is a round number


@dataclass(frozen=True)
class Leaf:
    conditions: Region
    ranking: tuple[int, ...]  # arms in order of preference


def places(leaves: list[Leaf], data: Recorded, n: int) -> Array:
    """The number of each patient's leaf; -1 where a gap leaves it unknown."""
    place = np.full(n, -1)
    for i, leaf in enumerate(leaves):
        place[inside(leaf.conditions, data, n)] = i
    return place


def choose(leaves: list[Leaf], data: Recorded, allowed: Array) -> Array:
    """The first allowed arm in each patient's leaf; -1 if there is none."""
    n, k = allowed.shape
    preference = np.zeros((len(leaves) + 1, k))
    for row, leaf in zip(preference, leaves):
        row[list(leaf.ranking)] = k - np.arange(len(leaf.ranking))
    own = preference[places(leaves, data, n)] * allowed
    return np.where(own.any(axis=1), own.argmax(axis=1), -1)


def grow(
    asked: list[Question], data: Recorded, scores: Array, allowed: Array, weight: Array, depth: int
) -> list[Leaf]:
    """The leaves of a classification tree for the best allowed arms by these (n, k) scores."""
    from scipy.stats import rankdata
    from sklearn.tree import DecisionTreeClassifier

    chosen, everyone = recommend(scores, allowed), np.arange(len(scores))

    def leaf(conditions: Region, rows: Array) -> Leaf:
        # An arm ranks by how often the rule gives it to those who could have it.
        wins = np.bincount(chosen[rows], weight[rows], scores.shape[1])
        rate = wins / (weight[rows] @ allowed[rows]).clip(1e-300)
        order = np.lexsort((-scores[rows].mean(axis=0), -rate.round(9)))
        return Leaf(conditions, tuple(order.tolist()))

    def arms(one: Leaf, rows: Array) -> Array:
        return np.take(one.ranking, allowed[rows][:, one.ranking].argmax(axis=1))

    def below(node: int, path: Region, rows: Array) -> list[Leaf]:
        """The leaves under a node; only one, if its splits change nobody's arm."""
        undivided = leaf(path, rows)
        if nodes.children_left[node] < 0:
            return [undivided]
        j, found, divided = nodes.feature[node], [], False
        right = ranks[rows, j] > nodes.threshold[node]
        cut = round_cut(x[rows, j], int((~right).sum()))
        for above, child in enumerate((nodes.children_left[node], nodes.children_right[node])):
            part, condition = rows[right == above], Condition(asked[j], cut, bool(above))
            leaves = below(child, narrowed(path, condition, data), part)
            divided |= len(leaves) > 1 or any(arms(leaves[0], part) != arms(undivided, part))
            found += leaves
        return found if divided else [undivided]

    if not asked:
        return [leaf((), everyone)]
    x = np.column_stack([one.of(data[one.variable]) for one in asked])
    ranks = rankdata(x, "dense", axis=0)  # scikit-learn's single precision would merge values
    model = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=LEAST_LEAF, random_state=0)
    nodes = model.fit(ranks, pd.factorize(chosen)[0], weight).tree_
    return below(0, (), everyone)


def within_limits(
    leaf: Leaf, limits: list[tuple[int | None, Region]], conditional: set[int], data: Recorded
) -> list[Leaf]:
    """The leaf, divided until each part's arms can be read off without the limits on arms.

    A part's ranking ends at its first arm that is not `conditional` on the user's own conditions.
    """
    open_arms, barred = [], []
    for arm in leaf.ranking:
        possible = [
            [one for one, answer in zip(region, answers) if answer is None]
            for limited, region in limits
            if limited == arm
            and False not in (answers := [follows(one, leaf.conditions, data) for one in region])
        ]
        if [] in possible:
            barred.append(arm)
        elif possible:
            question, parts = possible[0][0], []
            for side in (question, question.negated()):
                part = Leaf(narrowed(leaf.conditions, side, data), leaf.ranking)
                parts += within_limits(part, limits, conditional, data)
            alike = len({part.ranking for part in parts}) == 1
            return [Leaf(leaf.conditions, parts[0].ranking)] if alike else parts
        else:
            open_arms.append(arm)
            if arm not in conditional:
                break
    order = open_arms + barred
    last = next((i for i, arm in enumerate(order) if arm not in conditional), len(order))
    return [Leaf(leaf.conditions, tuple(order[: last + 1]))]


def round_cut(values: Array, left: int) -> float:
    """The roundest number that has about `left` of the values at or below it."""
    values, slack = np.sort(values), int(ROUNDING * len(values))
    low, high = values[max(left - 1 - slack, 0)], values[min(left + slack, len(values) - 1)]
    return roundest(low, high, values[left - 1 : left + 1].mean())
