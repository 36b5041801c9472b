"""The operators and functions of formulas, with R's meaning. Missing in gives missing out.

A truth value is 1, 0 or NaN. Every function works row by row.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..data.labels import as_number, listing, plain, position
from ..data.table import Labels, as_labels, gaps
from ..limits import MAX_LEVELS

COMPARE = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARE |= {">": operator.gt, ">=": operator.ge}
MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
MAX_RANGE = 10_000
DIGITS = 15  # the significant digits of a float64 that R trusts
SPACED = {"from", "to", "length_out"}


class BadRows(ValueError):
    """A fault of some rows' values, which the caller can name."""

    def __init__(self, fault: str, rows: Any, remedy: str) -> None:
        super().__init__(fault, rows, remedy)
        self.fault, self.rows, self.remedy = fault, rows, remedy


def number(x: Any) -> Any:
    """A value as floats. Categories will do only if every level is a number."""
    if isinstance(x, Labels):
        return x.spread(map(number, x.levels))
    if isinstance(x, np.ndarray):
        return x
    if not isinstance(x, str | int | float):
        raise ValueError("a list or a basis stands where one number per row is needed")
    if (parsed := as_number(x)) is None:
        raise ValueError(f"the text {x!r} stands where a number is needed")
    return np.float64(parsed)


def truth(x: Any) -> Any:
    """A value as 1, 0 or NaN."""
    return np.abs(np.sign(number(x)))


def level_of(x: Labels, label: Any) -> int:
    """The position of a level that the formula names."""
    if (found := position(label, x.levels)) is None:
        raise ValueError(f"{plain(label)!r} is not among the levels, {listing(x.levels, 12)}")
    return found


def compare(op: str, a: Any, b: Any) -> Any:
    """A comparison of numbers, or of labels."""
    a, b = (one[0] if isinstance(one, tuple) and len(one) == 1 else one for one in (a, b))
    if op not in MIRROR and (isinstance(a, tuple) or isinstance(b, tuple)):
        spelling = "x %in% c(...)" if op == "==" else "!(x %in% c(...))"
        raise ValueError(f"{op} compares with one value. For several, write {spelling}")
    if isinstance(b, Labels) and not isinstance(a, Labels):
        return compare(MIRROR.get(op, op), b, a)
    if isinstance(a, Labels) and isinstance(b, Labels) and op in MIRROR and a.ordered and b.ordered:
        if a.levels != b.levels:
            raise ValueError("the two have different levels. Give both the same, in the same order")
        a, b = (one.spread(range(len(one.levels))) for one in (a, b))
    elif isinstance(a, Labels) and isinstance(b, Labels) and op not in MIRROR:
        places = [position(level, a.levels) for level in b.levels]
        a, b = a.spread(range(len(a.levels))), b.spread(-1 if j is None else j for j in places)
    elif isinstance(a, Labels) and isinstance(b, str | int | float):
        if a.ordered or op not in MIRROR:
            a, b = a.spread(range(len(a.levels))), level_of(a, b)
        elif isinstance(b, str):
            raise ValueError("these levels have no order. Use %in%, or an ordered categorical")
    a, b = number(a), number(b)
    return np.where(np.isnan(a) | np.isnan(b), np.nan, COMPARE[op](a, b))


def both(a: Any, b: Any) -> Any:
    """And: false beats missing."""
    a, b = truth(a), truth(b)
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def either(a: Any, b: Any) -> Any:
    """Or: true beats missing."""
    return 1 - both(1 - truth(a), 1 - truth(b))


def among(x: Any, choices: Any) -> Any:
    """Whether each value is one of the choices."""
    if any(one != one for one in listed(choices)):
        raise ValueError("NA cannot be one of the choices. Write is.na(x) | x %in% c(...)")
    return reduce(either, (compare("==", x, one) for one in listed(choices)))


def listed(x: Any) -> tuple[Any, ...]:
    """One constant or several, as a tuple."""
    if isinstance(x, tuple):
        return x
    if not isinstance(x, str | int | float):
        raise ValueError("a column stands where constants are needed")
    return (x,)


