"""An expression bound to its columns, constants and learned state, and its evaluation."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.labels import plain, suggestion, typed_number
from ..data.schema import Variable, describe
from ..data.table import Labels, Table, Values, gaps
from ..errors import MomlError
from ..limits import MAX_LEVELS, MAX_MAGNITUDE
from . import transforms
from .functions import (
    CHOICES,
    CONDITIONS,
    CONSTANTS,
    FACTORS,
    FUNCTIONS,
    IS_MISSING,
    LEARNING,
    OPERATORS,
    BadRows,
    number,
    truth,
)
from .scope import Scope, look_up
from .syntax import Node, parse
from .transforms import STATEFUL, Basis, State

ACROSS_ROWS = "mean median sd std var min max sum rank quantile qcut lag shift diff cumsum"
ADVICE = {
    **dict.fromkeys(
        ACROSS_ROWS.split(),
        "It would make one patient's value depend on the other rows. Use center(), scale(), "
        "pmin(), pmax() or cut() with fixed breaks, or write the number itself.",
    ),
    **dict.fromkeys(("s", "rcs", "pspline", "te"), "For a smooth curve, write ns(x, df=4)."),
    **dict.fromkeys(("offset", "strata"), "Put such covariates in adjust=."),
    **dict.fromkeys(("isna", "isnull", "notna"), "Write is.na(x) or !is.na(x)."),
    "isin": "Write x %in% c(1, 2).",
    "between": "Write x >= a & x <= b.",
    "cluster": "Name the column in cluster=.",
    "interaction": "Write a:b.",
    "cbind": "Give one outcome per patient.",
    "Surv": "Surv(time, status) can only be the whole left side.",
}
CONTRAST = re.compile(r"contr\.(?!treatment$).*|Sum|Helmert|Poly|Diff")
AS_NUMBERS = ("as.numeric", "as.double", "as.integer")
ONE_COLUMN = (*STATEFUL, *FACTORS, "cut", "round", "np.round")  # the other arguments are constants


@dataclass
class _Run:
    """One evaluation of an expression."""

    known: Mapping[str, Any]
    where: Callable[[Array], str] | None  # words for some of its rows
    missing: dict[int, Any] | None = None  # if asked for: each node's missing rows, by its id
    transforms: int = 0  # how many have been met; their states have the keys 0, 1, ...
    factors: int = 0  # likewise, with the keys -1, -2, ...


@dataclass(frozen=True)
class Expression:
    """Text that gives one value, label or row of a basis for each patient."""

    text: str
    constants: dict[str, Any] = field(default_factory=dict)  # frozen from the caller's scope
    functions: dict[str, Any] = field(default_factory=dict)  # the caller's; cannot be saved
    states: dict[int, State] = field(default_factory=dict)  # of its transforms and factors

    @cached_property
    def tree(self) -> Node:
        return parse(self.text)

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The source columns."""
        return tuple(name for name in self.tree.names if name not in self.constants)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The source columns that must have a value: those whose gaps it does not ask about."""
        asked = {name for n in self.tree.walk() if _asks(n) for name in n.names}
        return tuple(name for name in self.columns if name not in asked)

    @cached_property
    def _states_na(self) -> bool:
        literals = [node.value for node in self.tree.walk() if node.kind == "literal"]
        return any(one != one for one in (*literals, *self.constants.values()))

    @cached_property
    def _settling(self) -> list[Node]:
        """The parts that may have a value although a column in them has none."""
        nodes = self.tree.walk()
        return [n for n in nodes if n.kind in ("&", "|") or n.calls(*CHOICES) or _asks(n)]

    def _known(self, values: Mapping[str, Values], filled: Mapping[str, Values]) -> dict[str, Any]:
        if unknown := [name for name in self.columns if name not in values]:
            raise MomlError(f"{self.text} uses {unknown[0]!r}, which is not one of its columns.")
        known = {name: values[name] for name in self.columns}
        return known | {name: filled[name] for name in self.required if name in filled}

    def evaluate(
        self,
        values: Mapping[str, Values],
        filled: Mapping[str, Values],
        where: Callable[[Array], str] | None = None,
    ) -> Any:
        """Its value. Required columns come from `filled` if there. The first call learns state."""
        known = self._known(values, filled)
        if self.tree.kind == "name" and known:
            return known[self.tree.value]
        with np.errstate(all="ignore"):
            result = self._value(self.tree, _Run(known | self.constants, where))
        rows = result.codes if isinstance(result, Labels) else result
        if not isinstance(result, Basis) and getattr(rows, "ndim", 0) != 1:
            raise MomlError(f"{self.text} does not give one value per row. Use a column in it.")
        return result

    def missing(
        self, values: Mapping[str, Values], filled: Mapping[str, Values], table: Table
    ) -> dict[str, Array]:
        """The rows where it is missing, under each column with a gap there, or else its own text.

        A row where it is undefined, as with the root of a negative number, is not missing.
        """
        known = self._known(values, filled)
        holes = {name: rows for name, one in known.items() if (rows := gaps(one)).any()}
        if not (self._states_na or (holes and self._settling)):
            return holes
        lost = np.zeros(table.n, dtype=bool)
        for node in self.tree.walk():  # the caller's functions are not trusted with gaps
            if node.calls(*self.functions):
                for name in holes.keys() & set(node.names) & set(self.required):
                    lost |= holes[name]
        rows = np.flatnonzero(~lost)
        # State is learned later, on the rows used, unless it helps to decide which those are.
        decides = any(n.calls(*STATEFUL) for part in self._settling for n in part.walk())
        probe = self if self.states or decides else replace(self, states={})
        traced: dict[int, Any] = {}
        known = {name: one[rows] for name, one in known.items()} | self.constants
        if len(rows):
            with np.errstate(all="ignore"):
                probe._value(self.tree, _Run(known, partial(table.where, among=rows), traced))
            lost[rows] = traced[id(self.tree)]
        found = {name: lost & one for name, one in holes.items()}
        found[self.text] = lost & ~any_of(holes.values(), table.n)
        return {name: one for name, one in found.items() if one.any()}

    def is_logical(self, sources: Iterable[Variable], values: Mapping[str, Values]) -> bool:
        """Whether R would call its value logical, and so code it as categories."""
        names = {source.name for source in sources if source.logical}
        names |= {name for name, one in self.constants.items() if isinstance(one, bool)}

        def logical(node: Node) -> bool:
            if node.kind in ("name", "literal"):
                value = node.value
                named = node.kind == "name" and value in names
                return named or isinstance(value, bool) or value != value
            if node.kind == "keyword" or node.calls("I"):
                return logical(node.args[0])
            if node.calls(*CHOICES):
                tests = [arg for arg in node.args if (arg.kind, arg.value) == ("keyword", "test")]
                test = (tests or [arg for arg in node.args if arg.kind != "keyword"])[0]
                return all(logical(arg) for arg in node.args if arg is not test)
            if node.calls(*self.functions):
                run = _Run({**values, **self.constants}, None)
                given = replace(self, states={})._arguments(node, run)
                return _are_truths(_call_user(self.functions[node.value], *given))
            return node.kind in CONDITIONS or node.calls(*IS_MISSING, "as.logical")

        return logical(self.tree)

    def settings(self, call: Node) -> tuple[list[Any], dict[str, Any]]:
        """The constant arguments of a call, which are those after its first."""
        return self._arguments(replace(call, args=call.args[1:]), _Run(self.constants, None))

    def _arguments(self, node: Node, run: _Run) -> tuple[list[Any], dict[str, Any]]:
        args, options = [], {}
        for arg in node.args:
            if arg.kind == "keyword":
                options[arg.value] = self._value(arg.args[0], run)
            else:
                args.append(self._value(arg, run))
        return args, options

    def _value(self, node: Node, run: _Run) -> Any:
        args, options = self._arguments(node, run)
        if node.kind in ("name", "literal"):
            value = run.known[node.value] if node.kind == "name" else node.value
        else:
            try:
                value = self._call(node, args, options, run)
            except Exception as error:  # the arguments, or the function itself, are the user's
                cause = _cause(error, options, run.where)
                raise MomlError(f"{node.text} cannot be computed: {cause}.") from error
        if run.missing is not None:
            run.missing[id(node)] = _missing(node, value, args, options, run.missing)
        return value

    def _call(self, node: Node, args: list[Any], options: dict[str, Any], run: _Run) -> Any:
        if node.kind in OPERATORS:
            return OPERATORS[node.kind](*args, **options)
        if node.value in self.functions:
            result = _call_user(self.functions[node.value], args, options)
            return number(result) if _are_truths(result) else result
        options = {key.replace(".", "_"): one for key, one in options.items()}
        if node.calls(*STATEFUL):
            state = self.states.setdefault(run.transforms, {})
            run.transforms += 1
            return transforms.apply(node.value, state, number(args[0]), *args[1:], **options)
        if node.calls(*LEARNING):
            run.factors -= 1
            state = self.states.get(run.factors, {})
            result = LEARNING[node.value](state, *args, **options)
            if state:
                self.states[run.factors] = state
            return result
        if not node.calls(*FUNCTIONS):
            raise ValueError("it is not part of the formula language")
        return FUNCTIONS[node.value](*args, **options)

    def check_rowwise(self, values: Mapping[str, Values], n: int) -> None:
        """Refuse a function of the caller's whose value for a row depends on the other rows."""
        if not self.functions:
            return
        whole = _comparable(self.evaluate(values, {}))
        for row in np.unique(np.linspace(0, n - 1, 25).astype(int)):
            alone = {name: values[name][row : row + 1] for name in self.columns}
            try:
                a, b = _comparable(self.evaluate(alone, {}))[..., 0], whole[..., row]
                same = a == b if whole.dtype == object else np.allclose(a, b, 1e-9, 0, True)
            except MomlError:
                same = False
            if not same:
                raise MomlError(
                    f"{self.text} gives a patient a value that depends on the other rows, so it "
                    "cannot be used for new patients. Use center(), scale() or fixed numbers."
                )


