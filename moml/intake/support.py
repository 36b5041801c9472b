"""Which new patients are like enough to the fitted ones to be given an answer."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil

import numpy as np

from ..arrays import Array
from ..data.schema import Variable, numbers
from ..data.table import Labels, Table, gaps
from ..errors import MomlError
from ..formula.expression import Expression, label_columns
from .ranges import accepted

BY_CHANCE = 1e-5  # a column is refused as blank when so many gaps are less likely than this
UNKNOWN_GAPS = 0.5  # the share of gaps that is assumed where none was kept


@dataclass(frozen=True)
class Support:
    """Round facts about the fitted covariates, none of which is any one patient's."""

    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    gap_shares: dict[str, float] = field(default_factory=dict)  # if imputing; up to the next tenth
    blank_rows: bool = False  # whether a fitted patient lacked every covariate of the rule

    @classmethod
    def of(
        cls,
        table: Table,
        sources: Iterable[Variable],
        expressions: Iterable[Expression],
        rule: Sequence[Variable],
        units: int,
    ) -> "Support":
        """From the rows used, which are `units` patients. `rule` has the rule's covariates."""
        measured = {name for one in expressions for name in {*one.columns} - label_columns([one])}
        ranges, shares = {}, {}
        for source in sources:
            if source.fill is not None:
                shares[source.name] = ceil(10 * gaps(source.read(table)).mean() + 0.5) / 10
            if source.levels is None and source.name in measured and source.name not in ranges:
                found = table.column(source.name)
                logical = isinstance(found, Labels) and all(
                    str(level).lower() in ("true", "false") for level in found.levels
                )
                values = numbers(table, source.name)
                ranges[source.name] = (0.0, 1.0) if logical else accepted(values, units)
        return cls(ranges, shares, bool(shares and _lacking_all(table, rule).any()))

    def outside(self, table: Table, names: Iterable[str]) -> tuple[Array, list[str]]:
        """The rows with a value out of range in one of these columns, and words for each column."""
        rows, words = np.zeros(table.n, dtype=bool), []
        for name in names:
            if name in self.ranges and name in table.headers:
                series, (low, high) = table.series(name), self.ranges[name]
                if series.dtype == np.float64:  # nearly always settled without reading it as typed
                    raw = series.to_numpy()
                    if raw.min(initial=high) >= low and raw.max(initial=low) <= high:
                        continue
                values = numbers(table, name)
                if (bad := (values < low) | (values > high)).any():
                    rows |= bad
                    words.append(
                        f"column {name!r} is {values[bad][0]:g} in {table.where(bad)}, and the "
                        f"accepted range is {low:g} to {high:g}"
                    )
        return rows, words

    def blank(self, table: Table, rule: Sequence[Variable]) -> Array:
        """The rows that are empty, or that lack all the rule's covariates as no fitted one did."""
        rows = _lacking_all(table, [source for source in rule if source.name in table.headers])
        return table.empty_rows(rows) if self.blank_rows else rows

    def check_columns(self, table: Table, names: Collection[str]) -> None:
        """Refuse a column to be imputed that is blank in more rows than chance explains."""
        for name in names:
            unlikely = self.gap_shares.get(name, UNKNOWN_GAPS) ** table.n < BY_CHANCE
            if unlikely and name in table.headers and gaps(table.column(name)).all():
                raise MomlError(
                    f"Column {name!r} is blank in all {table.n:,} rows of {table.argument}, so "
                    "every patient would get the same imputed value. Check how it was read or "
                    "merged; if it was not recorded, fit the rule without it."
                )


def _lacking_all(table: Table, sources: Sequence[Variable]) -> Array:
    rows = np.full(table.n, bool(sources))
    for source in sources:
        if not rows.any():
            break
        rows &= gaps(source.read(table))
    return rows