def span(first: Any, last: Any) -> tuple[float, ...]:
    """R's `first:last`."""
    if not (
        isinstance(first, float) and isinstance(last, float) and 0 <= last - first <= MAX_RANGE
    ):
        raise ValueError("inside a function, a:b is a short range of numbers. Multiply with *")
    return seq(first, last)


def seq(*args: Any, **options: Any) -> tuple[float, ...]:
    """R's `seq(from, to, by)` and `seq(from, to, length.out=)`."""
    free = [key for key in ("from", "to", "by") if key not in options]
    given = dict(zip(free, args)) | options
    if len(args) > len(free) or set(given) - {"by"} not in ({"from", "to"}, SPACED):
        raise ValueError("write seq(from, to, by) or seq(from, to, length.out=)")
    first, last = float(given["from"]), float(given["to"])
    if set(given) == SPACED and given["length_out"] in range(1, MAX_RANGE):
        return tuple(np.linspace(first, last, int(given["length_out"])).tolist())
    step = np.float64(given.get("by", 1 if last >= first else -1))
    if "length_out" in given or not 0 <= (steps := (last - first) / step) <= MAX_RANGE:
        raise ValueError(f"it must lead from its start to its end in at most {MAX_RANGE:,} steps")
    found = first + step * np.arange(int(steps + 1e-10) + 1)
    return tuple(found.clip(min(first, last), max(first, last)).tolist())


def ifelse(test: Any, yes: Any, no: Any) -> Any:
    """`yes` where the test holds and `no` where it does not: numbers, or labels."""
    test = truth(test)
    if not any(isinstance(one, str | Labels) for one in (yes, no)):
        return np.where(np.isnan(test), np.nan, np.where(test == 1, number(yes), number(no)))
    sides = [one if isinstance(one, Labels) else _constant_label(one) for one in (yes, no)]
    levels = sorted({level for side in sides for level in side.levels}, key=str)
    codes = [side.spread(map(levels.index, side.levels), -1) for side in sides]
    return Labels(np.where(np.isnan(test), -1, np.where(test == 1, *codes)), tuple(levels))


def _constant_label(x: Any) -> Labels:
    (label,) = listed(x)
    return Labels(np.array(0), (plain(label),)) if label == label else Labels(np.array(-1), ())


def _categories(x: Any) -> Labels:
    """A value as categories. Fractions that differ only by rounding, as sums do, are one."""
    found = as_labels(x)
    if isinstance(x, Labels) or len(found.levels) > MAX_RANGE:
        return found
    rounded = (float(f"{one:.{DIGITS}g}") if one % 1 else one for one in found.levels)
    return as_labels(found.spread(rounded))


def factor(
    state: dict[str, Any], x: Any, levels: Any = None, labels: Any = None, ordered: Any = False
) -> Labels:
    """Categories, optionally with their order and their names."""
    found = replace(_categories(x), numeric="unfixed" if levels is None else "positions")
    if levels is None and (labels is not None or ordered):
        if "levels" not in state:
            state["levels"] = found.used().levels
            if _alphabetical(state["levels"]) != state["levels"]:
                raise ValueError(
                    "R and Python sort capitals differently. Give the order in levels="
                )
        levels = state["levels"]
    if levels is not None:
        order, used = Labels(found.codes, tuple(map(plain, listed(levels)))), found.used()
        codes = used.spread([level_of(order, one) for one in used.levels], -1)
        found = Labels(codes, order.levels, ordered=bool(ordered), numeric=found.numeric)
    if labels is not None:
        names = tuple(map(plain, listed(labels)))
        if not len(set(names)) == len(names) == len(found.levels):
            raise ValueError(f"give one different label for each of {listing(found.levels, 12)}")
        found = replace(found, levels=names)
    return found


