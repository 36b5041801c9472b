"""Several right sides as one design, without constant or repeated columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..design.encoding import Encoding, design
from ..design.plan import Plan, plan
from ..design.redundancy import CONSTANT, originals
from ..design.scope import Scope
from ..design.syntax import split
from ..design.table import Table
from ..design.text import listing
from ..errors import MomlError
from ..study import Array
from .outcome import Outcome


@dataclass(frozen=True)
class Joined:
    """Encodings side by side."""

    encodings: tuple[Encoding, ...]  # each with only the columns that it adds
    matrix: Array
    places: list[tuple[int, ...]]  # the columns of the matrix that stand for each right side
    dropped: dict[str, str]


def one_sided(
    formula: Any, table: Table, scope: Scope | None, argument: str, taken: Collection[str]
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


def join(
    plans: Sequence[Plan], table: Table, impute: bool, fixed: Sequence[Encoding] = ()
) -> Joined:
    """Learn each right side on the same rows. The `fixed` encodings come first, and stay whole."""
    encodings, dropped = list(fixed), {}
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


def check_not_empty(encoding: Encoding, dropped: Mapping[str, str]) -> None:
    """Refuse a right side that leaves nothing to tell patients apart."""
    if not encoding.columns:
        reasons = "; ".join(f"{name} is {why}" for name, why in list(dropped.items())[:5])
        raise MomlError(
            f"The formula has no covariate that varies{f' ({reasons})' if reasons else ''}. "
            "Put at least one on its right side."
        )
