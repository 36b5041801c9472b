"""Splines, polynomials and scaling, with R's arguments.

Each takes the observed values and a `state`, which it fills on the fitted rows and reuses after.
States are saved, and hold only this:

    a spline    "breaks" (m + 1,) and "coefficients" (m, degree + 1, width): see `splines`
    poly        "centres" (degree,) and "norms" (degree + 1,) of its recurrence; nothing if raw
    scale       "center" and "scale", two floats
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..limits import MAX_LEVELS, check_design
from . import splines
from .functions import listed

State = dict[str, Any]
MAX_DEGREE = 10  # of a B-spline; the powers of higher ones lose their accuracy
SHARED = 5  # a whole number at which this many rows end is a floor or a ceiling, not a person's


@dataclass(frozen=True)
class Basis:
    """Several columns made from one."""

    columns: Array  # (width, n)


def _size(x: Array, name: str, value: Any) -> int:
    if not isinstance(value, int | float) or value not in range(1, MAX_LEVELS + 1):
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_LEVELS}")
    check_design(len(x), int(value))
    return int(value)


def _knots(x: Array, knots: Any, ends: Array) -> Array:
    """The inner knots that the formula gives."""
    _size(x, "the number of knots", len(listed(knots)) or 1)
    inner = np.sort(np.array(listed(knots), dtype=float))
    if not ((inner > ends[0]) & (inner < ends[1])).all():
        raise ValueError("its knots must lie inside the range of the values, or of Boundary.knots")
    return inner


def _given(boundary: Any, lower: Any = None, upper: Any = None) -> Array:
    """The two ends that the formula gives, with NaN for one that it leaves out."""
    lower, upper = (lower, upper) if boundary is None else sorted(listed(boundary))
    return np.array([lower, upper], dtype=float)


def _ends(given: Array, otherwise: Any) -> Array:
    ends = np.where(np.isnan(given), otherwise, given)
    if not -np.inf < ends[0] < ends[1] < np.inf:
        raise ValueError("a spline needs values that vary, and finite ends")
    return ends


def _quantiles(x: Array, ends: Array, count: int) -> Array:
    """Evenly spaced quantiles of the values between the ends."""
    inside = np.sort(x[(x >= ends[0]) & (x <= ends[1])])
    if not len(inside):
        raise ValueError("no value lies between its Boundary.knots")
    ranks = 1 + (len(inside) - 1) * np.linspace(0, 1, count + 2)[1:-1]
    return np.interp(ranks, np.arange(1, len(inside) + 1), inside)


def _r_knots(x: Array, ends: Array, count: int, knots: Any) -> Array:
    """Inner knots. One that ties put on an end moves an eighth of the way to the next, as in R."""
    if knots is not None:
        return _knots(x, knots, ends)
    inner = _quantiles(x, ends, count)
    for end in ends:
        if len(others := inner[inner != end]):
            inner[inner == end] = end + (others[np.abs(others - end).argmin()] - end) / 8
    return inner


def _round_outside(x: Array, steps: Any) -> Array:
    """Round numbers beyond the least and the greatest value, by at most a step each."""
    found = []
    for sign, step in zip((-1, 1), steps):
        power = int(np.floor(np.log10(step)))
        unit = max((one for one in (2, 5) if one * 10.0**power <= step), default=1)
        count = int(np.floor((sign * x).max() / (unit * 10.0**power) + 1e-9)) + 1
        found.append(float(f"{sign * count * unit}e{power}"))
    return np.array(found)


def _breaks(x: Array, inner: Array, ends: Array, given: Array) -> Array:
    """Where R's splines are cut into pieces: the knots, but round numbers for the extremes."""
    breaks = np.unique([*ends, *inner])
    steps = np.minimum(np.diff(breaks)[[0, -1]] / 4, np.ptp(ends) / 10)  # cubics soon run away
    beyond = np.isnan(given) | [x.min() < ends[0], x.max() > ends[1]]
    breaks[[0, -1]] = np.where(beyond, _round_outside(x, steps), ends)
    return breaks


def bs(
    state: State,
    x: Array,
    df: Any = None,
    knots: Any = None,
    degree: Any = 3,
    *,
    Boundary_knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    extrapolation: Any = None,
) -> Array:
    """R's B-spline. Beyond its breaks it stays at its last value, unless told to extend."""
    if extrapolation not in (None, "clip", "extend"):
        raise ValueError("extrapolation= must be 'clip' or 'extend'")
    if not state:
        degree = _size(x, "degree", degree)
        count = 0 if df is None else _size(x, "df", df) - degree
        if count < 0 or degree > MAX_DEGREE:
            raise ValueError(f"its degree, {degree}, can be at most df and at most {MAX_DEGREE}")
        given = _given(Boundary_knots, lower_bound, upper_bound)
        ends = _ends(given, (x.min(), x.max()))
        inner = _r_knots(x, ends, count, knots)
        breaks = _breaks(x.clip(*ends) if extrapolation == "clip" else x, inner, ends, given)
        padded = np.pad([ends[0], *inner, ends[1]], degree, mode="edge")
        state.update(breaks=breaks, coefficients=splines.b_spline(padded, degree, breaks))
    kept = x if extrapolation == "extend" else x.clip(*state["breaks"][[0, -1]])
    if extrapolation is None and (kept != x).any():
        warn(
            "Some values are outside the range of a bs() spline, and are treated as its nearest "
            "end. ns() continues in a straight line instead."
        )
    return splines.evaluate(kept, **state)