def _asks(node: Node) -> bool:
    """Whether a call deals with missing values itself."""
    removes = [arg.args[0] for arg in node.args if arg.kind == "keyword" and arg.value == "na.rm"]
    return node.calls(*IS_MISSING) or any(one.value not in (False, "F") for one in removes)


def _missing(
    node: Node, value: Any, args: list[Any], options: dict[str, Any], traced: Mapping[int, Any]
) -> Any:
    """The rows where a node has no value because a part that it needs is missing."""
    if isinstance(value, Basis):
        value = value.columns[0]
    per_row = isinstance(value, Labels | np.ndarray)
    empty = gaps(value) if per_row else np.bool_(isinstance(value, float) and value != value)
    if not node.args:
        return empty
    parts = [traced[id(arg)] for arg in node.args if arg.kind != "keyword"]
    named = {arg.value: traced[id(arg.args[0])] for arg in node.args if arg.kind == "keyword"}
    if node.calls(*CHOICES):
        free = [key for key in ("test", "yes", "no") if key not in named]
        named |= dict(zip(free, parts))
        test = truth(options["test"] if "test" in options else args[0])
        return empty & (named["test"] | np.where(test == 1, named["yes"], named["no"]))
    return empty & reduce(np.logical_or, [*parts, *named.values()])


