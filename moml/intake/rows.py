"""Which rows are used: one mask for every formula, and an account of the rest."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Array
from ..data.schema import Variable, no_values, numbers
from ..data.table import Table, gaps
from ..errors import MomlError
from ..formula.encoding import Encoding
from ..formula.expression import Measure, any_of, merged
from ..formula.plan import Plan

MISSING = ("drop", "impute", "raise")


@dataclass(frozen=True)
class Account:
    """What became of the rows and columns: given = used + empty + zero_weights + dropped."""

    given: int
    used: int
    empty: int
    dropped: int
    zero_weights: int
    missing_by_column: dict[str, int]  # among the dropped rows
    imputed_by_column: dict[str, int]  # among the used rows
    dropped_columns: dict[str, str] = field(default_factory=dict)
    dot: tuple[str, ...] = ()
    repeats: str = ""  # the clusters that were found without cluster=, in words


def without_empty_rows(table: Table, name: str, role: str) -> Table:
    """The rows that hold anything. Each must have a value in the named column."""
    table.check_aligned()
    missing = gaps(table.column(name))
    empty = table.empty_rows(missing)
    if empty.all():
        raise MomlError(f"{table.argument} has no rows. Check how it was read or filtered.")
    if (lacking := missing & ~empty).any():
        raise MomlError(
            f"The {role}, column {name!r}, is missing in {table.where(lacking)}. Fill it in, or "
            "drop those rows and any line of units or totals. pandas reads a label such as 'None' "
            "or 'NA' as missing: to keep it, read the file with "
            "keep_default_na=False, na_values=['']."
        )
    return table.take(~empty)


def sampling_weights(table: Table, name: str | None) -> Array:
    """The weights as given, checked."""
    if name is None:
        return np.ones(table.n)
    weight = numbers(table, name)
    if (bad := ~(weight >= 0)).any():
        raise MomlError(
            f"The weights, column {name!r}, are missing or negative in {table.where(bad)}. "
            "Give each row a weight; 0 leaves it out."
        )
    if not weight.any():
        raise MomlError(f"The weights, column {name!r}, are all 0. Give positive weights.")
    return weight


def select(
    table: Table,
    given: int,
    designs: Iterable[Plan | Encoding],
    missing: str,
    conditions: Iterable[Measure] = (),
    weights: str | None = None,
) -> tuple[Table, Account]:
    """The rows with a positive weight, their covariates, and a known eligibility."""
    counted = table.take(sampling_weights(table, weights) > 0)
    holes: dict[str, Array] = {}
    causes = []
    for one in designs:
        if missing == "impute":
            holes |= {source.name: gaps(source.read(counted)) for source in _required(one)}
        if missing != "impute" or isinstance(one, Encoding):  # a plan has no values to fill yet
            causes.append(one.missing(counted))
    for condition in conditions:
        unknown = np.isnan(condition.read(counted))
        causes.append({name: rows & unknown for name, rows in condition.missing(counted).items()})
    fatal = merged(causes)
    for name, rows in fatal.items():
        if rows.all():
            raise no_values(name)
    incomplete = any_of(fatal.values(), counted.n)
    lost = _counts(fatal)
    if incomplete.all() or (lost and missing == "raise"):
        counts = ", ".join(f"{name!r} in {count:,}" for name, count in lost.items())
        raise MomlError(
            f"Values are missing in {counted.where(incomplete)}, of {counted.n:,} rows: {counts}. "
            "Fill them in, leave those columns out, or use missing='impute'"
            + ("." if incomplete.all() else " or 'drop'.")
        )
    used = counted.take(~incomplete)
    imputed = _counts({name: rows[~incomplete] for name, rows in holes.items()})
    dropped, zero = counted.n - used.n, table.n - counted.n
    return used, Account(given, used.n, given - table.n, dropped, zero, lost, imputed)


def _required(design: Plan | Encoding) -> list[Variable]:
    required = design.required
    return [source for source in design.sources if source.name in required]


def _counts(rows: Mapping[str, Array]) -> dict[str, int]:
    return {name: int(one.sum()) for name, one in rows.items() if one.any()}
