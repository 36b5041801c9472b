"""Several right sides as one design, without constant or repeated columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.labels import listing
from ..data.schema import Variable
from ..data.table import Labels, Table
from ..errors import MomlError
from ..formula.encoding import Encoding, design
from ..formula.plan import Plan, plan
from ..formula.redundancy import CONSTANT, is_copy, originals
from ..formula.scope import Scope
from ..formula.syntax import split
from ..outcomes.left import Outcome
from .study import Study


@dataclass(frozen=True)
class Joined:
    """Encodings side by side."""

    encodings: tuple[Encoding, ...]  # each with only the columns that it adds
    matrix: Array
    places: list[tuple[int, ...]]  # the columns of the matrix that stand for each right side
    dropped: dict[str, str]


def one_sided(
    formula: Any, table: Table, scope: Scope | None, argument: str, taken: Collection[Any]
) -> Plan:
    """Bind a formula that has no left side."""
    left, right = split(formula, f"{argument}=")
    if left:
        raise MomlError(f"{argument}= takes no left side. Write {'~ ' + right!r}.")
    return plan(right, table, scope, f"{argument}=", taken)


def check_roles(plans: Mapping[str, Plan], treatment: str, outcome: Outcome) -> None:
    """Refuse the treatment or the outcome as a covariate."""
    for argument, one in plans.items():
        if treatment in one.variables:
            raise MomlError(
                f"The treatment, {treatment!r}, is on the right side of {argument}. Leave it out: "
                "every covariate's effect may already differ by arm."
            )
    if outcome.variables == (treatment,):
        raise MomlError(f"The outcome is the treatment, {treatment!r}. Name another column.")
    if names := outcome.revealed_by({name for one in plans.values() for name in one.variables}):
        where = " and ".join(key for key, one in plans.items() if set(names) & set(one.variables))
        raise MomlError(
            f"The outcome {outcome.text} is given away by {listing(names)} on the right side of "
            f"{where}. Covariates must be known before treatment: leave out what is not."
        )


def check_copies(study: Study, names: Sequence[str], outcome: Outcome) -> None:
    """Refuse a design column that is the outcome under another name."""
    seen = np.flatnonzero(~np.isnan(study.y))
    few = seen[:: max(1, len(seen) // 100)]
    if len(few) < 10:
        return
    z, y = study.z[few] - study.z[few[0]], study.y[few] - study.y[few[0]]
    top = np.abs(y).argmax()
    slack = np.abs(z * y[top] - np.outer(y, z[top])).max(axis=0)
    for j in np.flatnonzero(slack <= 1e-8 * np.abs(z[top] * y[top])).tolist():
        column = study.z[seen, j]
        if np.ptp(column) > 0 and np.ptp(study.y[seen]) > 0 and is_copy(column, study.y[seen]):
            raise MomlError(
                f"The covariate {names[j]} is a copy of the outcome, {outcome.text}. Covariates "
                "must be known before treatment: leave it out."
            )


def check_not_the_arm(study: Study, sources: Iterable[Variable], table: Table) -> None:
    """Refuse a covariate that is the treatment under another name: each value has one arm."""
    units = study.n if study.cluster is None else study.cluster.max() + 1
    first_arms = study.arm[:40].tolist()  # the first rows clear nearly every column
    for source in sources:
        values = table.column(source.name)
        keys = values.spread(range(len(values.levels))) if isinstance(values, Labels) else values
        most = units // 5 if isinstance(values, Labels) else min(units // 5, 20)
        first = {pair for pair in zip(keys[:40].tolist(), first_arms) if pair[0] == pair[0]}
        if len(dict(first)) == len(first) <= most and _decides(keys, study.arm, most):
            raise MomlError(
                f"Column {source.name!r} determines the treatment: patients with the same value "
                "all had the same arm, so no patients alike in it can be compared. Leave it out; "
                "if whole groups were assigned together, name it in cluster= instead."
            )


def _decides(keys: Array, arm: Array, most: int) -> bool:
    """Whether each key has one arm. With more than `most` keys, that may be an accident."""
    codes, found = pd.factorize(keys, use_na_sentinel=False)
    chosen = np.empty(len(found), dtype=arm.dtype)
    chosen[codes] = arm
    return len(found) <= most and bool((chosen[codes] == arm).all())


def join(
    plans: Sequence[Plan], table: Table, impute: bool, fixed: Sequence[Encoding] = ()
) -> Joined:
    """Learn each right side on the same rows. The `fixed` encodings come first, and stay whole."""
    encodings = list(fixed)
    dropped: dict[str, str] = {}
    place = {name: j for j, name in enumerate(n for one in fixed for n in one.names)}
    settled, wanted = len(place), []
    for one in plans:
        encoding, unused = one.learn(table, impute)
        if len(set(encoding.names)) < len(encoding.names):
            twice = next(name for name in encoding.names if encoding.names.count(name) > 1)
            raise MomlError(f"Two design columns would be named {twice!r}. Rename that column.")
        dropped |= one.skipped | unused
        wanted.append(encoding.names)
        encodings.append(encoding.keep(j for j, n in enumerate(encoding.names) if n not in place))
        place |= {name: len(place) + j for j, name in enumerate(encodings[-1].names)}
    matrix, names = design(encodings, table), list(place)
    original = originals(matrix, names).tolist()
    original[:settled] = range(settled)
    for j, first in enumerate(original):
        if first != j:
            dropped[names[j]] = "constant" if first == CONSTANT else f"duplicate of {names[first]}"
    kept = {j: i for i, j in enumerate(j for j, first in enumerate(original) if first == j)}
    return Joined(
        tuple(e.keep(j for j, n in enumerate(e.names) if place[n] in kept) for e in encodings),
        matrix if len(kept) == len(names) else matrix.take(list(kept), axis=1),
        [
            tuple(sorted(kept[j] for j in {original[place[n]] for n in one} - {CONSTANT}))
            for one in wanted
        ],
        dropped,
    )