def _cause(error: Exception, keys: Iterable[str], where: Callable[[Array], str] | None) -> str:
    """Why a call failed, with its keywords as they were typed."""
    if isinstance(error, BadRows):
        place = f" in {where(error.rows)}" if where else ""
        return f"{error.fault}{place}. {error.remedy}"
    cause = re.sub(r"^\S+\(\) ", "it ", str(error)).rstrip(".")
    for key in keys:
        cause = cause.replace(repr(key.replace(".", "_")), repr(key))
    return cause


def _comparable(value: Any) -> Array:
    if isinstance(value, Labels):
        return value.spread(value.levels, None)
    return value.columns if isinstance(value, Basis) else value


def _call_user(function: Callable[..., Any], args: list[Any], options: dict[str, Any]) -> Any:
    """Call the user's function on Series, and read what it returns."""

    def given(value: Any) -> Any:
        if isinstance(value, Labels | np.ndarray):
            return pd.Series(_comparable(value), copy=True)
        return plain(value) if isinstance(value, float) else value

    args, options = list(map(given, args)), {key: given(one) for key, one in options.items()}
    result = function(*args, **options)
    inputs = [one for one in (*args, *options.values()) if isinstance(one, pd.Series)]
    if not inputs:
        return _constant(result)
    if np.ndim(result) == 0 or len(result) != len(inputs[0]):
        raise ValueError("it must return one value per row, not a summary of the other rows")
    if np.ndim(result) == 2:
        return Basis(np.asarray(result, dtype=float).T)
    return Table(pd.DataFrame({"result": result})).column("result")


