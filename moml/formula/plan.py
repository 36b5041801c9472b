"""A right side bound to a table, and the learning of its encoding on the rows used."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.labels import listing, spelt
from ..data.schema import Variable, check_categorical, check_levels
from ..data.table import Labels, Table, Values, gaps
from ..errors import MomlError
from ..limits import check_design
from .encoding import Column, Encoding, Factor
from .expression import Expression, bind, check_finite, describe_sources, label_columns, merged
from .scope import Scope
from .syntax import Node, parse
from .terms import Term, codings, expand, label, leaves
from .transforms import Basis

INDICATOR_GAPS = 10  # an imputed column gains an indicator from this many gaps
IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(p?id|(pat|patient|subj|subject|usubj|case|record|study)_?(id|no|nr|number)?"
    r"|p?idnum|mrn|seqn|rownames?|index)($|[\W_]))|[a-z]I[Dd]$"
)


@dataclass(frozen=True)
class Plan:
    """The terms of a right side, and the columns that they use."""

    terms: list[Term]
    expressions: dict[Node, Expression]
    sources: tuple[Variable, ...]
    dot: tuple[str, ...]  # the columns that a full stop brought in
    skipped: dict[str, str]  # those that it passed over, and why

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(source.name for source in self.sources)

    @property
    def required(self) -> frozenset[str]:
        """The variables whose gaps are filled, if the fit imputes."""
        return frozenset(name for one in self.expressions.values() for name in one.required)

    def missing(self, table: Table) -> dict[str, Array]:
        """The rows that have no design unless gaps are filled, by cause."""
        values = {source.name: source.read(table) for source in self.sources}
        return merged(one.missing(values, {}, table) for one in self.expressions.values())

    def learn(self, table: Table, impute: bool) -> tuple[Encoding, dict[str, str]]:
        """The encoding of these rows, and the columns that it has no use for, with reasons."""
        sources, required = self.sources, self.required
        values = {source.name: source.read(table) for source in sources}
        filled, terms, expressions = {}, self.terms, dict(self.expressions)
        indicators: dict[Term, list[Node]] = {}
        if impute:
            labels = label_columns(expressions.values())
            sources = tuple(s.imputing(table, s.name in labels) for s in sources)
            for source in (source for source in sources if source.name in required):
                filled[source.name] = source.filled(values[source.name])
                node = parse(f"is.na({spelt(source.name)})")
                if gaps(values[source.name]).sum() >= INDICATOR_GAPS and (node,) not in terms:
                    expressions[node] = Expression(node.text)
                    host = next(t for t in terms if any(source.name in f.names for f in t))
                    indicators.setdefault(host, []).append(node)
            _check_filled(self.expressions.values(), values, filled, table)
        dropped: dict[str, str] = {}
        learned = {
            node: _learn_factor(label(node), one, values, filled, table, dropped)
            for node, one in expressions.items()
        }
        logical = {
            node
            for node in {node for term in terms if len(term) > 1 for node in term}
            if learned[node][0].levels is None
            and expressions[node].is_logical(sources, values | filled)
        }
        categorical = {node for node, (factor, _) in learned.items() if factor.levels is not None}
        coded = codings(terms, categorical | logical)
        for node in {node for term in coded for node, reduced in term if not reduced} & logical:
            learned[node] = replace(learned[node][0], levels=(False, True)), {0: "False", 1: "True"}
        columns = _columns(coded, indicators, learned, logical, table.n)
        return Encoding(sources, tuple(f for f, _ in learned.values()), columns), dropped


def plan(text: str, table: Table, scope: Scope | None, user: str, taken: Collection[str]) -> Plan:
    """Bind a right side. A full stop stands for the columns that are not `taken`."""
    if not text:
        raise MomlError(f"{user} has nothing after the tilde. List covariates, as in ~ age + sex.")
    tree = parse(text)
    bound = {node: bind(node, table, scope, user) for node in leaves(tree)}
    named = {name for one in bound.values() for name in one.columns}
    dot, skipped = [], {}
    if any(node.kind == "dot" for node in tree.walk()):
        check_design(0, len(table.headers) - len(taken) - len(named))
        for name in (name for name in table.headers if name not in taken):
            if name not in named and (reason := _filler(table, name)):
                skipped[name] = reason
            else:
                dot.append(name)
    terms = expand(tree, dot)
    factors = dict.fromkeys(factor for term in terms for factor in term)
    expressions = {node: bound.get(node) or bind(node, table, scope, user) for node in factors}
    for node in factors:
        if (inner := node.args[0] if node.calls("I") and node.args else node).kind == "name":
            check_categorical(inner.value, table.column(inner.value))
    sources = describe_sources(list(expressions.values()), table)
    kept = {node.value for node in factors if node.kind == "name"}
    for source in sources:
        if source.name not in named and source.levels is None:
            _check_identifier(table, source)
    return Plan(terms, expressions, sources, tuple(name for name in dot if name in kept), skipped)


def _filler(table: Table, name: str) -> str | None:
    """Why a column is only a trace of how the file was saved, if it is."""
    values = table.column(name)
    if gaps(values).all():
        return "empty"
    if (not name or name.startswith("Unnamed: ")) and not isinstance(values, Labels):
        seen = values[~np.isnan(values)]
        if (seen == seen.round()).all() and len(np.unique(seen)) == len(seen):
            return "row numbers"
    return None


def _check_identifier(table: Table, source: Variable) -> None:
    """Refuse whole numbers that label the rows, when only a full stop asked for them."""
    values: Any = source.read(table)
    if len(values) < 20 or values[0] % 1 > 0:
        return
    seen = np.sort(values[~np.isnan(values)])
    steps = np.diff(seen)
    if len(seen) < 20 or (seen % 1).any() or not steps.all():
        return
    if IDENTIFIER.search(source.name) or seen[-1] - seen[0] < 2 * len(seen):
        name = spelt(source.name)
        raise MomlError(
            f"The full stop takes in column {source.name!r}, which looks like an identifier: each "
            f"row has its own whole number, such as {seen[0]:.0f}. Write . - {name} to leave it "
            f"out, or . + {name} if it is a covariate."
        )


def _check_filled(
    expressions: Iterable[Expression],
    values: Mapping[str, Values],
    filled: Mapping[str, Values],
    table: Table,
) -> None:
    """Refuse an expression that is missing even after imputation."""
    for one in expressions:
        for rows in one.missing(values, filled, table).values():
            raise MomlError(
                f"{one.text} is missing in {table.where(rows)}, and missing='impute' fills "
                "columns, not expressions. Compute it as a column, or use missing='drop'."
            )


def _learn_factor(
    name: str,
    expression: Expression,
    values: Mapping[str, Values],
    filled: Mapping[str, Values],
    table: Table,
    dropped: dict[str, str],
) -> tuple[Factor, dict[int, str]]:
    """A factor, and the label of each of its levels or usable columns."""
    result = expression.evaluate(values, filled, table.where)
    expression.check_rowwise({**values, **filled} if expression.functions else values, table.n)
    if isinstance(result, Labels):
        if result.reference and not (result.codes == 0).any():
            raise MomlError(
                f"{name} names the reference level {result.levels[0]!r}, which no row used has. "
                f"Use one of {listing(result.used().levels)}."
            )
        check_levels(name, result)
        levels = result.used().levels
        if len(levels) == 1:
            dropped[name] = "constant"
        return Factor(expression, levels), dict(enumerate(map(str, levels)))
    if not isinstance(result, Basis):
        return Factor(expression), {0: ""}
    check_finite(name, result.columns, table)
    useful = _independent(result.columns)
    for j in np.flatnonzero(~useful):
        dropped[f"{name}[{j + 1}]"] = "determined by the term's other columns"
    return Factor(expression), {int(j): str(j + 1) for j in np.flatnonzero(useful)}


def _independent(columns: Array) -> Array:
    """Which columns of a basis add to the intercept and the columns before them."""
    found = [np.full(columns.shape[1], columns.shape[1] ** -0.5)]
    useful = np.zeros(len(columns), dtype=bool)
    for j, column in enumerate(columns):
        rest = column.copy()
        for direction in found:
            rest -= (direction @ rest) * direction
        if (size := np.linalg.norm(rest)) > 1e-10 * np.linalg.norm(column):
            found.append(rest / size)
            useful[j] = True
    return useful


def _columns(
    coded: list[list[tuple[Node, bool]]],
    indicators: Mapping[Term, list[Node]],
    learned: Mapping[Node, tuple[Factor, dict[int, str]]],
    logical: Collection[Node],
    n: int,
) -> tuple[Column, ...]:
    """The design's columns, named and ordered as formulaic would."""
    place = {node: j for j, node in enumerate(learned)}

    def choices(node: Node, reduced: bool) -> list[tuple[str, tuple[int, int]]]:
        name, prefix = label(node), "T." * reduced
        if reduced and node in logical:  # only its true rows, under its own name
            return [(name, (place[node], max(learned[node][1])))]
        return [
            (f"{name}[{prefix}{suffix}]" if suffix else name, (place[node], j))
            for j, suffix in list(learned[node][1].items())[reduced:]
        ]

    columns: list[Column] = []
    for factors in coded:
        term = tuple(node for node, _ in factors)
        title = ":".join(map(label, term))
        for block in [factors] + [[(node, False)] for node in indicators.get(term, [])]:
            options = [choices(*one) for one in block]
            check_design(n, len(columns) + prod(map(len, options)))
            for backwards in product(*options[::-1]):
                names, parts = zip(*backwards[::-1])
                columns.append(Column(":".join(names), title, parts))
    return tuple(columns)
