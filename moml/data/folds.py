"""Splitting patients into folds, the same way whatever the order, units and arm names."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array, blocks, spread_of

TIED = 1e-8  # standardised keys this close may differ by rounding alone


class Keys(NamedTuple):
    """All that tells rows apart, besides their covariates."""

    columns: Array  # (n, m) finite numbers; categories as indicators, so that names do not matter
    cluster: Array | None = None  # (n,) codes from 0, in any order


def canonical_order(x: Array, seed: int, ties: Callable[[], Keys] | None = None) -> Array:
    """A seeded random order of the rows that does not depend on how they arrived.

    Rows are sorted by keys that no change of units, signs or column order alters, and then
    shuffled. `ties` is called only if the covariates leave some rows tied, so outcomes otherwise
    play no part. Rows that are tied after that are interchangeable.
    """
    ranking = _Ranking(len(x))
    ranking.split_by_shape([x])
    if ranking.tied.size:
        columns, cluster = ties() if ties else Keys(x[:, :0])
        ranking.split_by_shape([x, columns])
        # Only a perfect symmetry, as between two arms with the same records, leaves work here.
        for column in (*x.T, *columns.T):
            ranking.split(column, 0)
        if cluster is not None:
            ranking.split(np.bincount(cluster, ranking.marks())[cluster], TIED)
            ranking.split(cluster, 0)  # clusters with the same records: keep each one's together
    return ranking.order[np.random.default_rng(seed).permutation(len(x))]


class _Ranking:
    """An order of n rows, whose runs of tied rows are split by one key after another."""

    def __init__(self, n: int) -> None:
        self.order = np.arange(n)
        self.starts = np.arange(n + 1) % max(n, 1) == 0  # the places where a run starts, and n
        self.tied = np.flatnonzero(~(self.starts[:-1] & self.starts[1:]))  # places in longer runs

    def split(self, key: Array, tolerance: float) -> bool:
        """Sort each run by a key for every row, and say whether that split any."""
        rows, starts = self.order[self.tied], self.starts[self.tied]
        values = key[rows]
        if not np.diff(values)[~starts[1:]].any():
            return False
        by_key = np.lexsort((values, starts.cumsum()))
        self.order[self.tied] = rows[by_key]
        steps = (np.diff(values[by_key]) > tolerance) & ~starts[1:]
        self.starts[self.tied[1:][steps]] = True
        self.tied = np.flatnonzero(~(self.starts[:-1] & self.starts[1:]))
        return bool(steps.any())

    def marks(self) -> Array:
        """An arbitrary number for each row, which only tied rows share."""
        marks, run = np.empty(len(self.order)), self.starts[:-1].cumsum() - 1
        marks[self.order] = np.random.default_rng(0).standard_normal(len(marks))[run]
        return marks

    def split_by_shape(self, tables: list[Array]) -> None:
        """Split by distance from the mean, and then along directions that the runs so far give.

        Such a direction turns with any change of signs or column order, so the keys stay.
        """
        scaled = [(table, table.mean(axis=0), spread_of(table)) for table in tables]
        n = len(self.order)

        def standardised(rows: slice) -> Array:
            return np.hstack([(table[rows] - centre) / sd for table, centre, sd in scaled])

        self.split(np.concatenate([np.vecdot(z, z) for z in map(standardised, blocks(n))]), TIED)
        while self.tied.size:
            marks = self.marks() / np.sqrt(n)
            direction = sum(marks[b] @ standardised(b) for b in blocks(n))
            if not self.split(
                np.concatenate([standardised(b) @ direction for b in blocks(n)]), TIED
            ):
                break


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