def ns(
    state: State, x: Array, df: Any = None, knots: Any = None, *, Boundary_knots: Any = None
) -> Array:
    """R's natural cubic spline."""
    if not state:
        given = _given(Boundary_knots)
        ends = _ends(given, (x.min(), x.max()))
        inner = _r_knots(x, ends, 0 if df is None else _size(x, "df", df) - 1, knots)
        if np.isin(inner, ends).any():
            raise ValueError(
                "so many values are tied at one end that every knot falls there. Give knots=, or "
                "use an indicator of that value and a straight line"
            )
        breaks = _breaks(x.clip(*ends), inner, ends, given)
        state.update(breaks=breaks, coefficients=splines.natural(inner, ends, breaks))
    return splines.evaluate_natural(x, **state)


def cubic(
    state: State,
    x: Array,
    df: Any = None,
    knots: Any = None,
    *,
    Boundary_knots: Any = None,
    lower_bound: Any = None,
    upper_bound: Any = None,
    constraints: Any = "center",
    cyclic: bool,
) -> Array:
    """A natural or cyclic cubic spline, centred so that it does not span the intercept."""
    if constraints != "center":
        raise ValueError("splines are always centred. Leave constraints= out")
    evaluate = splines.evaluate_cyclic if cyclic else splines.evaluate_natural
    if not state:
        if (df is None) == (knots is None):
            raise ValueError("give either df= or knots=")
        given = _given(Boundary_knots, lower_bound, upper_bound)
        ends = _ends(given, (x.min(), x.max()))
        shared = [end % 1 == 0 and (x == end).sum() >= SHARED for end in ends]
        ends = _ends(given, np.where(shared, ends, _round_outside(x, [np.ptp(ends) / 10] * 2)))
        if knots is None:
            knots = tuple(_quantiles(np.unique(x), ends, _size(x, "df", df) - 1 + cyclic))
        breaks = np.unique([*ends, *_knots(x, knots, ends)])
        free = splines.cardinal(breaks, splines.curvatures(breaks, cyclic))
        means = evaluate(x, breaks, free).mean(axis=1)
        state.update(breaks=breaks, coefficients=splines.constrained(free, means[None]))
    return evaluate(x, **state)


def poly(state: State, x: Array, degree: Any = 1, *, raw: Any = False) -> Array:
    """Orthogonal or raw polynomials."""
    degree = _size(x, "degree", degree)
    if raw:
        return np.array([x**power for power in range(1, degree + 1)])
    learning = not state
    if learning:
        if len(np.unique(x)) <= degree:
            raise ValueError("the degree must be less than the number of different values")
        state.update(centres=np.zeros(degree), norms=np.full(degree + 1, np.sqrt(len(x))))
    centres, norms = state["centres"], state["norms"]
    columns = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
    for j in range(degree):
        if learning:
            centres[j] = x @ columns[-1] ** 2
        column = (x - centres[j]) * columns[-1] - norms[j] * columns[-2]
        if learning:
            norms[j + 1] = np.linalg.norm(column)
        columns.append(column / norms[j + 1])
    return np.array(columns[2:])


def scale(state: State, x: Array, center: Any = True, scale: Any = True) -> Array:
    """Centred, and divided by the standard deviation. A constant stays constant."""
    if not state:
        center = float(x.mean() if center is True else center)
        if scale is True and x.min() < x.max():
            scale = np.sqrt(((x - center) ** 2).sum() / (len(x) - 1))
        state.update(center=center, scale=1.0 if scale is False else float(scale))
    return (x - state["center"]) / state["scale"]


STATEFUL: dict[str, Callable[..., Array]] = {
    "bs": bs,
    "ns": ns,
    "cr": partial(cubic, cyclic=False),
    "cs": partial(cubic, cyclic=False),
    "cc": partial(cubic, cyclic=True),
    "poly": poly,
    "scale": scale,
    "standardize": scale,
    "center": partial(scale, scale=False),
}


def apply(name: str, state: State, x: Array, *args: Any, **options: Any) -> Array | Basis:
    """Run a transform on the finite values of x; the other rows come out NaN."""
    seen = np.isfinite(x)
    if not seen.any() and not state:
        raise ValueError("it has no finite values")
    out = STATEFUL[name](state, x if seen.all() else x[seen], *args, **options)
    if not seen.all():
        out, part = np.full((*out.shape[:-1], len(x)), np.nan), out
        out[..., seen] = part
    return out if out.ndim == 1 else Basis(out)
