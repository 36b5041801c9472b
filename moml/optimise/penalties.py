"""Penalties on blocks of a flattened coefficient matrix.

The matrix has a row per feature, the intercept first, and k - 1 columns. Flattened, each block
is a run of entries. Leading axes index problems that are solved side by side.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..arrays import Array


@dataclass(frozen=True)
class Penalty:
    """The sum over blocks of weight times the block's norm, or squared norm unless `sparse`."""

    sizes: Array  # (blocks,)
    weights: Array  # (..., blocks); 0 leaves a block free
    sparse: bool

    @cached_property
    def starts(self) -> Array:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def within_blocks(self) -> tuple[Array, ...]:
        """The rows and columns of a Hessian's entries whose two coefficients share a block."""
        block = self.spread(np.arange(len(self.sizes)))
        return np.nonzero(block[:, None] == block)

    def total(self, values: Array) -> Array:
        """Sum entries within each block."""
        if values.shape[-1] == len(self.sizes):
            return values
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Array) -> Array:
        """Repeat each block's value for its entries."""
        return values.repeat(self.sizes, axis=-1)

    def norms(self, beta: Array) -> Array:
        return np.sqrt(self.total(beta * beta))

    def times(self, lam: float) -> Self:
        return replace(self, weights=self.weights * lam)

    def only(self, kept: Array) -> Self:
        """The penalty on the kept blocks alone."""
        return replace(self, sizes=self.sizes[kept], weights=self.weights[..., kept])

    def value(self, beta: Array) -> float:
        return float(self.weights @ self.norms(beta) ** (1 if self.sparse else 2))

    def shrinker(self, step: Array) -> Callable[[Array], Array]:
        """The proximal operator, with a step for each block."""
        pull = step * self.weights
        if not self.sparse:
            factor = self.spread(1 + 2 * pull)
            return lambda beta: beta / factor
        if self._entrywise:
            bound = self.spread(pull)
            return lambda beta: beta - np.maximum(np.minimum(beta, bound), -bound)
        return lambda beta: (
            beta * self.spread(1 - pull / np.maximum(self.norms(beta), pull + 1e-37))
        )

    @cached_property
    def _entrywise(self) -> bool:
        return not self.weights[..., self.sizes > 1].any()


def build(name: str, groups: Array, k: int, pilot: Array | None = None) -> Penalty:
    """The named penalty for features in the given terms.

    "adaptive" needs a (..., features, k - 1) pilot estimate. It divides each term's weight by
    the squared norm of the term's pilot, relative to the largest.
    """
    d, q = len(groups), k - 1
    if name in ("l1", "l2"):
        sizes = np.ones(d * q, dtype=int) if name == "l1" else np.full(d, q)
        weights = np.ones(len(sizes))
    else:
        columns = np.unique(groups, return_counts=True)[1]
        sizes, weights = columns * q, np.sqrt(columns)
    if name == "adaptive" and pilot is not None and d:
        flat = pilot.reshape(*pilot.shape[:-2], -1)
        strength = Penalty(sizes, weights, True).total(flat**2) / weights**2 + 1e-30
        weights = weights * np.minimum(strength.max(axis=-1, keepdims=True) / strength, 1e8)
    free = np.zeros((*weights.shape[:-1], 1))
    return Penalty(np.r_[q, sizes], np.concatenate([free, weights], axis=-1), name != "l2")
