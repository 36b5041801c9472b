"""The fitted map from a data frame to a design matrix."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.schema import Variable, recode
from ..data.table import Labels, Table, Values, as_labels, gaps
from ..errors import MomlError
from ..limits import check_design
from .expression import Expression, any_of, check_finite, merged
from .transforms import Basis

BLOCK_CELLS = 2**19  # rows are encoded in blocks of this many cells, to bound the memory used


@dataclass(frozen=True)
class Factor:
    """One ingredient of the terms: a number, a basis, or categories if it has `levels`."""

    expression: Expression
    levels: tuple[Any, ...] | None = None


@dataclass(frozen=True)
class Column:
    """A design column: the product of one level or basis column from each of some factors."""

    name: str
    term: str
    parts: tuple[tuple[int, int], ...]  # the factor's position, and which level or column of it


@dataclass(frozen=True)
class Encoding:
    """How the right side of a formula was coded on the fitted rows. It has no intercept."""

    sources: tuple[Variable, ...]
    factors: tuple[Factor, ...]
    columns: tuple[Column, ...]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The design's columns."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """The terms that have a column."""
        return tuple(dict.fromkeys(column.term for column in self.columns))

    @cached_property
    def groups(self) -> Array:
        """The position in `terms` of each column."""
        number = {term: j for j, term in enumerate(self.terms)}
        return np.array([number[column.term] for column in self.columns], dtype=np.intp)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns of the data that it needs."""
        return tuple(source.name for source in self.sources)

    @cached_property
    def required(self) -> frozenset[str]:
        """The variables whose gaps are filled, if the fit imputes."""
        return frozenset(name for one in self.factors for name in one.expression.required)

    def keep(self, positions: Iterable[int]) -> "Encoding":
        """With only the given columns, and only what they need."""
        columns = [self.columns[j] for j in positions]
        if len(columns) == len(self.columns):
            return self
        used = sorted({factor for column in columns for factor, _ in column.parts})
        moved = {old: new for new, old in enumerate(used)}
        factors = tuple(self.factors[j] for j in used)
        needed = {name for factor in factors for name in factor.expression.columns}
        return Encoding(
            tuple(source for source in self.sources if source.name in needed),
            factors,
            tuple(replace(c, parts=tuple((moved[f], j) for f, j in c.parts)) for c in columns),
        )

    def transform(self, frame: Any) -> Array:
        """The (n, p) design. A row that lacks a needed value is all NaN."""
        return design([self], Table(frame, "the new data"))

    def missing(self, table: Table) -> dict[str, Array]:
        """The rows that have no design, by cause."""
        values, filled = self._read(table)
        return merged(one.expression.missing(values, filled, table) for one in self.factors)

    def _read(self, table: Table) -> tuple[dict[str, Values], dict[str, Values]]:
        """Each source's values, and those that have gaps to fill, with them filled."""
        values = {source.name: source.read(table) for source in self.sources}
        return values, {
            s.name: s.filled(values[s.name])
            for s in self.sources
            if s.fill is not None and s.name in self.required and gaps(values[s.name]).any()
        }

    def write(self, table: Table, out: Array) -> Array:
        """Write the design of the complete rows into `out`, and say which rows are incomplete."""
        values, filled = self._read(table)
        causes = (one.expression.missing(values, filled, table) for one in self.factors)
        incomplete = any_of((rows for one in causes for rows in one.values()), table.n)
        complete = np.flatnonzero(~incomplete) if incomplete.any() else None
        step = max(1024, BLOCK_CELLS // max(len(self.columns), 8))
        for start in range(0, table.n if complete is None else len(complete), step):
            rows: Any = slice(start, start + step)
            rows = rows if complete is None else complete[rows]
            part = _rows(values, rows), _rows(filled, rows)
            computed = [_compute(factor, *part, table, rows) for factor in self.factors]
            if complete is None:
                self._multiply(computed, out[rows].T, table, rows)
            elif self.columns:
                block = np.empty((len(self.columns), computed[0].shape[-1]))
                self._multiply(computed, block, table, rows)
                out[rows] = block.T
        return incomplete

    def _multiply(self, computed: list[Array], block: Array, table: Table, rows: Any) -> None:
        """Fill each row of the block with one design column."""
        for column, target in zip(self.columns, block):
            for i, (f, j) in enumerate(column.parts):
                part = computed[f][j] if self.factors[f].levels is None else computed[f] == j
                if i == 0:
                    target[:] = part
                else:
                    target *= part
                    check_finite(column.name, target, table, rows)


def _rows(values: Mapping[str, Values], rows: Any) -> dict[str, Values]:
    return {name: one[rows] for name, one in values.items()}


def _compute(
    factor: Factor,
    values: Mapping[str, Values],
    filled: Mapping[str, Values],
    table: Table,
    rows: Any,
) -> Array:
    """A factor's codes (n,), or its columns (width, n)."""
    expression = factor.expression
    result = expression.evaluate(values, filled, partial(table.where, among=rows))
    if factor.levels is not None:
        codes = recode(as_labels(result), factor.levels, expression.text)
        if codes.min() < 0:
            check_finite(expression.text, np.where(codes < 0, np.nan, 0), table, rows)
        return codes
    if isinstance(result, Labels):
        raise MomlError(f"{expression.text} gave numbers when fitted, and now gives text.")
    result = result.columns if isinstance(result, Basis) else result[None]
    if expression.tree.kind != "name":
        check_finite(expression.text, result, table, rows)
    return result


def design(encodings: Iterable[Encoding], table: Table) -> Array:
    """The encodings' designs side by side. A row that any of them cannot code is all NaN."""
    encodings = list(encodings)
    width = sum(len(encoding.columns) for encoding in encodings)
    check_design(table.n, width)
    out, start = np.empty((table.n, width), order="F"), 0
    incomplete = np.zeros(table.n, dtype=bool)
    for encoding in encodings:
        incomplete |= encoding.write(table, out[:, start : start + len(encoding.columns)])
        start += len(encoding.columns)
    out[np.flatnonzero(incomplete)] = np.nan
    return out
