"""Splitting patients into folds, the same way whatever the order, units and arm names."""

import numpy as np
import pandas as pd

from ..arrays import Array, blocks


def canonical_order(x: Array, seed: int) -> Array:
    """A seeded random order of the rows that does not depend on how they arrived.

    Rows are first sorted by their squared standardised distance from the mean, which no change
    of units, signs or column order alters, and then shuffled. Outcomes play no part.
    """
    key = np.zeros(len(x))
    centre = x.mean(axis=0)
    chunks = blocks(len(x))
    variance = sum(((x[rows] - centre) ** 2).sum(axis=0) for rows in chunks) / len(x)
    for rows in chunks:
        key[rows] = (x[rows] - centre) ** 2 @ (1 / np.where(variance > 0, variance, 1))
    order = np.argsort(key.round(7), kind="stable")
    return order[np.random.default_rng(seed).permutation(len(x))]


def deal(strata: Array, cluster: Array | None, n_folds: int) -> Array:
    """Fold numbers for rows in random order: even in each stratum, with clusters kept whole.

    A cluster belongs to the stratum of its first row.
    """
    if cluster is not None:
        codes = pd.factorize(cluster)[0]
        first = np.unique(codes, return_index=True)[1]
        return deal(strata[first], None, n_folds)[codes]
    fold = np.empty(len(strata), dtype=np.intp)
    fold[np.argsort(pd.factorize(strata)[0], kind="stable")] = np.arange(len(strata)) % n_folds
    return fold
