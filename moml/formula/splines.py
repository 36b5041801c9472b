"""Spline bases as piecewise polynomials.

A basis is `breaks` (m + 1,) and `coefficients` (m, degree + 1, width). On piece i, its columns are
the sum over p of `coefficients[i, p] * t**p`, where t runs from 0 to 1 between the piece's breaks.
The outer pieces go on beyond the outer breaks.
"""

import numpy as np
from numpy.polynomial.polynomial import polyder

from ..arrays import Array

ROUNDING = 1e-13  # a value this small beside its piece's coefficients is a zero, not a signal


def evaluate(x: Array, breaks: Array, coefficients: Array) -> Array:
    """The columns (width, n)."""
    piece = np.searchsorted(breaks[1:-1], x, side="right")
    t = (x - breaks[piece]) / (breaks[piece + 1] - breaks[piece])
    out = np.zeros((coefficients.shape[2], len(x)))
    for power in coefficients.transpose(1, 2, 0)[::-1]:
        out *= t
        out += power.take(piece, axis=1)
    out[np.abs(out) < (ROUNDING * np.abs(coefficients).sum(axis=1).T).take(piece, axis=1)] = 0
    return out


def evaluate_cyclic(x: Array, breaks: Array, coefficients: Array) -> Array:
    """The columns of a basis that repeats beyond its breaks."""
    return evaluate(breaks[0] + (x - breaks[0]) % (breaks[-1] - breaks[0]), breaks, coefficients)


def evaluate_natural(x: Array, breaks: Array, coefficients: Array) -> Array:
    """The columns of a basis that goes straight on from where its outer pieces stop bending."""
    if len(coefficients) == 1:
        return evaluate(x, breaks, coefficients[:, :2])
    ends = []
    for piece in (0, len(coefficients) - 1):
        _, _, square, cube = coefficients[piece]
        ends.append(breaks[piece] - np.diff(breaks)[piece] * (square @ cube) / (3 * cube @ cube))
    kept = x.clip(*ends)
    out = evaluate(kept, breaks, coefficients)
    if (beyond := kept != x).any():
        slopes = evaluate(kept[beyond], breaks, _derivative(breaks, coefficients, 1))
        out[:, beyond] += slopes * (x - kept)[beyond]
    return out


def _derivative(breaks: Array, coefficients: Array, order: int) -> Array:
    return polyder(coefficients, order, axis=1) / np.diff(breaks)[:, None, None] ** order


def b_spline(knots: Array, degree: int, breaks: Array, spans: Array | None = None) -> Array:
    """The B-splines on these knots but the first, by the recurrence of Cox and de Boor.

    Each piece is the polynomial between knot `spans[i]` and the next: by default, each pair of
    knots that differ.
    """
    spans = np.flatnonzero(np.diff(knots)) if spans is None else spans
    start, width = breaks[:-1, None, None], np.diff(breaks)[:, None, None]
    basis = np.zeros((len(spans), degree + 1, len(knots) - 1))
    basis[np.arange(len(spans)), 0, spans] = 1
    for d in range(1, degree + 1):
        reach = knots[d:] - knots[:-d]
        times_x = (start - knots[:-d]) * basis + width * np.roll(basis, 1, axis=1)
        rising = times_x / np.where(reach > 0, reach, np.inf)
        basis = rising[..., :-1] + (basis - rising)[..., 1:]
    return basis[..., 1:]


def natural(inner: Array, ends: Array, breaks: Array) -> Array:
    """The cubic B-splines, combined so that they do not bend at the ends."""
    basis = b_spline(np.pad([ends[0], *inner, ends[1]], 3, mode="edge"), 3, breaks)
    return constrained(basis, evaluate(ends, breaks, _derivative(breaks, basis, 2)).T)


def constrained(coefficients: Array, constraints: Array) -> Array:
    """The combinations of the columns that each row of the constraints maps to zero."""
    # The sign of a zero would choose the sign of a reflection, so none is left negative.
    rotation = np.linalg.qr(constraints.T + 0.0, mode="complete")[0]
    return coefficients @ rotation[:, len(constraints) :]


def curvatures(breaks: Array, cyclic: bool) -> Array:
    """The map from a cubic spline's values at its breaks to its second derivatives there.

    A cyclic spline's last break is its first, and is left out.
    """
    size = len(breaks) - cyclic
    bending, slopes = np.zeros((2, size, size))
    for i, h in enumerate(np.diff(breaks)):
        pair = np.ix_(*[[i, (i + 1) % size]] * 2)
        bending[pair] += h / 6 * np.array([[2, 1], [1, 2]])
        slopes[pair] += np.array([[-1, 1], [1, -1]]) / h
    free = slice(None) if cyclic else slice(1, -1)
    found = np.zeros((size, size))
    found[free] = np.linalg.solve(bending[free, free], slopes[free])
    return found


def cardinal(breaks: Array, bends: Array) -> Array:
    """The cubic splines that are 1 at one break and 0 at the others, given their `curvatures`."""
    left = np.arange(len(breaks) - 1)
    right, values = (left + 1) % len(bends), np.eye(len(bends))
    a, b = (bends[side] * np.diff(breaks)[:, None] ** 2 / 6 for side in (left, right))
    return np.stack([values[left], values[right] - values[left] - 2 * a - b, 3 * a, b - a], axis=1)
