"""Small tools for arrays of many rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def blocks(n: int, size: int = 8192) -> list[slice]:
    """Slices that cover n rows, short enough for their temporaries to stay in cache."""
    return [slice(start, start + size) for start in range(0, max(n, 1), size)]


def spread_of(x: Array) -> Array:
    """Each column's standard deviation, or 1 where it is constant up to rounding."""
    centre = x.mean(axis=0)
    sd = np.sqrt(sum(((x[b] - centre) ** 2).sum(axis=0) for b in blocks(len(x))) / len(x))
    return np.where(sd > 1e-12 * np.abs(x[:1]).max(axis=0, initial=0), sd, 1.0)


def softmax(eta: Array, axis: int) -> Array:
    """Chances in proportion to exp(eta). Predictions need it, and SciPy is slow to import."""
    odds = np.exp(eta - eta.max(axis=axis, keepdims=True))
    odds /= odds.sum(axis=axis, keepdims=True)
    return odds
