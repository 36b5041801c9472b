"""Splines, polynomials and scaling: formulaic's transforms, with R's arguments.

Each takes the observed values and a `state`, which it fills on the fitted rows and reuses after.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Array
from ..errors import warn
from ..limits import MAX_LEVELS, check_design
from .functions import listed

State = dict[str, Any]


@dataclass(frozen=True)
class Basis:
    """Several columns made from one."""

    columns: Array  # (width, n)


def _size(x: Array, name: str, value: Any) -> int:
    if not isinstance(value, int | float) or value not in range(1, MAX_LEVELS + 1):
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_LEVELS}")
    check_design(len(x), int(value))
    return int(value)


def _knots(x: Array, knots: Any) -> list[float] | None:
    if knots is None:
        return None
    _size(x, "the number of knots", len(listed(knots)))
    return sorted(map(float, listed(knots)))


def _bounds(x: Array, boundary: Any, lower: Any, upper: Any) -> dict[str, float]:
    lower, upper = listed(boundary) if boundary is not None else (lower, upper)
    lower, upper = x.min() if lower is None else lower, x.max() if upper is None else upper
    if not lower < upper:
        raise ValueError("a spline needs values that vary")
    return {"lower_bound": float(lower), "upper_bound": float(upper)}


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
    """A B-spline. Beyond its range it stays at its last value, unless told to extend."""
    from formulaic.transforms import basis_spline

    if extrapolation not in (None, "clip", "extend"):
        raise ValueError("extrapolation= must be 'clip' or 'extend'")
    options: dict[str, Any] = {"degree": _size(x, "degree", degree)}
    if not state:
        options |= _bounds(x, Boundary_knots, lower_bound, upper_bound)
        options |= {"df": None if df is None else _size(x, "df", df), "knots": _knots(x, knots)}
    basis = basis_spline(x, extrapolation=extrapolation or "clip", _state=state, **options)
    low, high = state["lower_bound"], state["upper_bound"]
    if extrapolation is None and ((x < low) | (x > high)).any():
        warn(
            f"Some values are outside {low:g} to {high:g}, the range of a bs() spline, and are "
            "treated as its nearest end. ns() continues in a straight line instead."
        )
    return np.array(list(basis.values()))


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
    from formulaic.transforms import cyclic_cubic_spline, natural_cubic_spline

    if constraints != "center":
        raise ValueError("splines are always centred. Leave constraints= out")
    options: dict[str, Any] = {}
    if not state:
        options |= _bounds(x, Boundary_knots, lower_bound, upper_bound)
        options |= {"df": None if df is None else _size(x, "df", df), "knots": _knots(x, knots)}
    spline = cyclic_cubic_spline if cyclic else natural_cubic_spline
    return np.array(list(spline(x, constraints="center", _state=state, **options).values()))


def ns(
    state: State, x: Array, df: Any = None, knots: Any = None, *, Boundary_knots: Any = None
) -> Array:
    """A natural cubic spline with the knots that R's `ns` chooses, and so the same span."""
    if not state and knots is None:
        low, high = _bounds(x, Boundary_knots, None, None).values()
        steps = np.linspace(0, 1, _size(x, "df", 1 if df is None else df) + 1)[1:-1]
        inner = np.unique(np.quantile(x[(x >= low) & (x <= high)], steps))
        knots = tuple(inner[(inner > low) & (inner < high)])
    if not state and not listed(knots):
        state["knots"] = []
    if state.get("knots") == []:  # with no inner knot it is a straight line
        return x[None]
    return cubic(state, x, None, knots, Boundary_knots=Boundary_knots, cyclic=False)


def poly(state: State, x: Array, degree: Any = 1, *, raw: Any = False) -> Array:
    """Orthogonal or raw polynomials."""
    from formulaic.transforms import poly as polynomial

    degree = _size(x, "degree", degree)
    if not state and not raw and len(np.unique(x)) <= degree:
        raise ValueError("the degree must be less than the number of different values")
    return np.asarray(polynomial(x, degree, raw=bool(raw), _state=state)).T


def scale(state: State, x: Array, center: Any = True, scale: Any = True) -> Array:
    """Centred, and divided by the standard deviation. A constant stays constant."""
    from formulaic.transforms import scale as standardize

    if not state and scale is True and x.min() == x.max():
        scale = False
    return standardize(x, center=center, scale=scale, _state=state)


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
    learning = not state
    if seen.all():
        out = STATEFUL[name](state, x, *args, **options)
    else:
        stand_in = x[seen] if seen.any() else np.array([state.get("lower_bound", 0.0)])
        part = STATEFUL[name](state, stand_in, *args, **options)
        out = np.full((*part.shape[:-1], len(x)), np.nan)
        out[..., seen] = part[..., : seen.sum()]
    if learning:
        state.update(_storable(state))
    return out if out.ndim == 1 else Basis(out)


def _storable(value: Any) -> Any:
    """With Python numbers in place of NumPy's scalars."""
    if isinstance(value, dict):
        return {key: _storable(one) for key, one in value.items()}
    return value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
