"""The operators and functions of formulas, with R's meaning. Missing in gives missing out.

A truth value is 1, 0 or NaN. Every function works row by row.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ..limits import MAX_LEVELS
from .table import Labels, as_labels, gaps
from .text import as_number, listing, plain, position

COMPARE = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le}
COMPARE |= {">": operator.gt, ">=": operator.ge}
MIRROR = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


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
    if isinstance(b, Labels) and not isinstance(a, Labels):
        return compare(MIRROR.get(op, op), b, a)
    if isinstance(a, Labels) and isinstance(b, Labels) and op not in MIRROR:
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
    if not (isinstance(first, float) and isinstance(last, float) and 0 <= last - first <= 10_000):
        raise ValueError("inside a function, a:b is a short range of numbers. Multiply with *")
    return tuple(np.arange(first, last + 1e-9).tolist())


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


def factor(x: Any, contrasts: Any = None, levels: Any = None, labels: Any = None) -> Labels:
    """Categories, optionally with their order, their names and their reference level."""
    found = as_labels(x)
    if levels is not None:
        wanted = tuple(map(plain, listed(levels)))
        found = found.used()
        order = Labels(found.codes, wanted)
        found = Labels(found.spread([level_of(order, one) for one in found.levels], -1), wanted)
    if labels is not None:
        names = tuple(map(plain, listed(labels)))
        if levels is None or not len(set(names)) == len(names) == len(found.levels):
            raise ValueError("labels= needs levels=, and one different label for each")
        found = replace(found, levels=names)
    if contrasts is not None and not isinstance(contrasts, dict):
        raise ValueError("name the levels with levels=, or the reference with relevel(x, ref=)")
    return relevel(found, contrasts["base"]) if contrasts else found


def relevel(x: Any, ref: Any) -> Labels:
    """Categories with `ref` first. New rows need not include it."""
    found = as_labels(x)
    first = position(ref, found.levels)
    if first is None:
        found, first = replace(found, levels=(*found.levels, plain(ref))), len(found.levels)
    order = [first, *(j for j in range(len(found.levels)) if j != first)]
    return replace(found.select(order), ordered=False, reference=True)


def cut(
    x: Any, breaks: Any, labels: Any = None, right: Any = True, include_lowest: Any = False
) -> Labels:
    """Bands of a number, between fixed breaks."""
    x, edges = number(x), np.array(listed(breaks), dtype=float)
    if not 2 <= len(edges) <= MAX_LEVELS or not (np.diff(edges) > 0).all():
        raise ValueError("give increasing breaks, as in cut(age, c(0, 50, 65, Inf))")
    codes = np.searchsorted(edges, x, side="left" if right else "right") - 1
    if include_lowest:
        codes = np.where(x == edges[0 if right else -1], 0 if right else len(edges) - 2, codes)
    outside = ((codes < 0) | (codes > len(edges) - 2)) & ~np.isnan(x)
    if outside.any():
        raise ValueError(f"{x[outside][0]:g} is outside the breaks. End them with -Inf and Inf")
    shape = "({:g},{:g}]" if right else "[{:g},{:g})"
    names = tuple(map(plain, listed(labels)) if labels else map(shape.format, edges, edges[1:]))
    if not len(set(names)) == len(names) == len(edges) - 1:
        raise ValueError("give one different label for each band")
    return Labels(np.where(np.isnan(x), -1, codes), names, ordered=True)


def _log(x: Any, base: Any = np.e) -> Any:
    return np.log(number(x)) / np.log(number(base))


def _round(x: Any, digits: Any = 0) -> Any:
    return np.round(number(x), int(digits))


def _treatment(base: Any = None, reference: Any = None) -> dict[str, Any]:
    base = reference if base is None else base
    return {} if base is None else {"base": base}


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
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{pre + name: _numeric(getattr(np, name)) for name in UFUNCS.split() for pre in ("", "np.")},
    **dict.fromkeys(FACTORS, factor),
    "factor": lambda x, levels=None, labels=None: factor(x, None, levels, labels),
    "relevel": relevel,
    **dict.fromkeys(IS_MISSING, lambda x: gaps(x).astype(float)),
    **dict.fromkeys(("ifelse", "if_else", "np.where"), ifelse),
    **dict.fromkeys(("log", "np.log"), _log),
    **dict.fromkeys(("round", "np.round"), _round),
    **dict.fromkeys(("pmin", "np.minimum"), _fold(np.minimum)),
    **dict.fromkeys(("pmax", "np.maximum"), _fold(np.maximum)),
    **dict.fromkeys(("as.numeric", "as.double"), number),
    **dict.fromkeys(("contr.treatment", "Treatment"), _treatment),
    "as.integer": _numeric(np.trunc),
    "as.logical": truth,
    "ceiling": _numeric(np.ceil),
    "exp10": _numeric(lambda x: 10.0**x),
    "np.power": OPERATORS["^"],
    "np.clip": _numeric(np.clip, 3),
    "I": lambda x: x,
    "c": lambda *parts: tuple(one for part in parts for one in listed(part)),
    "cut": cut,
}
CONSTANTS = {"T": True, "F": False, "pi": np.pi, "np.pi": np.pi, "Inf": np.inf, "np.inf": np.inf}
CONSTANTS |= {"np.nan": np.nan}
