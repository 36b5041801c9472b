"""The learned states of formulas in a file: their check, and their upgrade from format 1.

Format 1 held formulaic's own states. `formula.transforms` describes today's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Array
from ..data.labels import typed_number
from ..formula import splines
from ..formula.expression import Expression
from ..formula.functions import FUNCTIONS
from ..formula.syntax import Node
from ..formula.transforms import STATEFUL, State

SCALES = ("scale", "standardize", "center")


def upgrade_expression(old: Expression) -> Expression:
    """An expression of a format-1 file, with today's states and the same columns."""
    states = dict(old.states)
    for key, call in enumerate(_transforms(old.tree)):
        args, options = old.settings(call)
        given = dict(zip(("df", "knots", "degree"), args)) | options
        extend = given.get("extrapolation") == "extend"
        states[key] = upgrade(call.value, states[key], int(given.get("degree", 3)), extend)
    constants = {name: _as_typed(value) for name, value in old.constants.items()}
    return replace(old, constants=constants, states=states)


def upgrade(name: str, state: State, degree: int = 3, extend: bool = False) -> State:
    """A transform's format-1 state as today's. That of `bs` lacks two of its call's arguments."""
    if name in SCALES:
        scale = 1 if state["scale"] is None else state["scale"]
        return {"center": float(state["center"] or 0), "scale": float(scale)}
    if name == "poly":
        return _polynomial(state) if state else {}
    knots = np.array(state["knots"], dtype=float)
    if name == "bs":
        return _b_spline(knots, degree, extend)
    if not len(knots):  # ns() with no inner knot was the value itself
        return {"breaks": np.array([0.0, 1.0]), "coefficients": np.eye(4)[None, :, 1:2]}
    bends = splines.curvatures(knots, name == "cc")
    if name == "cc" and len(knots) == 3:  # formulaic joined two pieces at only one of their ends
        h = np.diff(knots)
        own, other = np.eye(2), 1 - np.eye(2)
        bending, slopes = own * h.sum() / 3 + other * h[0] / 6, other / h[0] - own * (1 / h).sum()
        bends = np.linalg.solve(bending, slopes)
    free = splines.cardinal(knots, bends)
    return {"breaks": knots, "coefficients": splines.constrained(free, state["constraints"])}


def _polynomial(state: State) -> State:
    degree = len(state["alpha"])
    squares = np.array([1.0, *(state["norms2"][j] for j in range(degree + 1))])
    centres = np.array([state["alpha"][j] for j in range(degree)], dtype=float)
    return {"centres": centres, "norms": np.sqrt(squares[1:] / squares[:-1])}


def _b_spline(knots: Array, degree: int, extend: bool) -> State:
    breaks, spans = np.unique(knots), np.flatnonzero(np.diff(knots))
    if extend:  # it went on from the outermost pair of knots, even if those were tied
        breaks = np.pad(breaks, 1, mode="reflect", reflect_type="odd")
        spans = np.r_[degree, spans, len(knots) - degree - 2]
    return {"breaks": breaks, "coefficients": splines.b_spline(knots, degree, breaks, spans)}


def _as_typed(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_typed, value))
    return typed_number(value) if isinstance(value, float) else value


def _transforms(node: Node) -> Iterator[Node]:
    """The calls of transforms, in the order of their states: inner ones first."""
    for arg in node.args:
        yield from _transforms(arg)
    if node.calls(*STATEFUL):
        yield node


def width(expression: Expression) -> float:
    """The most columns that the expression can give; unbounded if it has no saved basis."""
    calls = list(_transforms(expression.tree))
    if not calls or calls[-1] is not expression.tree:
        return np.inf
    coefficients = expression.states[len(calls) - 1].get("coefficients")
    return np.inf if coefficients is None else coefficients.shape[-1]


def check_expression(expression: Expression) -> None:
    """Raise ValueError unless each transform has a sound state, so that new rows teach it none."""
    for node in expression.tree.walk():
        if node.kind == "call" and not node.calls(*FUNCTIONS, *STATEFUL):
            raise ValueError(f"{node.value}() is not part of the formula language")
    calls = list(_transforms(expression.tree))
    if {key for key in expression.states if key >= 0} != set(range(len(calls))):
        raise ValueError(f"{expression.text} does not have one state for each transform")
    for key, state in expression.states.items():
        if key < 0:
            check("factor", state)
            continue
        name, (args, options) = calls[key].value, expression.settings(calls[key])
        check(name, state)
        if name == "poly":
            degree = 0 if options.get("raw") else [*args, options.get("degree", 1)][0]
            if len(state.get("centres", ())) != degree:
                raise ValueError(f"the state of {calls[key].text} is of another degree")


def check(name: str, state: State) -> None:
    """Raise ValueError unless this can be the state of the named transform, or of a factor."""
    if not isinstance(state, dict) or not _is_sound(name, state):
        raise ValueError(f"the state of {name}() has the wrong form")


def _is_sound(name: str, state: State) -> bool:
    if name not in STATEFUL:
        levels = state.get("levels", ())
        labels = (*levels, state.get("ref", 0)) if isinstance(levels, tuple) else (None,)
        return set(state) <= {"levels", "ref"} and all(
            isinstance(one, str | int | float) for one in labels
        )
    if name in SCALES:
        return _holds(state, center=0, scale=0) and state["scale"] != 0
    if name == "poly":
        return not state or (
            _holds(state, centres=1, norms=1)
            and len(state["norms"]) == len(state["centres"]) + 1
            and (state["norms"] > 0).all()
        )
    if not _holds(state, breaks=1, coefficients=3):
        return False
    widths, (pieces, powers, _) = np.diff(state["breaks"]), state["coefficients"].shape
    return len(widths) == pieces and bool((widths > 0).all()) and (name == "bs" or powers == 4)


def _holds(state: State, **dimensions: int) -> bool:
    """Whether a state has just these entries: finite floats, with so many dimensions."""
    return set(state) == set(dimensions) and all(
        isinstance(one, np.ndarray if dimensions[key] else float)
        and np.result_type(one) == np.float64
        and np.ndim(one) == dimensions[key]
        and np.size(one) > 0
        and np.isfinite(one).all()
        for key, one in state.items()
    )