def _alphabetical(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """Levels that were sorted as text, in R's usual order, which passes over case."""
    if all(isinstance(one, str) for one in levels) and list(levels) == sorted(levels):
        return tuple(sorted(levels, key=str.casefold))
    return levels


def coded(
    state: dict[str, Any], x: Any, contrasts: Any = (), levels: Any = None, labels: Any = None
) -> Labels:
    """`C()`: categories, optionally with their reference level."""
    found = factor(state, x, levels, labels)
    if not contrasts:
        return found
    if not isinstance(contrasts, dict):
        raise ValueError("name the levels with levels=, or the reference with relevel(x, ref=)")
    if "label" in contrasts:
        return _first(found, contrasts["label"])
    return relevel(state, found, contrasts["base"])


def relevel(state: dict[str, Any], x: Any, ref: Any) -> Labels:
    """Categories with `ref` first. A number is a position, as in R, or a label, but not both."""
    found = _categories(x)
    if isinstance(ref, float) and "ref" not in state:
        used = found.used().levels
        orders = (found.levels, used, _alphabetical(used))
        meant = [order[int(ref) - 1] for order in orders if ref in range(1, len(order) + 1)]
        if (labelled := position(ref, found.levels)) is not None:
            meant.append(found.levels[labelled])
        if len(set(meant)) > 1:
            raise ValueError(
                f"the reference {plain(ref)} is ambiguous, because R counts the levels. Put the "
                f"level in quotes: {' or '.join(repr(str(one)) for one in dict.fromkeys(meant))}"
            )
        state["ref"] = meant[0] if meant else plain(ref)
    return _first(found, state.get("ref", ref))


def _first(found: Labels, ref: Any) -> Labels:
    """With the level `ref` first. New rows need not include it."""
    first = position(ref, found.levels)
    if first is None:
        found, first = replace(found, levels=(*found.levels, plain(ref))), len(found.levels)
    order = [first, *(j for j in range(len(found.levels)) if j != first)]
    return replace(found.select(order), ordered=False, reference=True, numeric="unfixed")


def cut(
    x: Any, breaks: Any, labels: Any = None, right: Any = True, include_lowest: Any = False
) -> Any:
    """Bands of a number, between fixed breaks; with `labels=FALSE`, their numbers from 1."""
    x, edges = number(x), np.array(listed(breaks), dtype=float)
    if not 2 <= len(edges) <= MAX_LEVELS or not (np.diff(edges) > 0).all():
        raise ValueError("give increasing breaks, as in cut(age, c(0, 50, 65, Inf))")
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if include_lowest:
        codes = np.where(x == edges[0 if right else -1], 0 if right else len(edges) - 2, codes)
    outside = ((codes < 0) | (codes > len(edges) - 2)) & ~np.isnan(x)
    if outside.any():
        value = x[outside][0]
        remedy = "Correct the value, or fit with breaks that end in -Inf and Inf"
        remedy += ", or with include.lowest=TRUE" * bool(value in edges)
        raise BadRows(f"{value:g} is outside the breaks", outside, remedy)
    if labels is False:
        return np.where(np.isnan(x), np.nan, codes + 1)
    shape = "({:g},{:g}]" if right else "[{:g},{:g})"
    names = tuple(map(plain, listed(labels)) if labels else map(shape.format, edges, edges[1:]))
    if not len(set(names)) == len(names) == len(edges) - 1:
        raise ValueError("give one different label for each band")
    return Labels(np.where(np.isnan(x), -1, codes), names, ordered=True, numeric="positions")


def as_numeric(x: Any) -> Any:
    """Numbers. R gives the positions of a factor's levels, so the formula must fix those."""
    if not isinstance(x, Labels) or x.numeric == "labels":
        return number(x)
    if x.numeric == "positions":
        return x.spread(range(1, len(x.levels) + 1))
    if not x.numeric and all(isinstance(level, bool) for level in x.levels):
        return number(x)  # a logical column, not made a factor
    raise ValueError(
        "categories have no one numbering. For 1, 2, 3 as in R, list the levels: "
        f"as.numeric(factor(x, levels=c({listing(x.levels, 12)}))). For the numbers that the "
        "labels spell, write as.numeric(as.character(x))"
    )


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> Callable[..., Any]:
    def apply(*args: Any, na_rm: Any = False) -> Any:
        return reduce(lenient if na_rm else strict, map(number, args))

    return apply


def _log(x: Any, base: Any = np.e) -> Any:
    """A logarithm, which is exact at the powers of 2 and 10."""
    x, base = number(x), number(base)
    found = np.log(x) / np.log(base)
    for special, exact in ((2, np.log2), (10, np.log10)):
        if np.any(base == special):
            found = np.where(base == special, exact(x), found)
    return found[()]


def _round(x: Any, digits: Any = 0) -> Any:
    """The nearer of the two decimals around x, as floats measure it; in a tie, the even one."""
    x, digits = number(x), np.floor(digits + 0.5)
    size, unit = np.abs(x), 10.0**digits
    below, above = np.floor(size * unit), np.ceil(size * unit)
    down, up = size - below / unit, above / unit - size
    nearer = np.where((down < up) | ((down == up) & (below % 2 == 0)), below, above) / unit
    too_fine = digits + (np.frexp(x)[1] - 0.5) * np.log10(2) > DIGITS
    return np.where(too_fine, x, np.copysign(nearer, x))[()]


def _treatment(base: Any = None, reference: Any = None) -> dict[str, Any]:
    base = reference if base is None else base
    return {} if base is None else {"label": base}


def _numeric(function: Callable[..., Any], arity: int = 1) -> Callable[..., Any]:
    def apply(*args: Any) -> Any:
        if len(args) != arity:
            raise ValueError(f"it takes {arity} argument(s), not {len(args)}")
        return function(*map(number, args))

    return apply


def _fold(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: reduce(function, map(number, args))


OPERATORS: dict[str, Callable[..., Any]] = {
    "+": _fold(np.add),
    "neg": _numeric(np.negative),
    "*": _fold(np.multiply),
    "/": _fold(np.divide),
    "^": _numeric(lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, a**b), 2),
    "%%": _fold(np.mod),
    "%/%": _fold(np.floor_divide),
    "&": both,
    "|": either,
    "!": lambda x: 1 - truth(x),
    "%in%": among,
    ":": span,
    **{op: partial(compare, op) for op in COMPARE},
}
UFUNCS = (
    "abs sqrt exp exp2 expm1 log2 log10 log1p sin cos tan tanh floor ceil trunc sign square cbrt"
)
FACTORS = ("C", "factor", "as.factor", "ordered", "as.character", "relevel")
IS_MISSING = ("is.na", "np.isnan", "pd.isna", "pd.isnull")
CONDITIONS = (*COMPARE, "&", "|", "!", "%in%")
CHOICES = ("ifelse", "if_else", "np.where")
# These take a state first, which they may fill on the fitted rows.
LEARNING: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("factor", "as.factor"), factor),
    "ordered": partial(factor, ordered=True),
    "C": coded,
    "relevel": relevel,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{pre + name: _numeric(getattr(np, name)) for name in UFUNCS.split() for pre in ("", "np.")},
    **LEARNING,
    "as.character": lambda x: replace(as_labels(x), numeric="labels"),
    **dict.fromkeys(IS_MISSING, lambda x: gaps(x).astype(float)),
    **dict.fromkeys(CHOICES, ifelse),
    **dict.fromkeys(("log", "np.log"), _log),
    "round": _round,
    "np.round": lambda x, digits=0: np.round(number(x), int(digits)),
    **dict.fromkeys(("pmin", "np.minimum"), _extreme(np.minimum, np.fmin)),
    **dict.fromkeys(("pmax", "np.maximum"), _extreme(np.maximum, np.fmax)),
    **dict.fromkeys(("as.numeric", "as.double"), as_numeric),
    "contr.treatment": lambda base=None: {} if base is None else {"base": base},
    "Treatment": _treatment,
    "as.integer": lambda x: np.trunc(as_numeric(x)),
    "as.logical": truth,
    "ceiling": _numeric(np.ceil),
    "exp10": _numeric(lambda x: 10.0**x),
    "np.power": OPERATORS["^"],
    "np.clip": _numeric(np.clip, 3),
    "I": lambda x: x,
    "c": lambda *parts: tuple(one for part in parts for one in listed(part)),
    "cut": cut,
    "seq": seq,
}
CONSTANTS: dict[str, Any] = {
    "T": True,
    "F": False,
    "pi": np.pi,
    "np.pi": np.pi,
    "Inf": np.inf,
    "np.inf": np.inf,
}
CONSTANTS |= {"np.nan": np.nan, "contr.treatment": (), "Treatment": ()}