def _are_truths(found: Any) -> bool:
    return isinstance(found, Labels) and all(isinstance(one, bool) for one in found.levels)


def bind(node: Node, table: Table, scope: Scope | None, user: str) -> Expression:
    """Find each of an expression's names: among the columns first, then in the caller's scope."""
    constants, functions = {}, {}
    for part in node.walk():
        name = part.value
        _check_contrast(part, table)
        if part.kind == "dot":
            raise MomlError(f"{node.text} has a full stop inside an expression. Name the columns.")
        if part.kind == "name" and name not in table.headers:
            found = _constant(look_up(name, scope))
            found = CONSTANTS.get(name) if found is None else found
            if found is None or node.kind == "name":
                raise table.absent(name, user)
            constants[name] = found
        elif part.kind == "call" and name not in FUNCTIONS and name not in STATEFUL:
            functions[name] = _function(part, table, scope)
    for part in node.walk():
        _check_settings(part, table)
    expression = Expression(node.text, constants, functions)
    expression.__dict__["tree"] = node  # already parsed
    if not expression.columns:
        if constants:
            raise table.absent(next(iter(constants)), user)
        raise MomlError(f"{node.text} in {user} uses no column of the data. Name one.")
    return expression


def _check_contrast(call: Node, table: Table) -> None:
    """Refuse any coding of categories but the one against a reference level."""
    for part in (part for arg in call.args[1:] if call.calls("C") for part in arg.walk()):
        name = part.value if part.kind in ("name", "call") else ""
        if CONTRAST.fullmatch(name) and name not in table.headers:
            raise MomlError(
                f"{call.text} asks for the contrast {name}, which is not supported: each level is "
                f"compared with a reference level. Write C({call.args[0].text}), or choose that "
                f"level with relevel({call.args[0].text}, ref=)."
            )


def _check_settings(call: Node, table: Table) -> None:
    """Refuse a column where a function needs a constant."""
    if call.kind != "call":
        return
    settings = [arg for arg in call.args if arg.kind == "keyword" and arg.value == "na.rm"]
    if call.calls(*ONE_COLUMN):
        settings = [a for a in call.args[1:] if a.kind != "keyword" or a.value != "x"]
    for arg in settings:
        for name in (name for name in arg.names if name in table.headers):
            remedy = "Write the value itself."
            if name in ("T", "F"):
                remedy = f"Write {'TRUE' if name == 'T' else 'FALSE'} in full."
            elif call.calls("poly") and arg.kind != "keyword":
                a, b = call.args[0].text, arg.text
                remedy = f"For degree 2 in both, write poly({a}, 2) + poly({b}, 2) + {a}:{b}."
            raise MomlError(
                f"{call.text} needs a constant where it has {name!r}, which is a column of the "
                f"data. {remedy}"
            )


def _constant(value: Any) -> Any:
    """A number, a string or a short list of them, as plain values; else None."""
    if isinstance(value, str | bytes | bool | np.bool_):
        return plain(value)
    if isinstance(value, Real):
        return typed_number(value)
    listlike = isinstance(value, list | tuple | set | range) or getattr(value, "ndim", 0) == 1
    if listlike and not isinstance(value, pd.Series) and len(value) <= MAX_LEVELS:
        items = tuple(_constant(one) if np.isscalar(one) else None for one in value)
        return None if None in items else items
    return None


