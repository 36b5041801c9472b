"""Patients who are passed off as new, but were fitted."""

import hashlib
from math import log, prod
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.table import Table, gaps
from ..errors import MomlError
from .arms import arm_codes
from .ties import Groups, as_numbers, row_keys, tie_rate

if TYPE_CHECKING:
    from .reader import Reader

EVIDENCE = 12.0  # minus the log of the chance of refusing new patients: under 1 in 100,000
FEWEST = 8  # different rows; with fewer, two studies may be the same table by chance
FINE = 0.1  # a column whose values tie less often than this is a measurement
DEPENDENCE = 20  # how much more often four measurements may all tie than independent ones
PREDICTABLE = 10  # how much more often outcomes may tie between like patients than between any


def check_not_fitted(
    reader: "Reader", fitted: pd.DataFrame | None, new: pd.DataFrame, argument: str
) -> None:
    """Refuse `new` if more of its rows equal fitted ones than chance explains.

    `reader` is the fit's own, and both frames hold only the rows used. Without `fitted`, only
    the whole study is recognised.
    """
    table = Table(new, argument)
    outcomes = all(
        name in table.headers and not gaps(table.column(name)).all()
        for name in reader.left.variables
    )
    count = table.n if outcomes and reader.digest and digest(reader, table) == reader.digest else 0
    if not count and fitted is not None:
        count = _copied(_values(reader, Table(fitted), outcomes), _values(reader, table, outcomes))
    if count:
        compared = "covariates, arm and outcome" if outcomes else "covariates and arm"
        raise MomlError(
            f"{count:,} of the {table.n:,} rows used from {argument} were fitted: they equal rows "
            f"of the fitted data in {compared}, and would flatter the rule. Give only new "
            f"patients, or leave {argument} out to use held-out folds."
        )


def digest(reader: "Reader", table: Table) -> str:
    """One hash of all the rows, whatever their order; empty if another study might share it."""
    rest, last = _values(reader, table, True)
    keys = np.sort(row_keys([*rest, *last], table.n))
    if np.count_nonzero(keys[1:] != keys[:-1]) + 1 < FEWEST:
        return ""
    return hashlib.sha256(keys.astype("<u8").tobytes()).hexdigest()


def _values(reader: "Reader", table: Table, outcomes: bool) -> tuple[list[Array], list[Array]]:
    """What the fit reads, with apart what came last: the outcome, or else the arm.

    Single precision is what a change of type or a text file leaves alone.
    """
    sources = {s.name: s for one in reader.left.measures for s in one.sources if outcomes}
    with np.errstate(over="ignore"):
        rest, last = (
            [as_numbers(one).astype(np.float32) for one in columns]
            for columns in (
                reader.covariates(table).values(),
                [source.read(table) for source in sources.values()],
            )
        )
    arm = arm_codes(table, reader.treatment, reader.labels).astype(np.float32)
    return ([*rest, arm], last) if outcomes else (rest, [arm])


def _copied(old: tuple[list[Array], list[Array]], new: tuple[list[Array], list[Array]]) -> int:
    """How many new rows equal a fitted one; 0 if chance explains them."""
    n, m = len(old[1][0]), len(new[1][0])
    full, new_full = row_keys([*old[0], *old[1]], n), row_keys([*new[0], *new[1]], m)
    equal = pd.Series(new_full).isin(full).to_numpy()
    if not equal.any():
        return 0
    rare, rate = _rare(full, [*old[0], *old[1]])
    hits, expected = len(np.intersect1d(rare, new_full)), m * rate
    if _excess(hits, expected) < EVIDENCE:
        return 0
    # The same covariates with fresh outcomes match often too, but also miss by the outcome alone.
    rare, rate = _rare(row_keys(old[0], n), old[0], margin=0)
    misses = int(pd.Series(row_keys(new[0], m)[~equal]).isin(rare).sum())
    ties = min(tie_rate(one) for one in old[1])
    if _excess(misses, m * rate * (1 - ties)) > 2:
        again = min(PREDICTABLE * ties, 0.999)
        expected += misses * again / (1 - again)
    return int(equal.sum()) if _excess(hits, expected) >= EVIDENCE else 0


def _rare(keys: Array, columns: list[Array], margin: float = 2) -> tuple[Array, float]:
    """The rows that occur the usual number of times, and a new patient's chance of being one.

    By Good and Turing's formula, that chance follows from the rows that occur once more, taken
    `margin` standard errors high. If none does, the columns' own tie rates may show it to be less.
    """
    groups = Groups.of(keys)
    usual = int(np.bincount(groups.sizes).argmax())
    more = np.count_nonzero(groups.sizes == usual + 1)
    rate = (usual + 1) * (more + margin * more**0.5 + margin + 1) / len(keys)
    if not more:
        rates = [tie_rate(groups.one_each(one)) for one in columns]
        coarse = [groups.one_each(one) for one, ties in zip(columns, rates) if ties >= FINE]
        together = ((Groups.of(row_keys(coarse, groups.count)).sizes / groups.count) ** 2).sum()
        apart = prod(sorted(ties for ties in rates if ties < FINE)[:4]) * together
        rate = min(rate, DEPENDENCE * groups.count * apart)
    return groups.one_each(keys)[groups.sizes == usual], rate


def _excess(count: int, expected: float) -> float:
    """Minus the log of Chernoff's bound on the chance of so high a Poisson count."""
    return count * log(count / max(expected, 1e-300)) - count + expected if count > expected else 0
