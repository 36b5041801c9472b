"""Design columns that say nothing new: constants, and copies up to a change of units."""

import numpy as np

from ..arrays import Array
from ..errors import MomlError
from ..limits import MAX_MAGNITUDE

CONSTANT = -1


def originals(z: Array, names: list[str]) -> Array:
    """For each column, the first one that it copies (itself, if none), or `CONSTANT`."""
    low, high = z.min(axis=0), z.max(axis=0)
    spread = high - low
    varies = spread > 1e-14 * np.maximum(np.abs(low), np.abs(high))
    if (tiny := varies & (spread < 1 / MAX_MAGNITUDE)).any():
        raise MomlError(f"{names[tiny.argmax()]} is too small to compute with. Change its units.")
    found = np.where(varies, np.arange(len(names)), CONSTANT)
    spread[~varies] = 1

    # Copies have the same projection on a random contrast, so only near ties are compared.
    contrast = np.random.default_rng(0).standard_normal(len(z))
    contrast = (contrast - contrast.mean()) / np.sqrt(len(z))
    blocks = [slice(start, start + 4096) for start in range(0, len(z), 4096)]
    key = np.abs(sum(contrast[rows] @ (z[rows] - low) for rows in blocks)) / spread
    order = np.flatnonzero(varies)[np.argsort(key[varies])]
    runs = np.cumsum(np.diff(key[order], prepend=-1) > 1e-8)
    for run in np.flatnonzero(np.bincount(runs) > 1):
        distinct: list[int] = []
        for j in np.sort(order[runs == run]):
            found[j] = next((i for i in distinct if is_copy(z[:, i], z[:, j])), j)
            if found[j] == j:
                distinct.append(j)
    return found


def is_copy(a: Array, b: Array) -> bool:
    """Whether two columns that vary are the same but for their origin, unit and sign."""
    a, b = (a - a.min()) / np.ptp(a), (b - b.min()) / np.ptp(b)
    return bool(min(np.abs(a - b).max(), np.abs(a + b - 1).max()) < 1e-10)