def _function(call: Node, table: Table, scope: Scope | None) -> Callable[..., Any]:
    owner, _, last = call.value.rpartition(".")
    found = None if owner in table.headers else look_up(call.value, scope)
    if not callable(found) or (owner and last in ACROSS_ROWS.split()):
        hint = suggestion(call.value, [*FUNCTIONS, *STATEFUL]).strip()
        advice = ADVICE.get(last) or hint or "Compute it as a column of the data first."
        raise MomlError(f"{call.text} cannot be used in a formula. {advice}")
    return found


def label_columns(expressions: Iterable[Expression]) -> set[str]:
    """The columns that the expressions use as labels: in `C()`, or compared with text."""
    found: set[str] = set()
    for expression in expressions:
        nodes = list(expression.tree.walk())
        spelt = [
            a for n in nodes if n.calls(*AS_NUMBERS) for a in n.args if a.calls("as.character")
        ]
        for node in (node for node in nodes if node not in spelt):
            with_text = node.kind in ("==", "!=", "%in%") and any(
                part.kind == "literal" and isinstance(part.value, str) for part in node.walk()
            )
            if with_text or node.calls(*FACTORS):
                args = node.args if with_text else node.args[:1]
                found.update(arg.value for arg in args if arg.kind == "name")
    return found


def describe_sources(expressions: list[Expression], table: Table) -> tuple[Variable, ...]:
    """The schema of every column that the expressions use."""
    labels = label_columns(expressions)
    names = dict.fromkeys(name for one in expressions for name in one.columns)
    return tuple(describe(table, name, name in labels, measured=True) for name in names)


@dataclass(frozen=True)
class Measure:
    """An expression that gives one number per patient: an outcome, a time or a condition."""

    expression: Expression
    sources: tuple[Variable, ...]

    @classmethod
    def of(cls, node: Node, table: Table, scope: Scope | None, user: str) -> "Measure":
        """Bind an expression to a table."""
        expression = bind(node, table, scope, user)
        return cls(expression, describe_sources([expression], table))

    def check_rowwise(self, table: Table) -> None:
        """Refuse a function of the caller's whose value for a row depends on the other rows."""
        self.expression.check_rowwise({s.name: s.read(table) for s in self.sources}, table.n)

    def missing(self, table: Table) -> dict[str, Array]:
        """The rows where it may be missing, by cause."""
        return self.expression.missing({s.name: s.read(table) for s in self.sources}, {}, table)

    def read(self, table: Table) -> Array:
        """A new array of finite numbers, with NaN where a missing value leaves it unknown."""
        text = self.expression.text
        values = {source.name: source.read(table) for source in self.sources}
        result = self.expression.evaluate(values, {}, table.where)
        if isinstance(result, Basis):
            raise MomlError(f"{text} gives several columns, and one is needed.")
        if isinstance(result, Labels):
            if not all(isinstance(level, int | float) for level in result.levels):
                raise MomlError(
                    f"{text} is text, and a number or a condition is needed. Say which level "
                    f"counts, as in {text} == {result.levels[-1]!r}."
                )
            result = number(result)
        excused = any_of(self.missing(table).values(), table.n)
        check_finite(text, np.where(excused & np.isnan(result), 0, result), table)
        return np.array(result, dtype=np.float64)


def any_of(masks: Iterable[Array], n: int) -> Array:
    """The rows that any of the masks marks."""
    return reduce(np.logical_or, masks, np.zeros(n, dtype=bool))


def merged(causes: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
    """Several accounts of missing rows by cause, as one."""
    found: dict[str, Array] = {}
    for name, rows in (pair for one in causes for pair in one.items()):
        found[name] = found[name] | rows if name in found else rows
    return found


def check_finite(text: str, values: Array, table: Table, rows: Any = slice(None)) -> None:
    """Refuse what an expression could not compute in the given rows of the table."""
    fine = np.abs(values) <= MAX_MAGNITUDE
    if not fine.all():
        place = table.where(~fine if fine.ndim == 1 else ~fine.all(axis=0), rows)
        raise MomlError(
            f"{text} is infinite, enormous or undefined in {place}, as with the log of "
            "0 or a division by 0. Correct the data or change the expression."
        )
